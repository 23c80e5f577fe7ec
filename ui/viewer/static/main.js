// What the user's clicks and keys do. The server holds all state; this asks for it and shows it.

import { showCard } from "./card.js";
import { DamageMap } from "./map.js";
import { base, byId, inTurn, post, request, run, toast } from "./page.js";
import { showLegend, showState, showThreshold } from "./panel.js";

const IDLE_POLL_MS = 1500;
const BUSY_POLL_MS = 120;
const TOOL_KEYS = { v: "inspect", d: "damaged", i: "intact", a: "area" };
const ANSWER_KEYS = { d: "damaged", i: "intact", u: "unsure" };
const BUTTON_KEYS = { z: "undo", m: "update", r: "review", escape: "close-card" };

let about, state, map, tool, polling;
let corners = []; // of the area being drawn
let asked = null; // the queue and the building that wait for an answer
let wantedThreshold = null;
const undoable = [];

async function refresh() {
  clearTimeout(polling);
  try {
    const next = await request("state");
    if (next.version < state.version) return;
    if (next.version !== state.version) map.show(next.version);
    if (next.failure && next.failure !== state.failure) toast(next.failure, true);
    state = next;
    showState(state, about);
    if (wantedThreshold === null) showThreshold(state.threshold);
    if (!corners.length) map.showArea(state.area);
  } finally {
    clearTimeout(polling);
    const again = () => refresh().catch((error) => toast(error.message, true));
    polling = setTimeout(again, state.progress ? BUSY_POLL_MS : IDLE_POLL_MS);
  }
}

const act = (action) => inTurn(async () => {
  try {
    await action();
  } finally {
    byId("undo").disabled = !undoable.length;
  }
  await refresh();
});

function chooseTool(name) {
  tool = name;
  corners = [];
  byId("map").dataset.tool = name;
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.ariaPressed = button.dataset.tool === name;
  }
  if (name === "area") toast("Click the area’s corners, then double-click or press Enter.");
}

function finishArea() {
  const drawn = corners;
  if (tool !== "area" || drawn.length < 3) return;
  chooseTool("inspect");
  act(() => post("area", { corners: drawn }));
}

async function mark(change) {
  const { undo } = await post("marks", change);
  undoable.push(() => post("marks", undo));
}

function showOverlays() {
  const blind = asked?.queue === "audit"; // the map's colours would sway an auditor
  const opacity = Number(byId("opacity").value);
  map.setOpacity("status", Number(byId("outlines").checked && !blind));
  map.setOpacity("probability", blind ? 0 : opacity);
  byId("opacity-value").textContent = opacity ? `${Math.round(100 * opacity)}%` : "off";
  byId("ramp-line").hidden = !opacity;
}

function closeCard() {
  asked = null;
  byId("card").hidden = true;
  map.pointAt(null);
  showOverlays();
}

async function inspect(place) {
  const building = await request(`building?${new URLSearchParams(place)}`);
  closeCard();
  if (!building) return;
  map.pointAt(building);
  await showCard(building, about.scenes);
}

async function askNext(queue) {
  const building = await request(`next/${queue}`);
  if (!building) {
    closeCard();
    return toast(`The ${queue} is complete.`);
  }
  asked = { queue, building: null };
  showOverlays();
  map.goTo(building, 0.32);
  await showCard(building, about.scenes, `${queue === "audit" ? "Audit" : "Review"}: is the outlined building damaged?`);
  asked.building = building;
}

function answer(status) {
  const { queue, building } = asked;
  if (!building) return; // no answer counts for a building that is not on screen yet
  asked.building = null;
  act(async () => {
    try {
      if (queue === "review") {
        await mark({ lon: building.lon, lat: building.lat, status, source: "review" });
      } else {
        await post(`audit/${building.id}`, { answer: status });
        undoable.push(() => post(`audit/${building.id}`, { answer: null }));
      }
    } finally {
      await askNext(queue);
    }
  });
}

function onMapClick({ latlng }) {
  const [place, status] = [{ lon: latlng.lng, lat: latlng.lat }, tool];
  if (tool === "area") {
    corners.push([place.lon, place.lat]);
    map.showArea(corners);
  } else if (tool === "inspect") {
    inTurn(() => inspect(place));
  } else {
    act(async () => {
      closeCard();
      await mark({ ...place, status, toggle: true });
    });
  }
}

const BUTTONS = {
  undo: async () => {
    await undoable.pop()?.();
    if (asked) await askNext(asked.queue);
  },
  update: () => post("update", { learner: byId("learner").value, find_again: byId("find-again").checked }),
  cancel: () => post("cancel"),
  review: () => askNext("review"),
  audit: () => post("audit").then(() => askNext("audit")),
  download: () => {
    toast("Preparing the download…");
    const href = `${base}/download/${byId("download-kind").value}`;
    Object.assign(document.createElement("a"), { href, download: "" }).click();
  },
  "clear-area": () => post("area"),
  "close-card": closeCard,
};

// A button is judged when its turn comes: the clicks still waiting before it may enable it.
function press(id) {
  act(() => byId(id).closest(":disabled, [inert]") || BUTTONS[id]());
}

function onKey(event) {
  const key = event.key.toLowerCase();
  const isShortcut = !event.altKey && !event.repeat && (key === "z" || !(event.ctrlKey || event.metaKey));
  if (!isShortcut || event.target.id === "typed-place") return;
  if (asked && ANSWER_KEYS[key]) answer(ANSWER_KEYS[key]);
  else if (TOOL_KEYS[key]) chooseTool(TOOL_KEYS[key]);
  else if (tool === "area" && key === "enter") finishArea();
  else if (tool === "area" && key === "escape") chooseTool("inspect");
  else if (key === "b") byId("outlines").click();
  else if (BUTTON_KEYS[key]) press(BUTTON_KEYS[key]);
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
  for (const id of Object.keys(BUTTONS)) byId(id).onclick = () => press(id);
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.onclick = () => chooseTool(button.dataset.tool);
  }
  for (const button of document.querySelectorAll("[data-answer]")) {
    button.onclick = () => answer(button.dataset.answer);
  }
  byId("threshold").oninput = ({ target }) => setThreshold(Number(target.value));
  byId("model-threshold").onclick = () => setThreshold(state.model_threshold);
  byId("opacity").oninput = byId("outlines").onchange = showOverlays;
  byId("jump").onsubmit = (event) => {
    event.preventDefault();
    const text = byId("typed-place").value;
    byId("typed-place").blur();
    inTurn(async () => map.goTo(await request(`place?${new URLSearchParams({ text })}`)));
  };
  byId("choose-areas").onclick = () => byId("areas-file").click();
  byId("areas-file").onchange = ({ target }) => act(async () => {
    const [body] = target.files;
    target.value = "";
    await request(`areas?${new URLSearchParams({ name: body.name })}`, { method: "PUT", body });
    toast("The report and the totals now follow your areas.");
  });
  map.leaflet.on("click", onMapClick).on("dblclick", finishArea);
  document.addEventListener("keydown", onKey);
}

export async function start() {
  if (!run) return;
  document.body.classList.add("viewing");
  byId("viewer").hidden = false;
  try {
    [about, state] = await Promise.all([request("about"), request("state")]);
  } catch (error) {
    byId("run-name").textContent = "This run cannot be opened";
    byId("counts-are").textContent = error.message;
    return;
  }
  showLegend(about);
  map = new DamageMap(about, state.version);
  chooseTool(state.mapped ? "inspect" : "damaged");
  listen();
  await refresh();
}
