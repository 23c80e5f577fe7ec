// The start page's fetch form: a small map of the box and the images, and the progress bar.

import "./leaflet/leaflet.js";
import { byId, element, pause, RETRY_MS } from "./page.js";

const COLOURS = { pre: "#0072b2", post: "#d55e00", "event day": "#888" };
let map, box, images;

// With no background, each tile says where it lies.
const Degrees = L.GridLayer.extend({
  createTile({ x, y, z }) {
    const { lat, lng } = map.unproject([256 * x, 256 * y], z);
    const digits = Math.max(0, Math.ceil((z - 6) / 3));
    const text = `${lat.toFixed(digits)}, ${lng.toFixed(digits)}`;
    return element("div", { className: "degrees" }, text);
  },
});

function typeBox(bounds) {
  const sides = bounds.toBBoxString().split(",");
  const input = document.querySelector("#box input, #box textarea");
  input.value = sides.map((side) => Number(side).toFixed(5)).join(", ");
  input.dispatchEvent(new Event("input", { bubbles: true }));
}

function drawByDragging(area) {
  let corner;
  const boundsTo = (event) => L.latLngBounds(corner, map.mouseEventToLatLng(event));
  area.onpointerdown = (event) => {
    if (event.target.closest(".leaflet-control")) return;
    corner = map.mouseEventToLatLng(event);
    area.setPointerCapture(event.pointerId);
  };
  area.onpointermove = (event) => void (corner && box.setBounds(boundsTo(event)));
  area.onpointerup = (event) => {
    if (corner && !corner.equals(map.mouseEventToLatLng(event))) typeBox(boundsTo(event));
    corner = null;
  };
}

export function start() {
  const area = byId("box-map");
  map = L.map(area, { attributionControl: false, dragging: false, maxZoom: 17 });
  map.setView([20, 0], 1);
  new Degrees({ noWrap: true }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
  images = L.layerGroup().addTo(map);
  const nowhere = L.latLngBounds([0, 0], [0, 0]);
  box = L.rectangle(nowhere, { color: "#222", fill: false, interactive: false }).addTo(map);
  new ResizeObserver(() => map.invalidateSize()).observe(area); // it starts in a hidden tab
  drawByDragging(area);
}

export function showBox(text) {
  const [west, south, east, north] = text.split(",").map(Number.parseFloat);
  if (!Number.isFinite(west + south + east + north)) return;
  images.clearLayers();
  box.setBounds(L.latLngBounds([south, west], [north, east]));
  map.fitBounds(box.getBounds().pad(0.3), { animate: false });
}

export function showImages(json) {
  images.clearLayers();
  for (const { outline, phase, chosen, text } of JSON.parse(json)) {
    const style = { color: COLOURS[phase], weight: 2, fillOpacity: chosen ? 0.15 : 0 };
    L.geoJSON(outline, { style: { ...style, dashArray: chosen ? null : "4 4" } })
      .bindTooltip(element("span", {}, text), { sticky: true })
      .addTo(images);
  }
}

export async function followProgress() {
  for (await pause(RETRY_MS); byId("fetch-progress"); await pause(RETRY_MS)) {
    const { stage, done, total } = await (await fetch("/fetch-progress")).json();
    const [text, bar] = byId("fetch-progress")?.children ?? [];
    if (text) text.textContent = stage ?? "";
    if (bar && total) bar.value = done / total;
  }
}
