// The map's tools: inspect, mark, select by box, and draw an area.

import { buildingCard, CHOICES } from "./card.js";
import { enter, mode, onMode } from "./mode.js";
import { byId, inTurn, number, request, toast } from "./page.js";
import { live, perform } from "./state.js";

const MARKING_ZOOM = 17;
export const MARKING_TOOLS = { x: "destroyed", d: "damaged", i: "intact", o: "no_building" };
const HINTS = {
  area: "Click the area’s corners, then press Finish.",
  split: "Click on each side of the outline, where it should be cut.",
  join: "Click the building to join it with.",
  redraw: "Click the building’s corners, then press Finish.",
  select: "Drag a box round the buildings.",
};
const CLICKS_OF = { split: 2, join: 1 };

let map;

export function chooseTool(tool) {
  enter({ tool });
  if (HINTS[tool]) toast(HINTS[tool]);
  else byId("toast").hidden = true;
}

function drawTools() {
  const { tool, corners, selection, card } = mode;
  byId("map").dataset.tool = tool;
  byId("tools").classList.toggle("keys-taken", Boolean(selection || card?.queue));
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.ariaPressed = button.dataset.tool === tool;
  }
  map.showArea(corners.length ? corners : live.state.area);
  map.selectByDragging(tool === "select" ? select : null);
  map.showBox(selection?.box);
  byId("drawing").hidden = tool !== "area";
  byId("finish").disabled = corners.length < 3;
  byId("selection").hidden = !selection;
  if (!selection) return;
  const { places, skipped } = selection;
  const left = skipped ? ` (${number(skipped)} more have an answer, and keep it)` : "";
  byId("selected-count").textContent = `${number(places.length)} selected${left}`;
  byId("toast").hidden = true;
  byId("selection").classList.toggle("low", map.isInUpperHalf(selection.box));
}

function said(key, seen = live.state.version) {
  const { status, grade } = CHOICES[key] ?? { status: null };
  return { status, grade, seen };
}

// From the map, "damaged" takes in the destroyed. Only a card asks for the one or the other.
const marked = (key, seen) => ({ ...said(key, seen), ...(key === "d" && { grade: null }) });

function change(changes) {
  perform("many-marks", (signature) => ({
    changes: changes.map((each) => ({ ...each, ...signature })),
  }));
}

// Shows the building at a place, unless the person has gone on to something else meanwhile.
async function showAt({ lon, lat }, card) {
  const seen = live.state.version;
  const building = await request(`building?${new URLSearchParams({ lon, lat })}`);
  if (mode.card !== card || mode.tool !== "inspect") return;
  const mark = (key) => change([{ lon: building.lon, lat: building.lat, ...said(key, seen) }]);
  const startEdit = (kind) => {
    enter({ tool: "area", edit: { kind, id: building.id } });
    map.pointAt(building);
    toast(HINTS[kind]);
  };
  enter({ card: building && buildingCard(building, mark, startEdit) });
}

export function inspect(place) {
  enter();
  inTurn(() => !mode.card?.queue && showAt(place, mode.card));
}

// The card follows the map, whatever changed it.
export function inspectAgain() {
  inTurn(() => mode.card?.kind === "inspecting" && showAt(mode.card.building, mode.card));
}

function select(box) {
  const view = location.hash;
  enter({ tool: "select" });
  inTurn(async () => {
    const found = await request(`selection?${new URLSearchParams(box)}`);
    if (mode.tool !== "select" || location.hash !== view) return;
    if (found.places.length || found.skipped)
      enter({ tool: "select", selection: { box, ...found } });
  });
}

export function markSelection(key) {
  const { places, version } = mode.selection;
  change(places.map((place) => ({ ...place, ...marked(key, version) })));
  enter({ tool: "select" });
}

export const setArea = (corners) => perform("area", (signature) => ({ ...signature, corners }));

export function finishArea() {
  const { corners, edit } = mode;
  if (corners.length < (CLICKS_OF[edit?.kind] ?? 3)) return;
  enter();
  if (!edit) return setArea(corners);
  perform("outline", (signature) => ({ ...signature, edit: edit.kind, id: edit.id, corners }));
}

export const undoCorner = () => enter({ ...mode, corners: mode.corners.slice(0, -1) });

function onClick(place) {
  const { tool, corners, card } = mode;
  if (card?.queue || tool === "select") return; // who is asked sees no score
  if (tool === "area") {
    enter({ ...mode, corners: [...corners, [place.lon, place.lat]] });
    if (CLICKS_OF[mode.edit?.kind]) finishArea();
  } else if (map.leaflet.getZoom() < MARKING_ZOOM) {
    map.zoomTo(place, Math.min(MARKING_ZOOM + 1, map.leaflet.getZoom() + 4));
  } else if (tool === "inspect") {
    inspect(place);
  } else {
    const key = Object.keys(MARKING_TOOLS).find((each) => MARKING_TOOLS[each] === tool);
    change([{ ...place, ...marked(key), toggle: true }]);
  }
}

export function startTools(onMap) {
  map = onMap;
  map.onClick(onClick);
  map.leaflet.on("dblclick", finishArea);
  byId("finish").onclick = finishArea;
  byId("stop-drawing").onclick = () => enter();
  // Only what is in view can be marked.
  map.leaflet.on("movestart resize", () => mode.selection && enter({ tool: "select" }));
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.onclick = () => chooseTool(button.dataset.tool);
  }
  for (const button of document.querySelectorAll("[data-selection]")) {
    button.onclick = () => markSelection(button.dataset.selection);
  }
  onMode(drawTools);
}
