// Wires the page together: its buttons and its keys.

import { answer, askAgain, asking, askNext, stopAsking, switchLayout } from "./asking.js";
import { CHOICES } from "./card.js";
import { startDialogs } from "./dialogs.js";
import { DamageMap } from "./map.js";
import {
  chooseTool,
  drawing,
  finishArea,
  markSelection,
  setArea,
  startTools,
  undoCorner,
} from "./marking.js";
import {
  base,
  byId,
  element,
  inTurn,
  me,
  myName,
  patiently,
  post,
  request,
  run,
  toast,
} from "./page.js";
import { showAbout, showState, showThreshold } from "./panel.js";
import { watchForRestart } from "./restarts.js";
import { act, live, refresh, undoLast, untilIdle } from "./state.js";

const TOOL_KEYS = {
  v: "inspect",
  x: "destroyed",
  d: "damaged",
  i: "intact",
  s: "select",
  a: "area",
};
const BUTTON_KEYS = {
  z: "undo",
  m: "update",
  r: "review",
  f: "fit",
  n: "next-patch",
  p: "last-patch",
  b: "outlines",
  escape: "close-card",
};

let map;
let wantedThreshold = null;

function showOverlays() {
  const blind = asking.queue === "audit"; // the map's colours would sway an auditor
  const opacity = Number(byId("opacity").value);
  map.setOpacity("status", Number(byId("outlines").checked && !blind));
  map.setOpacity("probability", blind ? 0 : opacity);
  byId("opacity-value").textContent = opacity ? `${Math.round(100 * opacity)}%` : "off";
  byId("ramp-line").hidden = !opacity;
}

function show(before) {
  const { state, about } = live;
  if (state.version !== before.version) map.show(state.version);
  showState(state, about);
  if (wantedThreshold === null) showThreshold(state.threshold);
  if (!drawing.corners.length) map.showArea(state.area);
}

const update = () =>
  post("update", { learner: byId("learner").value, find_again: byId("find-again").checked });

async function download() {
  const kind = byId("download-kind").value;
  toast("Preparing the download…");
  const { token, warnings } = await post(`downloads/${kind}`);
  element("a", { href: `${base}/download/${kind}?token=${token}`, download: "" }).click();
  toast(warnings.join(" ") || "The download has started.", warnings.length > 0);
}

async function startFromChange() {
  await update();
  await refresh();
  await untilIdle();
  await refresh();
  if (live.state.ranked || live.state.mapped) askNext("review");
}

const report = (error) => toast(error.message, true);

const BUTTONS = {
  undo: () => (drawing.tool === "area" ? undoCorner() : undoLast(askAgain)),
  update: () => act(update),
  change: () => startFromChange().catch(report),
  cancel: () => post("cancel").then(refresh, report),
  review: () => askNext("review"),
  audit: () => act(() => post("audit").then(() => askNext("audit"))),
  download: () =>
    inTurn(() => {})
      .then(download)
      .catch(report),
  "audit-again": () => act(() => post("audit?again=true").then(() => askNext("audit"))),
  layout: switchLayout,
  fit: () => map.fitAll(),
  "next-patch": () => map.stepPatch(1),
  "last-patch": () => map.stepPatch(-1),
  "clear-area": () => setArea(null),
  "close-card": stopAsking,
  "choose-areas": () => byId("areas-file").click(),
  "model-threshold": () => setThreshold(live.state.model_threshold),
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const isShortcut =
    !event.altKey && !event.repeat && (key === "z" || !(event.ctrlKey || event.metaKey));
  const isTyping = event.target.matches("select, input:not([type=range], [type=checkbox])");
  if (!isShortcut || isTyping || document.querySelector("dialog[open]")) return;
  const isDrawing = drawing.tool === "area";
  if (asking.queue && CHOICES[key]) answer(key);
  else if (!byId("selection").hidden && "xdi".includes(key)) markSelection(key);
  else if (TOOL_KEYS[key]) chooseTool(TOOL_KEYS[key]);
  else if (isDrawing && key === "z") undoCorner();
  else if (isDrawing && key === "enter") finishArea();
  else if (key === "escape" && (isDrawing || drawing.tool === "select")) chooseTool("inspect");
  // The marks that still wait their turn may be what enables the update.
  else if (key === "m") inTurn(() => byId("update").click());
  else if (BUTTON_KEYS[key]) byId(BUTTON_KEYS[key]).click();
  else return;
  event.preventDefault();
}

function setThreshold(threshold) {
  showThreshold(threshold);
  const isWaiting = wantedThreshold !== null;
  wantedThreshold = threshold;
  if (isWaiting) return;
  act(async () => {
    const sent = wantedThreshold;
    await post("threshold", { threshold: sent }).finally(() => {
      const latest = wantedThreshold;
      wantedThreshold = null;
      if (latest !== sent) setThreshold(latest);
    });
  });
}

function listen() {
  for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = () => void action();
  byId("threshold").oninput = ({ target }) => setThreshold(Number(target.value));
  byId("opacity").oninput = byId("outlines").onchange = showOverlays;
  Object.assign(byId("person"), {
    value: localStorage.person ?? "",
    placeholder: "Your name",
    title: `Your answers are kept as those of ${myName()}`,
  });
  byId("person").oninput = ({ target }) => {
    localStorage.person = target.value.trim();
  };
  byId("person").onchange = () => act(() => patiently(() => post("person", me())));
  byId("person").onkeydown = ({ key, target }) => void (key === "Enter" && target.blur());
  byId("jump").onsubmit = (event) => {
    event.preventDefault();
    const text = byId("typed-place").value;
    byId("typed-place").blur();
    inTurn(async () => map.goTo(await request(`place?${new URLSearchParams({ text })}`)));
  };
  byId("areas-file").onchange = ({ target }) =>
    act(async () => {
      const [body] = target.files;
      target.value = "";
      await request(`areas?${new URLSearchParams({ name: body.name })}`, { method: "PUT", body });
      toast("The report and the totals now follow your areas.");
    });
  asking.onChange = (building) => {
    if (building) map.goTo(building, 0.32);
    else map.pointAt(null);
    showOverlays();
  };
  document.addEventListener("keydown", onKey);
}

export async function start() {
  if (!run) return watchForRestart();
  document.body.classList.add("viewing");
  byId("viewer").hidden = false;
  try {
    [live.about, live.state] = await Promise.all([request("about"), request("state")]);
  } catch (error) {
    byId("run-name").textContent = "This run cannot be opened";
    byId("counts-are").textContent = error.message;
    return;
  }
  showAbout(live.about);
  map = new DamageMap(live.about, live.state.version);
  live.show = show;
  startTools(map);
  startDialogs();
  listen();
  await refresh();
}
