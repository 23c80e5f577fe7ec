// The page's elements and the server, for the other scripts. Text is only ever set as text.

export const run = new URLSearchParams(location.search).get("run");
export const base = `/runs/${encodeURIComponent(run)}`;
export const byId = (id) => document.getElementById(id);
export const number = (value) => value.toLocaleString("en");
export const percent = (share) => `${Math.round(100 * share)}%`;

export function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

export async function request(path, options) {
  const response = await fetch(`${base}/${path}`, options).catch(() => {
    throw new Error("The server does not answer, so that was not saved. Start it again.");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok) return answer;
  throw new Error(typeof answer?.detail === "string" ? answer.detail : response.statusText);
}

export function post(path, body = {}) {
  const headers = { "Content-Type": "application/json" };
  return request(path, { method: "POST", headers, body: JSON.stringify(body) });
}

let hiding;
export function toast(text, isError = false) {
  Object.assign(byId("toast"), { textContent: text, hidden: false, className: isError ? "bad" : "" });
  clearTimeout(hiding);
  hiding = setTimeout(() => (byId("toast").hidden = true), isError ? 10000 : 5000);
}

// Actions run one after another, so that quick clicks and keys keep their order.
let last = Promise.resolve();
export function inTurn(action) {
  last = last.then(action).catch((error) => toast(error.message, true));
  return last;
}
