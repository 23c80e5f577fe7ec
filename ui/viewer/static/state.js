// The server holds all state. This keeps the page's copy of it fresh.

import { mode } from "./mode.js";
import { byId, inTurn, me, newToken, patiently, post, report, request, toast } from "./page.js";

const IDLE_POLL_MS = 1500;
const BUSY_POLL_MS = 150;
const ACTIONS = {
  mark: "your last marking",
  review: "your last answer",
  audit: "your last answer",
  ground: "your last square",
  outline: "the change of the outline",
  texts: "the title and credits",
  area: "the change of the area",
  sample: "the new sample. The audit is as it was",
};

export const live = { about: null, state: null, show: () => {} };
let polling;
let isGone = false;

// Nothing on the page may look as if it still worked.
export function showGone(title, error) {
  byId("viewer").classList.add("gone");
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
  byId("run-name").textContent = title;
  byId("count").replaceChildren(error.message);
}

export const myState = () => request(`state?${new URLSearchParams({ person: me().person })}`);

function takeState(next) {
  const before = live.state;
  if (next.version < before.version) return;
  if (next.map_version !== before.map_version && !next.progress) location.reload();
  if (next.map_version !== before.map_version) return;
  for (const text of next.failures) if (!before.failures.includes(text)) toast(text, true);
  if (next.cancellations > before.cancellations) toast("Cancelled. The map is as it was.");
  live.state = next;
  live.show(before);
  showUndo();
}

export async function refresh() {
  clearTimeout(polling);
  try {
    takeState(await myState());
  } catch (error) {
    isGone = error.cause === 404;
    if (isGone) showGone("This run was deleted", error);
    else if (byId("offline").hidden) toast(error.message, true);
  } finally {
    clearTimeout(polling);
    if (!isGone) polling = setTimeout(refresh, live.state.progress ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}

export const act = (action) =>
  inTurn(async () => {
    await action();
    await refresh();
  });

export async function untilIdle() {
  while ((await patiently(() => request("state"))).progress) {
    await new Promise((resume) => setTimeout(resume, BUSY_POLL_MS));
  }
}

// This page's own actions, newest last. After a reload, the server knows which was the last.
const done = [];

export function showUndo() {
  const isDrawing = mode.tool === "area";
  byId("card-undo").disabled = !done.length && !live.state.can_undo;
  byId("undo").disabled = byId("card-undo").disabled && !isDrawing;
}

// Sends an action that Z can take back. Its token makes it safe to send again while offline.
// `body` gets the signature to put in; `onUndo` puts the page back as it was.
export function perform(path, body, onUndo = () => {}) {
  const signature = { ...me(), token: newToken() };
  const action = { token: signature.token, onUndo };
  done.push(action);
  showUndo();
  return inTurn(async () => {
    const result = await patiently(() => post(path, body(signature))).catch(report);
    await patiently(myState).then(takeState);
    // What was refused, or changed nothing, leaves nothing to take back.
    const isKept = live.state.last_token === action.token;
    if (!isKept && done.includes(action)) done.splice(done.indexOf(action), 1);
    showUndo();
    return result;
  });
}

// `showAgain` gets what the server took back, if it was done before this page was loaded.
export function undoLast(showAgain) {
  const last = done.pop();
  const asked = { ...me(), token: newToken(), of_token: last?.token };
  act(async () => {
    const undone = await patiently(() => post("undo", asked));
    if (undone && !undone.buildings.length) toast(`Taken back: ${ACTIONS[undone.kind]}.`);
    if (undone && !last) await showAgain(undone);
  });
  last?.onUndo();
}
