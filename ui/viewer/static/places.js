// Areas, people and facilities: on the map, and in tables that lead there.

import { byId, element, request, table } from "./page.js";

const FACILITY_PX = 20;
const MOST_NAMED = 40;

const textOf = (name, text) => element("span", {}, element("bdi", {}, name), `: ${text}`);

function areaLayer({ name, damaged, outline, bounds }, isNamed) {
  const style = { color: "#fff", weight: 1.5, fill: false, interactive: false };
  const layers = [L.geoJSON(outline, { style })];
  if (isNamed) {
    const [west, south, east, north] = bounds;
    const options = { permanent: true, direction: "center", className: "area-name" };
    const label = L.tooltip([(south + north) / 2, (west + east) / 2], options);
    layers.push(label.setContent(textOf(name, damaged)));
  }
  return L.layerGroup(layers);
}

function facilityLayer({ name, status, grade, lon, lat }) {
  const html = element("div", { className: "facility", style: `--colour: var(--${grade})` }, "+");
  const icon = L.divIcon({ html, className: "", iconSize: FACILITY_PX });
  const options = { icon, keyboard: false, bubblingMouseEvents: true };
  return L.marker([lat, lon], options).bindTooltip(textOf(name, status));
}

export async function drawPlaces(map) {
  const { own_areas, areas, facilities } = await request("places");
  const drawn = own_areas ? areas.filter(({ outline }) => outline) : [];
  map.showPlaces([
    ...drawn.map((area, index) => areaLayer(area, index < MOST_NAMED)),
    ...facilities.filter(({ lat }) => lat !== undefined).map(facilityLayer),
  ]);
}

export function goingTo(name, go) {
  const onclick = ({ target }) => {
    target.closest("dialog").close();
    go();
  };
  return element("button", { className: "link", onclick }, name);
}

export async function showPlaces(map) {
  const { areas, facilities, worst_hit, people_method } = await request("places");
  const columns = Object.keys(areas[0]?.cells ?? {}).filter((name) =>
    areas.some(({ cells }) => cells[name]),
  );
  const areaRows = areas.map((area) => [
    area.bounds ? goingTo(area.name, () => map.fit(area.bounds)) : area.name,
    ...columns.map((name) => area.cells[name]),
  ]);
  const facilityRows = facilities.map((each) => [
    each.lat === undefined ? each.name : goingTo(each.name, () => map.goTo(each)),
    each.status,
  ]);
  byId("places").replaceChildren(
    element("p", {}, worst_hit.join(" ")),
    table(["Area", ...columns], areaRows),
    element("p", { className: "quiet" }, people_method),
    facilities.length ? table(["Facility", "Status"], facilityRows) : "",
  );
}
