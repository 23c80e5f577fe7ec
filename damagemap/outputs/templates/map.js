// The offline web map. Buildings are drawn on canvas tiles, so that a city pans smoothly.
// Text is only ever set as text.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const OUTLINES_FROM_ZOOM = 16;
const MOST_FOUND = 60;
const MOST_NAMED_AREAS = 40;
const DRAWING_ORDER = [
  "no_visible_damage",
  "not_assessed",
  "uncertain",
  "possibly_damaged",
  "damaged",
  "destroyed",
];

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function popupOf(title, details) {
  const lines = details.flatMap(([name, text]) => [
    element("dt", {}, name),
    element("dd", {}, text),
  ]);
  return element("div", {}, element("b", {}, title), element("dl", {}, ...lines));
}

// Each building's corners and centre, in steps across the world.
function unpack({ steps, corners }) {
  const xy = Int32Array.from(steps);
  for (let i = 2; i < xy.length; i++) xy[i] += xy[i - 2];
  const starts = new Int32Array(corners.length + 1);
  const [x, y] = [new Float64Array(corners.length), new Float64Array(corners.length)];
  corners.forEach((count, row) => {
    starts[row + 1] = starts[row] + 2 * count;
    for (let i = starts[row] + 2; i < starts[row + 1]; i += 2) {
      x[row] += xy[i] / (count - 1);
      y[row] += xy[i + 1] / (count - 1);
    }
  });
  return { xy, starts, x, y };
}

const { grades, legend, names, details } = data.buildings;
const shapes = unpack(data.buildings);
const stepsZoom = Math.log2(data.steps / 256);
const hidden = new Set();
const map = L.map("map", { maxZoom: 20, attributionControl: false, preferCanvas: true });

function trace(context, row, left, top, scale) {
  const { xy, starts } = shapes;
  for (let i = starts[row]; i < starts[row + 1]; i += 2) {
    context[i === starts[row] ? "moveTo" : "lineTo"](
      (xy[i] - left) * scale,
      (xy[i + 1] - top) * scale,
    );
  }
}

function drawTile({ x, y, z }) {
  const canvas = element("canvas", { width: 256, height: 256 });
  const context = canvas.getContext("2d");
  const side = data.steps / 2 ** z;
  const [left, top, scale] = [x * side, y * side, 256 / side];
  const reach = side / 2 + (z < OUTLINES_FROM_ZOOM ? 4 / scale : 2000);
  const byGrade = legend.map(() => []);
  for (let row = 0; row < grades.length; row++) {
    if (Math.abs(shapes.x[row] - left - side / 2) > reach) continue;
    if (Math.abs(shapes.y[row] - top - side / 2) <= reach) byGrade[grades[row]].push(row);
  }
  for (const key of DRAWING_ORDER.filter((each) => !hidden.has(each))) {
    const grade = legend.findIndex((entry) => entry.key === key);
    context.fillStyle = context.strokeStyle =
      key === "not_assessed" ? "#777" : legend[grade].colour;
    const size =
      ({ no_visible_damage: 1.5, uncertain: 2 }[key] ?? 3) + (z === OUTLINES_FROM_ZOOM - 1);
    for (const row of byGrade[grade]) {
      if (z < OUTLINES_FROM_ZOOM) {
        const [col, line] = [(shapes.x[row] - left) * scale, (shapes.y[row] - top) * scale];
        context.fillRect(col - size / 2, line - size / 2, size, size);
        continue;
      }
      context.beginPath();
      trace(context, row, left, top, scale);
      // Close up, imagery shows through.
      if (!data.imagery.length || z === OUTLINES_FROM_ZOOM) context.fill();
      context.lineWidth = z > OUTLINES_FROM_ZOOM + 1 ? 2 : 1;
      context.stroke();
    }
  }
  return canvas;
}

function showBuilding(row) {
  const lines = details
    .map(([name, { codes, values }]) => [name, values[codes[row]]])
    .filter(([, text]) => text);
  const title = `${byId("found").dataset.building} ${row + 1} · ${legend[grades[row]].label}`;
  const place = map.unproject([shapes.x[row], shapes.y[row]], stepsZoom);
  if (map.getZoom() < OUTLINES_FROM_ZOOM || !map.getBounds().contains(place)) {
    map.setView(place, 18, { animate: false });
  }
  map.openPopup(popupOf(title, lines), place);
}

function buildingAt(latlng) {
  const { x, y } = map.project(latlng, stepsZoom);
  const context = element("canvas").getContext("2d");
  return grades.findIndex((grade, row) => {
    if (Math.hypot(shapes.x[row] - x, shapes.y[row] - y) > 2000 || hidden.has(legend[grade].key))
      return false;
    context.beginPath();
    trace(context, row, x, y, 1);
    return context.isPointInPath(0, 0);
  });
}

function addGround() {
  const style = {
    color: "#777",
    weight: 1,
    fillColor: "#fbfbf8",
    fillOpacity: data.imagery.length ? 0 : 1,
  };
  map.createPane("ground").style.zIndex = 150;
  const coverage = L.geoJSON(data.coverage, { style, pane: "ground", interactive: false });
  map.fitBounds(L.geoJSON(data.opening).getBounds());
  coverage.addTo(map);
  const zoneStyle = { stroke: false, fillColor: data.zone_colour, fillOpacity: 0.35 };
  map.createPane("zones").style.zIndex = 250;
  L.geoJSON(data.zones, { style: zoneStyle, pane: "zones", interactive: false }).addTo(map);
  const dates = data.imagery.map(({ name, tiles, zooms }) => {
    const Imagery = L.TileLayer.extend({
      getTileUrl: ({ x, y, z }) => tiles[`${z}/${x}/${y}`] ?? L.Util.emptyImageUrl,
    });
    return [
      name,
      new Imagery("", { minNativeZoom: zooms[0], maxNativeZoom: zooms[1], maxZoom: 20 }),
    ];
  });
  if (dates.length) {
    dates[0][1].addTo(map);
    L.control.layers(Object.fromEntries(dates), {}, { collapsed: false }).addTo(map);
  }
  L.geoJSON(data.context, {
    style: { color: "#3d5a6c", weight: 1, fill: false },
    pointToLayer: (_, place) => L.circleMarker(place, { radius: 2 }),
    interactive: false,
  }).addTo(map);
  L.control.scale({ imperial: false }).addTo(map);
}

const areaNames = [];

// A name gives way to any damaged building, and to the name of a worse-hit area.
function hideCoveringNames() {
  const frame = byId("map").getBoundingClientRect();
  const isDamage = legend.map(({ key }) => key === "damaged" || key === "destroyed");
  const taken = [];
  for (const label of areaNames.map((each) => each.getElement())) {
    const { left, top, right, bottom } = label.getBoundingClientRect();
    const inSteps = (x, y) =>
      map.project(map.containerPointToLatLng([x - frame.left, y - frame.top]), stepsZoom);
    const box = L.bounds(inSteps(left, top), inSteps(right, bottom));
    const holds = (grade, row) => isDamage[grade] && box.contains([shapes.x[row], shapes.y[row]]);
    const covers = taken.some((each) => each.overlaps(box)) || grades.some(holds);
    label.style.visibility = covers ? "hidden" : "";
    if (!covers) taken.push(box);
  }
}

// Returns what a search can find.
function addAreas() {
  const shares = L.layerGroup();
  const entries = data.areas.map((area) => {
    const popup = () => popupOf(area.name, area.details);
    const style = { color: "#555", weight: 0.5, fillColor: area.colour, fillOpacity: 0.7 };
    const whole = L.geoJSON(area.outline, { style: { ...style, fillOpacity: 0 } });
    const centre = area.middle;
    whole.bindPopup(popup).addTo(shares);
    L.geoJSON(area.mapped, { style, interactive: false }).addTo(shares);
    if (data.own_areas) {
      const border = { color: "#222", weight: 1, dashArray: "6 3", fill: false };
      L.geoJSON(area.outline, { style: border, interactive: false }).addTo(map);
    }
    if (data.own_areas && data.areas.length <= MOST_NAMED_AREAS) {
      const options = { permanent: true, direction: "center", className: "area-name" };
      const name = element("span", {}, area.name);
      areaNames.push(L.tooltip(options).setContent(name).setLatLng(centre).addTo(map));
    }
    const go = () =>
      map.fitBounds(whole.getBounds(), { animate: false }).openPopup(popup(), centre);
    return { ...area, go };
  });
  byId("shares").onchange = ({ target }) => {
    map[target.checked ? "addLayer" : "removeLayer"](shares);
    byId("share-legend").hidden = !target.checked;
  };
  return entries;
}

function addFacilities() {
  return data.facilities.map((facility) => {
    const html = element("span", { style: `color: ${facility.colour}` }, "✚");
    const icon = L.divIcon({ html, className: "facility", iconSize: [20, 20] });
    const marker = L.marker(facility.place, { icon, title: facility.name }).addTo(map);
    marker.bindPopup(() => popupOf(facility.name, [[facility.figure, ""]]));
    const go = () => {
      map.setView(facility.place, 18, { animate: false });
      marker.openPopup();
    };
    return { ...facility, go };
  });
}

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();

function search(text, entries) {
  const wanted = plain(text);
  const found = entries.filter(({ name, code }) => plain(`${name} ${code ?? ""}`).includes(wanted));
  const building = (row, name) => ({
    name,
    figure: legend[grades[row]].label,
    go: () => showBuilding(row),
  });
  if (/^\d+$/.test(wanted) && grades[wanted - 1] !== undefined) {
    found.unshift(building(wanted - 1, `${byId("found").dataset.building} ${wanted}`));
  }
  const position = wanted.match(/^(-?\d+\.\d+)[,; ]+(-?\d+\.\d+)$/);
  if (position)
    found.unshift({
      name: text,
      figure: "",
      go: () => map.setView(position.slice(1).map(Number), 18),
    });
  const fitting = names.values.map((name) => wanted && plain(name).includes(wanted));
  for (let row = 0; row < grades.length && found.length < MOST_FOUND; row++) {
    if (fitting[names.codes[row]]) found.push(building(row, names.values[names.codes[row]]));
  }
  const lines = found
    .slice(0, MOST_FOUND)
    .map(({ name, figure, go }) =>
      element(
        "li",
        {},
        element("button", { onclick: go }, element("bdi", {}, name), element("span", {}, figure)),
      ),
    );
  byId("found").replaceChildren(...lines);
}

addGround();
map.createPane("buildings").style.zIndex = 350;
const Buildings = L.GridLayer.extend({ createTile: drawTile });
const buildings = new Buildings({ pane: "buildings", maxZoom: 20 }).addTo(map);
const entries = [...addAreas().filter(() => data.own_areas), ...addFacilities()];
hideCoveringNames();
map.on("moveend", hideCoveringNames);
search("", entries);
byId("search").oninput = ({ target }) => search(target.value, entries);
byId("search").onkeydown = ({ key }) =>
  void (key === "Enter" && byId("found").querySelector("button")?.click());
map.on("click", ({ latlng }) => {
  const row = buildingAt(latlng);
  if (row >= 0) showBuilding(row);
});
for (const box of document.querySelectorAll("[data-grade]")) {
  box.onchange = () => {
    hidden[box.checked ? "delete" : "add"](box.dataset.grade);
    buildings.redraw();
  };
}
