// The card with buildings' before and after pictures.

import { mode } from "./mode.js";
import { base, byId, element, patiently, pause, percent, RETRY_MS, request } from "./page.js";
import { live } from "./state.js";

export const CHOICES = {
  x: { label: "Destroyed", word: "destroyed", status: "damaged", grade: "destroyed" },
  d: { label: "Damaged", word: "damaged", status: "damaged", grade: "damaged" },
  l: { label: "Minor", word: "minor", status: "intact", grade: "possibly_damaged" },
  i: { label: "Intact", word: "intact", status: "intact", grade: "no_visible_damage" },
  u: { label: "Can’t tell", word: "unsure", status: "unsure", grade: null },
  o: { label: "Not a building", word: "no building", status: "no_building", grade: null },
};
const PICTURE_TRIES = 3;
const REASONS = {
  cloud: "It lies under cloud.",
  smoke: "Smoke hides it, or it has too little contrast.",
  shadow: "It lies in deep shadow.",
  snow: "It is too white, as under snow.",
  blur: "The image is too blurred here.",
  no_imagery: "The imagery does not cover it.",
  waiting: "The model has not seen it yet.",
  outside_area: "It lies outside the mapped area.",
};
const SOURCES = { mark: "Marked", review: "Review", audit: "Audit", field: "Field visit" };

const chance = (p) => (p > 0.99 ? "over 99%" : p < 0.01 ? "under 1%" : percent(p));

// Returns the key of the choice that a person made.
export function choiceOf({ status, grade }) {
  const keys = Object.keys(CHOICES).filter((key) => CHOICES[key].status === status);
  return keys.find((key) => CHOICES[key].grade === grade) ?? keys.at(-1);
}

export function saidText({ status, grade, source, by, at, file, observed }) {
  const isPlain = status === "damaged" && !grade;
  const choice = CHOICES[choiceOf({ status, grade })];
  const label = isPlain ? "Damaged or destroyed" : (choice?.label ?? "No access");
  const when = at
    ? new Date(at).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" })
    : observed;
  return [`${SOURCES[source]}: ${label.toLowerCase()}`, by ?? file, when]
    .filter(Boolean)
    .join(" · ");
}

// After an update, buildings rest on scenes of several days.
const afterCaption = ({ observed }) =>
  live.state.map_version > 1 && observed ? `After · ${observed}` : "After";

export function pairOf(building) {
  const figures = Object.entries(live.about.scenes).map(([date, { key }]) => {
    const src = `${base}/pictures/${date}/${building.id}?${key},${building.imagery_version},${building.lon},${building.lat}`;
    const caption = element("figcaption", {}, date === "after" ? afterCaption(building) : "Before");
    return element("figure", {}, element("img", { src, alt: `The building ${date}` }), caption);
  });
  if (building.photo) {
    const photo = element("img", { src: `${base}/pictures/photo/${building.id}`, alt: "A photo" });
    figures.push(element("figure", {}, photo, element("figcaption", {}, "From the field")));
  }
  return element("div", { className: "pair", style: `--pictures: ${figures.length}` }, ...figures);
}

const isDecoded = (image) =>
  image.decode().then(
    () => true,
    () => false,
  );

// Returns whether all pictures arrived. While the server is down, it waits.
export async function loaded(pair, isWanted) {
  for (const image of pair.querySelectorAll("img")) {
    for (let tries = 1; !(await isDecoded(image)); tries += 1) {
      if (tries === PICTURE_TRIES || !isWanted()) return false;
      await pause(RETRY_MS);
      await patiently(() => request("state"));
      image.src += image.src.includes("?") ? "&again" : "?again";
    }
  }
  return true;
}

export function choiceButtons(onChoice, withKeys) {
  const buttons = Object.entries(CHOICES).map(([key, { label, word }]) => {
    const hint = withKeys ? [" ", element("kbd", {}, key.toUpperCase())] : [];
    const button = element(
      "button",
      { onclick: () => onChoice(key, button), title: live.about.answer_meanings[word] },
      label,
      ...hint,
    );
    button.dataset.answer = key;
    return button;
  });
  return element("div", { className: "line choices" }, ...buttons);
}

export function meanings() {
  const lines = Object.values(CHOICES).flatMap(({ label, word }) => [
    element("dt", {}, label),
    element("dd", {}, live.about.answer_meanings[word]),
  ]);
  return element(
    "details",
    { className: "meanings" },
    element("summary", {}, "What the answers mean"),
    element("dl", {}, ...lines),
  );
}

let drawn = null;

export function drawCard() {
  const [{ card }, box] = [mode, byId("card")];
  box.hidden = !card;
  for (const key of ["buildings", "square"]) {
    if (card?.[key] === undefined) delete box.dataset[key];
    else box.dataset[key] = card[key];
  }
  // While it waits, what it last showed stays, dimmed.
  if (card && !card.parts)
    box.className = drawn?.queue ? `${drawn.kind} waiting` : "asking waiting";
  if (card?.title || !drawn) byId("card-title").textContent = card?.title ?? "";
  if (card && !card.parts) return;
  drawn = card;
  box.className = card?.kind ?? "";
  byId("card-body").replaceChildren(...(card?.parts ?? []));
}

function versionText({ version, status, grade, observed, source }) {
  const state = (grade ?? status).replaceAll("_", " ");
  const checked = SOURCES[source] ? " (checked)" : "";
  return [`Version ${version}: ${state}${checked}`, observed].filter(Boolean).join(" · ");
}

function editButtons(onEdit) {
  const names = { split: "Split", join: "Join", redraw: "Redraw" };
  const buttons = Object.entries(names).map(([edit, name]) =>
    element("button", { id: edit, onclick: () => onEdit(edit) }, name),
  );
  return element("div", { className: "line choices editing" }, ...buttons);
}

export function buildingCard(building, onChoice, onEdit) {
  const { probability, reason, hazy, post_only, observed, grade, said, attributes } = building;
  const label = live.state.legend.find(({ key }) => key === (grade ?? building.status))?.label;
  const text = [
    probability != null && `The model’s chance of damage: ${chance(probability)}.`,
    probability != null && observed && `Seen on ${observed}.`,
    building.by_person &&
      building.is_models_grade &&
      "A person saw damage; the grade is the model’s.",
    REASONS[reason],
    hazy && "It lies under haze.",
    post_only && "It was judged from the scene after alone: the scene before does not show it.",
  ]
    .filter(Boolean)
    .join(" ");
  const listed = Object.entries(attributes).flatMap(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, value),
  ]);
  const parts = [
    pairOf(building),
    element("p", { id: "card-text" }, text),
    ...building.history.map((each) => element("p", { className: "quiet" }, versionText(each))),
    ...said.map((each) => element("p", { className: "quiet" }, saidText(each))),
    element("dl", { id: "attributes" }, ...listed),
    element("div", { className: "editing" }, choiceButtons(onChoice, false)),
    building.can_be_redrawn && building.is_building ? editButtons(onEdit) : "",
  ];
  const title = building.is_building ? `Building ${building.id}: ${label}` : "Not a building";
  return { kind: "inspecting", title, parts, building };
}
