// The dialogs: earlier answers, what the outputs say, a new version, and the run itself.

import { CHOICES, choiceButtons, pairOf, saidText } from "./card.js";
import { byId, element, inTurn, myName, post, request, toast } from "./page.js";
import { act, live } from "./state.js";

const PICTURED = 40;

async function showHistory() {
  const text = byId("history-search").value;
  const { version, answers } = await request(`history?${new URLSearchParams({ text })}`);
  const buildings = Map.groupBy(answers, ({ id, source }) => `${id} ${source === "audit"}`);
  const rows = [...buildings.values()].slice(0, PICTURED).map((said) => {
    const [{ id, source, disputed }] = said;
    const queue = source === "field" ? "mark" : source;
    const change = (key) => act(async () => {
      await post(`answers/${queue}`, { by: myName(), seen: version, replies: [{ id, ...CHOICES[key] }] });
      await showHistory();
    });
    const title = element("b", {}, `Building ${id}${disputed ? " · people disagree" : ""}`);
    const lines = said.map((each) => element("p", { className: "quiet" }, saidText(each)));
    return element("li", {}, pairOf(said[0]), element("div", {}, title, ...lines, choiceButtons(change, false)));
  });
  const note = rows.length ? (buildings.size > PICTURED ? "Search to find the earlier ones." : "") : "There are no such answers.";
  byId("history-list").replaceChildren(...rows, element("li", { className: "quiet" }, note));
}

async function makeVersion(form) {
  const token = Math.random().toString(36).slice(2).padEnd(8, "0");
  const fields = {};
  for (const [name, value] of new FormData(form)) {
    if (!(value instanceof File)) fields[name] = value;
    else if (value.name) {
      toast(`Sending ${value.name}…`);
      await request(`incoming/${token}/${name}?${new URLSearchParams({ name: value.name })}`, { method: "PUT", body: value });
    }
  }
  await post(`versions/${token}`, { fields });
}

async function deleteRun() {
  await post("delete");
  location.assign("/");
}

function fill(dialog, values) {
  for (const [name, value] of Object.entries(values)) dialog.querySelector(`[name="${name}"]`).value = value ?? "";
}

const valuesOf = (form) => Object.fromEntries(new FormData(form));

const DIALOGS = {
  history: { open: () => inTurn(showHistory), save: () => {} },
  publication: {
    open: (dialog) => fill(dialog, live.state.publication),
    save: (form) => post("publication", { texts: valuesOf(form) }),
  },
  version: { open: () => {}, save: makeVersion },
  rename: { open: (dialog) => fill(dialog, { name: live.state.name }), save: (form) => post("name", valuesOf(form)) },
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
