// Wires the page together: its buttons and its keys.

import { askAgain, showProgress, startAsking, switchLayout } from "./asking.js";
import { CHOICES, drawCard } from "./card.js";
import { startDialogs } from "./dialogs.js";
import { goals, showGoals } from "./goals.js";
import { DamageMap } from "./map.js";
import {
  chooseTool,
  finishArea,
  inspectAgain,
  MARKING_TOOLS,
  markSelection,
  setArea,
  startTools,
  undoCorner,
} from "./marking.js";
import { enter, mode, onMode } from "./mode.js";
import { byId, inTurn, me, myName, patiently, post, report, request, run } from "./page.js";
import { showAbout, showState, showThreshold } from "./panel.js";
import { drawPlaces } from "./places.js";
import { watchForRestart } from "./restarts.js";
import { act, live, refresh, showGone, showUndo, undoLast, untilIdle } from "./state.js";

const TOOL_KEYS = { ...MARKING_TOOLS, v: "inspect", s: "select", a: "area" };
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
let placesVersion = null;

function showOverlays() {
  const blind = Boolean(mode.card?.queue); // the map's colours would sway an answer
  const opacity = Number(byId("opacity").value);
  const [hasOutlines, onlyChanges] = [
    byId("outlines").checked && !blind,
    byId("only-changes").checked,
  ];
  map.setOpacity("status", Number(hasOutlines && !onlyChanges));
  map.setOpacity("changes", Number(hasOutlines && onlyChanges));
  map.setPlacesVisible(byId("show-places").checked && !blind);
  map.setOpacity("probability", blind ? 0 : opacity);
  byId("opacity-value").textContent = opacity ? `${Math.round(100 * opacity)}%` : "off";
  byId("ramp-line").hidden = !opacity;
}

function show(before) {
  const { state, about } = live;
  if (state.version !== before.version) {
    map.show(state.version);
    inspectAgain();
  }
  // Totals by area take long for a city, so they wait for a pause in the answers.
  if (state.has_places && state.mapped && !mode.card?.queue && placesVersion !== state.version) {
    placesVersion = state.version;
    drawPlaces(map).catch(report);
  }
  if (state.mapped && !before.mapped)
    request("about").then(({ patches }) => map.showPatches(patches), report);
  showGoals();
  showProgress();
  showState(state, about);
  if (wantedThreshold === null) showThreshold(state.threshold);
  if (!mode.corners.length) map.showArea(state.area);
}

async function update() {
  await post("update", { learner: byId("learner").value, find_again: byId("find-again").checked });
  byId("find-again").checked = false; // a search takes minutes
}

async function startFromChange() {
  enter();
  await update();
  await refresh();
  await untilIdle();
  await refresh();
  if (live.state.ranked || live.state.mapped) startAsking("review");
}

const BUTTONS = {
  undo: () => (mode.tool === "area" ? undoCorner() : undoLast(askAgain)),
  update: () => act(update),
  change: () => startFromChange().catch(report),
  cancel: () => post("cancel").then(refresh, report),
  review: () => startAsking("review"),
  audit: () => act(() => post("audit").then(() => startAsking("audit"))),
  "card-undo": () => undoLast(askAgain),
  layout: switchLayout,
  fit: () => map.fitAll(),
  "next-patch": () => map.stepPatch(1),
  "last-patch": () => map.stepPatch(-1),
  "clear-area": () => setArea(null),
  "close-card": () => enter(),
  "model-threshold": () => act(() => post("report", { threshold: 0 })),
  "decide-all": () => {
    const decide = byId("decide-all").checked ? "all" : "sure";
    act(() => post("report", { decide }));
  },
  "open-jump": () => {
    byId("jump").classList.toggle("open");
    byId("typed-place").focus();
  },
};

function onKey(event) {
  const key = event.key.toLowerCase();
  const isShortcut =
    !event.altKey && !event.repeat && (key === "z" || !(event.ctrlKey || event.metaKey));
  const isTyping = event.target.matches(
    "select, input:not([type=range], [type=checkbox], [type=radio])",
  );
  if (!isShortcut || isTyping || document.querySelector("dialog[open]")) return;
  const { tool, selection, card } = mode;
  if (live.about.is_earlier_version && !"fnpb".includes(key) && key !== "escape") return;
  card?.takeKey?.(key, event);
  // While a question is open, the keys of its answers never choose a tool.
  if (card?.queue && CHOICES[key]) return event.preventDefault();
  if (selection && MARKING_TOOLS[key]) markSelection(key);
  else if (TOOL_KEYS[key]) chooseTool(TOOL_KEYS[key]);
  else if (tool === "area" && key === "enter") finishArea();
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
    await post("report", { threshold: sent }).finally(() => {
      const latest = wantedThreshold;
      wantedThreshold = null;
      if (latest !== sent) setThreshold(latest);
    });
  });
}

function listen() {
  for (const [id, action] of Object.entries(BUTTONS)) byId(id).onclick = () => void action();
  byId("threshold").oninput = ({ target }) => setThreshold(Number(target.value));
  byId("opacity").oninput = showOverlays;
  for (const id of ["outlines", "only-changes", "show-places"]) byId(id).onchange = showOverlays;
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
    byId("jump").classList.remove("open");
    inTurn(async () => map.goTo(await request(`place?${new URLSearchParams({ text })}`)));
  };
  for (const view of [drawCard, showProgress, showOverlays, showUndo]) onMode(view);
  onMode(() => {
    const { building, queue } = mode.card ?? {};
    if (building && queue) map.goTo(building);
    if (!mode.edit) map.pointAt(building, byId("card"));
  });
  document.addEventListener("keydown", onKey);
}

export async function start() {
  if (!run) return watchForRestart();
  document.body.classList.add("viewing");
  byId("viewer").hidden = false;
  try {
    [live.about, live.state] = await Promise.all([request("about"), request("state")]);
  } catch (error) {
    return showGone("This run cannot be opened", error);
  }
  showAbout(live.about);
  map = new DamageMap(live.about, live.state.version);
  live.show = show;
  goals.changed = showProgress;
  startTools(map);
  startDialogs(map);
  listen();
  enter({ tool: live.state.mapped || live.state.ranked ? "inspect" : "damaged" });
  await refresh();
}
