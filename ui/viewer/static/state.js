// The server holds all state. This keeps the page's copy of it fresh.

import { byId, inTurn, patiently, request, toast } from "./page.js";

const IDLE_POLL_MS = 1500;
const BUSY_POLL_MS = 150;

export const live = { about: null, state: null, show: () => {} };
let polling;

export async function refresh() {
  clearTimeout(polling);
  try {
    const [before, next] = [live.state, await request("state")];
    if (next.version < before.version) return;
    if (next.map_version !== before.map_version && !next.progress) location.reload();
    if (next.map_version !== before.map_version) return;
    if (next.failure && next.failure !== before.failure) toast(next.failure, true);
    if (next.cancellations > before.cancellations) toast("Cancelled. The map is as it was.");
    live.state = next;
    live.show(before);
  } catch (error) {
    if (byId("offline").hidden) toast(error.message, true);
  } finally {
    clearTimeout(polling);
    polling = setTimeout(refresh, live.state.progress ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}

export const act = (action) => inTurn(async () => {
  await action();
  await refresh();
});

export async function untilIdle() {
  while ((await patiently(() => request("state"))).progress) {
    await new Promise((resume) => setTimeout(resume, BUSY_POLL_MS));
  }
}

// What Z takes back, newest last. Each entry is a function.
const undoable = [];

export function remember(undo) {
  undoable.push(undo);
  byId("undo").disabled = false;
}

export function undoLast() {
  undoable.pop()?.();
  byId("undo").disabled = !undoable.length;
}
