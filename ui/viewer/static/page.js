// The page's elements and the server, for the other scripts. Text is only ever set as text.

export const run = new URLSearchParams(location.search).get("run");
export const latestRun = run?.split("v")[0]; // an earlier version’s id ends in "v" and its number
export const base = `/runs/${encodeURIComponent(run)}`;
export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;
export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
export const RETRY_MS = 700;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function table(headings, rows) {
  // On a phone, each cell shows its heading from its title.
  const cell = (tag) => (text, index) => element(tag, { title: headings[index] }, text);
  const row = (tag, cells) => element("tr", {}, ...cells.map(cell(tag)));
  return element("table", {}, row("th", headings), ...rows.map((cells) => row("td", cells)));
}

class Unreachable extends Error {}

export async function request(path, options) {
  const response = await fetch(`${base}/${path}`, options).catch(() => null);
  byId("offline").hidden = Boolean(response);
  if (!response) throw new Unreachable("The server does not answer, so that was not saved.");
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  const text = typeof answer?.detail === "string" ? answer.detail : "The server could not do that.";
  throw new Error(text, { cause: response.status });
}

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

// For what does no harm if it arrives twice: it waits until the server is back.
export async function patiently(send) {
  for (;;) {
    try {
      return await send();
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      await pause(RETRY_MS);
    }
  }
}

let hiding;
export function toast(text, isError = false) {
  // An open dialog covers all else, so the message goes into the one that was opened last.
  ([...document.querySelectorAll("dialog[open]")].at(-1) ?? byId("viewer")).append(byId("toast"));
  Object.assign(byId("toast"), {
    textContent: text,
    hidden: false,
    className: isError ? "bad" : "",
  });
  clearTimeout(hiding);
  hiding = setTimeout(
    () => {
      byId("toast").hidden = true;
    },
    isError ? 10000 : 5000,
  );
}

export const report = (error) => toast(error.message, true);

// Actions run one after another, so that quick clicks and keys keep their order.
let last = Promise.resolve();
let waiting = 0;
export function inTurn(action) {
  waiting += 1;
  last = last
    .then(action)
    .catch(report)
    .finally(() => {
      waiting -= 1;
    });
  return last;
}
addEventListener(
  "beforeunload",
  (event) => waiting && !byId("offline").hidden && event.preventDefault(),
);

export const newToken = () => Math.random().toString(36).slice(2).padEnd(8, "0");

// Until a name is typed, a browser is a guest of its own.
export function myName() {
  localStorage.guest ??= `Guest ${1000 + Math.floor(9000 * Math.random())}`;
  return localStorage.person || localStorage.guest;
}

// A person stays the same when their name changes. Release 0.2 knew them by name alone.
localStorage.personId ??= localStorage.person || localStorage.guest || newToken();
export const me = () => ({ person: localStorage.personId, by: myName() });
