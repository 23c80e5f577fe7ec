// The dialogs: earlier answers, what the outputs say, a new version, and the run itself.

import { CHOICES, choiceButtons, pairOf, saidText } from "./card.js";
import { byId, element, inTurn, newToken, post, request, toast } from "./page.js";
import { act, live, perform } from "./state.js";

const PICTURED = 40;

async function showHistory() {
  const text = byId("history-search").value;
  const { version, answers } = await request(`history?${new URLSearchParams({ text })}`);
  const buildings = Map.groupBy(answers, ({ id, source }) => `${id} ${source === "audit"}`);
  const rows = [...buildings.values()].slice(0, PICTURED).map((said) => {
    const [{ id, source, disputed, look }] = said;
    const queue = source === "field" ? "mark" : source;
    const change = (key) => {
      const replies = [{ id, look, ...CHOICES[key] }];
      perform(`answers/${queue}`, (signature) => ({ ...signature, seen: version, replies }));
      inTurn(showHistory);
    };
    const title = element("b", {}, `Building ${id}${disputed ? " · people disagree" : ""}`);
    const lines = said.map((each) => element("p", { className: "quiet" }, saidText(each)));
    return element(
      "li",
      {},
      pairOf(said[0]),
      element("div", {}, title, ...lines, choiceButtons(change, false)),
    );
  });
  const note = rows.length
    ? buildings.size > PICTURED
      ? "Search to find the earlier ones."
      : ""
    : "There are no such answers.";
  byId("history-list").replaceChildren(...rows, element("li", { className: "quiet" }, note));
}

async function makeVersion(form) {
  const token = newToken();
  const fields = {};
  for (const [name, value] of new FormData(form)) {
    if (!(value instanceof File)) fields[name] = value;
    else if (value.name) {
      toast(`Sending ${value.name}…`);
      await request(`incoming/${token}/${name}?${new URLSearchParams({ name: value.name })}`, {
        method: "PUT",
        body: value,
      });
    }
  }
  await post(`versions/${token}`, { fields });
}

async function deleteRun() {
  await post("delete");
  location.assign("/");
}

function fill(dialog, values) {
  for (const [name, value] of Object.entries(values)) {
    const input = dialog.querySelector(`[name="${name}"]`);
    input.value = input.defaultValue = value ?? "";
  }
}

const valuesOf = (form) => Object.fromEntries(new FormData(form));

// Only what this person changed is sent: someone else may have typed the rest meanwhile.
function savePublication(form) {
  const changed = [...form.querySelectorAll("input")].filter(
    (input) => input.value !== input.defaultValue,
  );
  const texts = Object.fromEntries(changed.map((input) => [input.name, input.value]));
  if (changed.length) perform("publication", (signature) => ({ ...signature, texts }));
}

const DIALOGS = {
  history: { open: () => inTurn(showHistory), save: () => {} },
  publication: {
    open: (dialog) => fill(dialog, live.state.publication),
    save: savePublication,
  },
  version: { open: () => {}, save: makeVersion },
  rename: {
    open: (dialog) => fill(dialog, { name: live.state.name }),
    save: (form) => post("name", valuesOf(form)),
  },
  delete: { open: () => {}, save: deleteRun },
};

export function startDialogs() {
  for (const [name, { open, save }] of Object.entries(DIALOGS)) {
    const dialog = byId(`${name}-dialog`);
    byId(`open-${name}`).onclick = () => {
      open(dialog);
      dialog.showModal();
    };
    dialog.querySelector(".close").onclick = () => dialog.close();
    const form = dialog.querySelector("form");
    if (form) form.onsubmit = () => void act(() => save(form));
  }
  byId("history-search").oninput = () => inTurn(showHistory);
}
