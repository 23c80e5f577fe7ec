// The dialogs: what each shows when it opens, and what its form sends.

import { startAsking } from "./asking.js";
import { showHistory } from "./history.js";
import { inspect } from "./marking.js";
import { enter } from "./mode.js";
import {
  base,
  byId,
  element,
  inTurn,
  latestRun,
  newToken,
  number,
  post,
  request,
  table,
  toast,
} from "./page.js";
import { goingTo, showPlaces } from "./places.js";
import { act, live, perform } from "./state.js";

// Uploads a form's files, and then posts its texts to `route`.
async function sendForm(form, route) {
  const token = newToken();
  const fields = {};
  for (const [name, value] of new FormData(form)) {
    if (!(value instanceof File)) fields[name] = value;
    else if (value.name) {
      toast(`Sending ${value.name}…`);
      const address = `incoming/${token}/${name}?${new URLSearchParams({ name: value.name })}`;
      await request(address, { method: "PUT", body: value });
    }
  }
  const answer = await post(`${route}/${token}`, { fields });
  form.reset();
  return answer;
}

async function download(kind) {
  const status = byId("download-status");
  Object.assign(status, { textContent: "Preparing the download…", className: "" });
  await inTurn(() => {}); // the answers that wait their turn belong in it
  try {
    const options = new URLSearchParams(new FormData(byId("download-options")));
    const { token, warnings } = await post(`downloads/${kind}?${options}`);
    element("a", { href: `${base}/download/${kind}?token=${token}`, download: "" }).click();
    status.textContent = ["The download has started.", ...warnings].join(" ");
  } catch (error) {
    Object.assign(status, { textContent: error.message, className: "notice critical" });
  }
}

async function showVersions(map) {
  const [versions, changed] = await Promise.all([request("versions"), request("changes")]);
  const rows = versions.map((version) => {
    const name = `Version ${version.number}`;
    const id = version === versions.at(-1) ? latestRun : `${latestRun}v${version.number}`;
    const isOpen = version.number === live.state.map_version;
    return [
      isOpen ? `${name} (open)` : element("a", { href: `/?run=${id}${location.hash}` }, name),
      new Date(version.made).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" }),
      version.added,
      version.date ?? "",
      version.headline,
      number(version.uncertain),
      number(version.not_assessed),
    ];
  });
  const headings = [
    "Version",
    "Made",
    "Added",
    "Imagery",
    "Result",
    "To be checked",
    "Not assessed",
  ];
  byId("versions").replaceChildren(table(headings, rows));
  const lines = live.state.change_lines.map((line) => element("p", {}, line));
  const title = element("h3", {}, `Since version ${live.state.map_version - 1}`);
  const buildings = changed.map((each) => [
    goingTo(`Building ${each.id}`, () => {
      map.goTo(each);
      inspect(each);
    }),
    each.change,
    each.cause,
  ]);
  if (buildings.length)
    lines.push(table(["Changed, the newly damaged first", "How", "Why"], buildings));
  byId("changes").replaceChildren(...(lines.length ? [title, ...lines] : []));
}

function fill(dialog, values) {
  for (const [name, value] of Object.entries(values)) {
    const input = dialog.querySelector(`[name="${name}"]`);
    input.value = input.defaultValue = value ?? "";
  }
}

// Only what this person changed is sent: someone else may have typed the rest meanwhile.
function changedIn(form) {
  const changed = [...form.elements].filter(
    (each) => each.name && each.value !== each.defaultValue,
  );
  return Object.fromEntries(changed.map((input) => [input.name, input.value]));
}

async function savePublication(form) {
  const { lang, title_in, ...texts } = changedIn(form);
  if (Object.keys(texts).length) perform("publication", (signature) => ({ ...signature, texts }));
  if (lang || title_in) await post(`extras/${newToken()}`, { fields: { lang, title_in } });
}

function askForDate({ elements: { post, post_date } }) {
  post.onchange = () => {
    post_date.required = post.files.length > 0;
  };
  post.onchange();
}

// Each has a button `open-NAME`. `open` gets the dialog, and `save` its form.
const dialogs = (map) => ({
  notices: {},
  downloads: {
    open: (dialog) => {
      for (const button of dialog.querySelectorAll("[data-kind]")) {
        button.hidden = !live.state.downloads.includes(button.dataset.kind);
      }
    },
  },
  history: { open: () => inTurn(showHistory) },
  sheet: {
    save: async (form) => {
      const lines = await sendForm(form, "sheets");
      byId("toast").hidden = true;
      byId("receipt").replaceChildren(...lines.map((line) => element("p", {}, line)));
      byId("receipt-dialog").showModal();
    },
  },
  resample: {
    save: () => {
      perform(
        "audit?again=true",
        (signature) => signature,
        () => enter(),
      );
      startAsking("audit");
    },
  },
  places: { open: () => inTurn(() => showPlaces(map)) },
  extras: {
    save: async (form) => {
      await sendForm(form, "extras");
      await showPlaces(map);
    },
  },
  versions: { open: () => inTurn(() => showVersions(map)) },
  version: {
    open: (dialog) => {
      byId("versions-dialog").close();
      askForDate(dialog.querySelector("form"));
    },
    save: (form) => sendForm(form, "versions"),
  },
  dates: {
    open: (dialog) => {
      const { before, after } = live.about.scenes;
      fill(dialog, { pre_date: before?.date, post_date: after?.date });
    },
    save: (form) => post("report", changedIn(form)).then(() => location.reload()),
  },
  publication: {
    open: (dialog) => fill(dialog, { ...live.state.publication, lang: live.state.lang }),
    save: savePublication,
  },
  rename: {
    open: (dialog) => fill(dialog, { name: live.state.name }),
    save: (form) => post("name", Object.fromEntries(new FormData(form))),
  },
  delete: { save: () => post("delete").then(() => location.assign("/")) },
});

export function startDialogs(map) {
  for (const [name, { open, save }] of Object.entries(dialogs(map))) {
    const dialog = byId(`${name}-dialog`);
    byId(`open-${name}`).onclick = () => {
      open?.(dialog);
      dialog.showModal();
    };
    dialog.querySelector(".close").onclick = () => dialog.close();
    if (save) dialog.querySelector("form").onsubmit = ({ target }) => void act(() => save(target));
  }
  for (const button of document.querySelectorAll("[data-kind]")) {
    button.onclick = () => download(button.dataset.kind);
  }
  byId("history-search").oninput = () => inTurn(showHistory);
}
