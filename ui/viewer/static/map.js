// The Leaflet map: both dates under a swipe, the overlays, and the drawn area.

import "./leaflet/leaflet.js";
import { base, byId } from "./page.js";

const ZOOMS = { minZoom: 6, maxZoom: 21 };
const RING_PX = 26;
const DASHED = { color: "#fff", weight: 2, dashArray: "6 6", fill: false, interactive: false };

// Swapping each tile's source keeps the old picture up until the new one is there.
const Overlay = L.TileLayer.extend({
  show(version) {
    this.options.version = version;
    for (const { el, coords } of Object.values(this._tiles ?? {})) {
      if (coords.z === this._tileZoom) el.src = this.getTileUrl(coords);
    }
  },
});

const tileAddress = (name, scene) => `${base}/tiles/${name}/{z}/{x}/{y}?${scene.key}`;

export class DamageMap {
  constructor(about, version) {
    this.leaflet = L.map("map", {
      ...ZOOMS,
      attributionControl: false,
      zoomControl: false,
      doubleClickZoom: false,
    });
    L.control.scale({ imperial: false }).addTo(this.leaflet);
    L.control.zoom({ position: "bottomleft" }).addTo(this.leaflet);
    const imaged = L.geoJSON(about.imaged, { style: { ...DASHED, color: "#888", weight: 1 } });
    const bounds = imaged.addTo(this.leaflet).getBounds();
    this.patches = about.patches;
    this.places = L.layerGroup();
    this.fitAll = () => this.leaflet.fitBounds(bounds, { animate: false });
    this.patch = 0;
    byId("patches").hidden = this.patches.length < 2;
    this.stepPatch(0, false);
    this.#restoreView();
    for (const type of ["pointerdown", "wheel"])
      byId("map").parentElement.addEventListener(
        type,
        () => Object.assign(this, { wasTouched: true }),
        true,
      );
    for (const [order, date] of ["after", "before"].entries()) {
      const scene = about.scenes[date];
      if (!scene) continue;
      this.leaflet.createPane(date).style.zIndex = 200 + order;
      const options = { ...ZOOMS, bounds, pane: date };
      const layer = L.tileLayer(tileAddress(date, scene), options).addTo(this.leaflet);
      if (date === "after") this.#offerDates(layer, { after: scene, ...about.earlier_scenes });
      else byId("date-before").textContent = `Before · ${scene.date ?? "date unknown"}`;
      byId(`date-${date}`).hidden = false;
    }
    this.overlays = {};
    for (const [order, name] of ["probability", "status", "changes"].entries()) {
      this.leaflet.createPane(name).style.zIndex = 300 + order;
      const options = { ...ZOOMS, pane: name, version };
      this.overlays[name] = new Overlay(`${base}/tiles/${name}/{z}/{x}/{y}?{version}`, options);
    }
    this.setOpacity("status", 1);
    this.area = L.polygon([], DASHED).addTo(this.leaflet);
    this.box = L.rectangle(
      [
        [0, 0],
        [0, 0],
      ],
      DASHED,
    );
    this.pointer = L.circleMarker([0, 0], { ...DASHED, dashArray: null, radius: RING_PX });
    byId("swipe").hidden = !about.scenes.before;
    if (about.scenes.before) this.#addSwipe();
  }

  show(version) {
    for (const overlay of Object.values(this.overlays)) overlay.show(version);
  }

  setOpacity(name, opacity) {
    const overlay = this.overlays[name].setOpacity(opacity);
    if (opacity) overlay.addTo(this.leaflet);
    else overlay.remove();
  }

  showArea(corners) {
    this.area.setLatLngs((corners ?? []).map(([lon, lat]) => [lat, lon]));
  }

  stepPatch(step, moves = true) {
    this.patch = (this.patch + step + this.patches.length) % this.patches.length;
    byId("patch-number").textContent = `${this.patch + 1} of ${this.patches.length}`;
    if (moves) this.fit(this.patches[this.patch]);
  }

  fit([west, south, east, north]) {
    this.leaflet.fitBounds(L.latLngBounds([south, west], [north, east]), { animate: false });
    this.swipeOnto?.([west, south, east, north]);
  }

  showPlaces(layers) {
    this.places.clearLayers();
    for (const layer of layers) this.places.addLayer(layer);
  }

  setPlacesVisible(isVisible) {
    if (isVisible) this.places.addTo(this.leaflet);
    else this.places.remove();
  }

  zoomTo(place, zoom) {
    this.leaflet.setView([place.lat, place.lon], zoom, { animate: false });
  }

  // While it zooms, Leaflet takes a drag for a click, and the place under the pointer moves.
  onClick(handle) {
    this.takeClick = handle;
    let down, isZooming;
    this.leaflet.on("zoomstart zoomend", ({ type }) => {
      isZooming = type === "zoomstart";
    });
    byId("map").addEventListener(
      "pointerdown",
      ({ x, y }) => {
        down = isZooming ? null : { x, y };
      },
      true,
    );
    this.leaflet.on("click", ({ latlng, originalEvent: { x, y } }) => {
      if (down && !isZooming && Math.hypot(x - down.x, y - down.y) < 6)
        handle({ lon: latlng.lng, lat: latlng.lat });
    });
  }

  isInUpperHalf({ south, north }) {
    return (south + north) / 2 > this.leaflet.getCenter().lat;
  }

  // The first map has come. It opens on its worst place, unless the person has looked around.
  showPatches(patches) {
    [this.patches, this.patch] = [patches, 0];
    this.stepPatch(0, !this.wasTouched);
  }

  showBox(box) {
    if (!box) return this.box.remove();
    this.box.setBounds(L.latLngBounds([box.south, box.west], [box.north, box.east]));
    this.box.addTo(this.leaflet);
  }

  // With no `handle`, dragging moves the map again.
  selectByDragging(handle) {
    const area = byId("map");
    let start;
    const boxTo = (event) => {
      const box = L.latLngBounds(start, this.leaflet.mouseEventToLatLng(event));
      const visible = this.leaflet.getBounds(); // a drag may end outside the map
      return {
        west: Math.max(box.getWest(), visible.getWest()),
        south: Math.max(box.getSouth(), visible.getSouth()),
        east: Math.min(box.getEast(), visible.getEast()),
        north: Math.min(box.getNorth(), visible.getNorth()),
      };
    };
    this.leaflet.dragging[handle ? "disable" : "enable"]();
    area.onpointerdown =
      handle &&
      ((event) => {
        if (event.target.closest(".leaflet-control")) return;
        start = this.leaflet.mouseEventToLatLng(event);
        area.setPointerCapture(event.pointerId);
      });
    area.onpointermove = handle && ((event) => void (start && this.showBox(boxTo(event))));
    area.onpointerup =
      handle &&
      ((event) => {
        if (!start) return;
        const box = boxTo(event);
        start = null;
        handle(box);
      });
  }

  // Rings a place. If the card covers it, the map moves until it is clear.
  pointAt(place, card) {
    if (!place) return this.pointer.remove();
    this.pointer.setLatLng([place.lat, place.lon]).addTo(this.leaflet);
    if (!card) return;
    const [area, cover] = [byId("map"), card].map((each) => each.getBoundingClientRect());
    const { x, y } = this.leaflet.latLngToContainerPoint([place.lat, place.lon]);
    const [left, top] = [cover.left - area.left, cover.top - area.top];
    if (x < left - RING_PX || y < top - RING_PX) return;
    if (top > 3 * RING_PX) this.leaflet.panBy([0, y - top / 2], { animate: false });
    else if (left > 3 * RING_PX) this.leaflet.panBy([x - left / 2, 0], { animate: false });
  }

  goTo(place) {
    this.zoomTo(place, Math.max(18, this.leaflet.getZoom()));
    this.pointAt(place);
  }

  #offerDates(layer, scenes) {
    const choice = byId("after-date");
    const dateOf = (name) => scenes[name].date ?? "date unknown";
    choice.replaceChildren(...Object.keys(scenes).map((name) => new Option(dateOf(name), name)));
    choice.hidden = choice.length < 2;
    if (!choice.hidden) choice.prepend(new Option("latest clear view", "clear", true, true));
    choice.previousSibling.textContent = `After · ${choice.hidden ? dateOf("after") : ""}`;
    choice.onchange = () =>
      layer.setUrl(tileAddress(choice.value, scenes[choice.value] ?? scenes.after));
    if (!choice.hidden) choice.onchange();
  }

  #restoreView() {
    const [zoom, lat, lon] = location.hash.slice(1).split("/").map(Number);
    if (zoom && Number.isFinite(lat + lon)) this.leaflet.setView([lat, lon], zoom);
    else this.stepPatch(0);
    this.leaflet.on("moveend", () => {
      const { lat, lng } = this.leaflet.getCenter();
      const hash = `#${this.leaflet.getZoom()}/${lat.toFixed(7)}/${lng.toFixed(7)}`;
      history.replaceState(null, "", location.search + hash);
    });
  }

  #addSwipe() {
    const handle = byId("swipe");
    let share = 1 / 3;
    const clip = (to = share) => {
      share = Math.min(0.99, Math.max(0.01, to));
      const size = this.leaflet.getSize();
      const start = this.leaflet.containerPointToLayerPoint([0, 0]);
      const edge = start.x + share * size.x;
      const sides = { before: [start.x, edge], after: [edge, start.x + size.x] };
      // Both are clipped, so that a gap in one date never shows the other in its place.
      for (const [date, [left, right]] of Object.entries(sides)) {
        const box = [start.y, right, start.y + size.y, left].map((side) => `${side}px`);
        this.leaflet.getPane(date).style.clip = `rect(${box.join(",")})`;
      }
      handle.parentElement.style.setProperty("--swipe", `${100 * share}%`);
      handle.ariaValueNow = Math.round(100 * share);
    };
    this.leaflet.on("move zoomend resize viewreset", () => clip());
    let [pressedAt, isDragged] = [0, false];
    handle.onpointerdown = (event) => {
      [pressedAt, isDragged] = [event.clientX, false];
      handle.setPointerCapture(event.pointerId);
    };
    handle.onpointermove = (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      isDragged ||= Math.abs(event.clientX - pressedAt) > 3;
      if (isDragged) clip(event.clientX / this.leaflet.getSize().x);
    };
    // A click on the line is meant for the building under it.
    handle.onclick = (event) => {
      const { lat, lng } = this.leaflet.mouseEventToLatLng(event);
      if (!isDragged) this.takeClick({ lon: lng, lat });
    };
    handle.onkeydown = ({ key }) =>
      clip(share + ({ ArrowLeft: -0.05, ArrowRight: 0.05 }[key] ?? 0));
    // A third of the way across the imagery, so that the middle stays free.
    this.swipeOnto = ([west, south, east]) => {
      const shareAt = (lon) =>
        this.leaflet.latLngToContainerPoint([south, lon]).x / this.leaflet.getSize().x;
      const [left, right] = [Math.max(0, shareAt(west)), Math.min(1, shareAt(east))];
      clip(left < right ? left + (right - left) / 3 : share);
    };
    this.swipeOnto(this.patches[this.patch]);
  }
}
