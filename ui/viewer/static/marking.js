// The map's tools: inspect, mark, select by box, and draw an area.

import { asking, stopAsking } from "./asking.js";
import { CHOICES, showBuilding } from "./card.js";
import { byId, inTurn, number, request, toast } from "./page.js";
import { live, perform, showUndo } from "./state.js";

const MARKING_ZOOM = 17;
const KEY_OF_TOOL = { destroyed: "x", damaged: "d", intact: "i" };
const HINTS = {
  area: "Click the area’s corners, then double-click or press Enter.",
  select: "Drag a box round the buildings.",
};

export const drawing = { tool: null, corners: [] };
let map, selected, inspected;

export function chooseTool(name) {
  Object.assign(drawing, { tool: name, corners: [] });
  byId("map").dataset.tool = name;
  map.showArea(live.state.area);
  map.selectByDragging(name === "select" ? select : null);
  byId("selection").hidden = true;
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.ariaPressed = button.dataset.tool === name;
  }
  showUndo();
  if (HINTS[name]) toast(HINTS[name]);
}

function said(key) {
  const { status, grade } = CHOICES[key] ?? { status: null };
  return { status, grade, seen: live.state.version };
}

// From the map, "damaged" takes in the destroyed. Only a card asks for the one or the other.
const marked = (key) => ({ ...said(key), ...(key === "d" && { grade: null }) });

function change(changes) {
  perform("many-marks", (signature) => ({
    changes: changes.map((each) => ({ ...each, ...signature })),
  }));
}

async function showAt({ lon, lat }) {
  const building = await request(`building?${new URLSearchParams({ lon, lat })}`);
  if (!building || asking.queue) return;
  inspected = building;
  map.pointAt(building);
  showBuilding(building, (key) => change([{ lon: building.lon, lat: building.lat, ...said(key) }]));
}

function inspect(place) {
  stopAsking();
  inTurn(() => showAt(place));
}

// The card follows the map, whatever changed it.
export function inspectAgain() {
  inTurn(() => byId("card").matches(".inspecting:not([hidden])") && showAt(inspected));
}

function select(box) {
  inTurn(async () => {
    selected = await request(`selection?${new URLSearchParams(box)}`);
    byId("selected-count").textContent = `${number(selected.length)} selected`;
    byId("selection").hidden = byId("toast").hidden = true;
    byId("selection").hidden = !selected.length;
  });
}

export function markSelection(key) {
  change(selected.map((place) => ({ ...place, ...marked(key) })));
  byId("selection").hidden = true;
  map.showBox(null);
}

export const setArea = (corners) => perform("area", (signature) => ({ ...signature, corners }));

export function finishArea() {
  const { tool, corners } = drawing;
  if (tool !== "area" || corners.length < 3) return;
  chooseTool("inspect");
  setArea(corners);
}

export function undoCorner() {
  drawing.corners.pop();
  map.showArea(drawing.corners);
}

function onClick(place) {
  const { tool, corners } = drawing;
  if (asking.queue === "audit" || tool === "select") return; // an auditor sees no score
  if (tool === "area") {
    corners.push([place.lon, place.lat]);
    map.showArea(corners);
  } else if (map.leaflet.getZoom() < MARKING_ZOOM) {
    map.zoomTo(place, Math.min(MARKING_ZOOM + 1, map.leaflet.getZoom() + 4));
  } else if (tool === "inspect") {
    inspect(place);
  } else {
    stopAsking();
    change([{ ...place, ...marked(KEY_OF_TOOL[tool]), toggle: true }]);
  }
}

export function startTools(onMap) {
  map = onMap;
  map.onClick(onClick);
  map.leaflet.on("dblclick", finishArea);
  for (const button of document.querySelectorAll("button[data-tool]")) {
    button.onclick = () => chooseTool(button.dataset.tool);
  }
  for (const button of document.querySelectorAll("[data-selection]")) {
    button.onclick = () => markSelection(button.dataset.selection);
  }
  chooseTool(live.state.mapped || live.state.ranked ? "inspect" : "damaged");
}
