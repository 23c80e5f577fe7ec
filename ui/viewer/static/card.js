// The card with buildings' before and after pictures.

import { base, byId, element, pause, percent, RETRY_MS } from "./page.js";
import { live } from "./state.js";

export const CHOICES = {
  x: { label: "Destroyed", word: "destroyed", status: "damaged", grade: "destroyed" },
  d: { label: "Damaged", word: "damaged", status: "damaged", grade: "damaged" },
  minor: { label: "Minor", word: "minor", status: "intact", grade: "possibly_damaged" },
  i: { label: "Intact", word: "intact", status: "intact", grade: "no_visible_damage" },
  u: { label: "Can’t tell", word: "unsure", status: "unsure", grade: null },
};
const REASONS = {
  cloud: "It lies under cloud.",
  no_imagery: "The imagery does not cover it.",
  outside_area: "It lies outside the mapped area.",
};
const SOURCES = { mark: "Marked", review: "Review", audit: "Audit", field: "Field visit" };

const chance = (p) => (p > 0.99 ? "over 99%" : p < 0.01 ? "under 1%" : percent(p));

export function saidText({ status, grade, source, by, at, file, observed }) {
  const choices = Object.values(CHOICES).filter((choice) => choice.status === status);
  const { label } = choices.find((choice) => choice.grade === grade) ?? choices.at(-1);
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
  return element("div", { className: "pair" }, ...figures);
}

// Nobody is asked about a picture that did not arrive.
export async function loaded(pair, isWanted) {
  for (const image of pair.querySelectorAll("img")) {
    while (
      isWanted() &&
      !(await image.decode().then(
        () => true,
        () => false,
      ))
    ) {
      await pause(RETRY_MS);
      image.src += "&again";
    }
  }
}

export function choiceButtons(onChoice, withKeys) {
  const buttons = Object.entries(CHOICES).map(([key, { label, word }]) => {
    const hint = withKeys && key.length === 1 ? [" ", element("kbd", {}, key.toUpperCase())] : [];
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

export function showCard(title, kind, ...content) {
  byId("card-title").textContent = title;
  byId("card-body").replaceChildren(...content);
  byId("layout").hidden = kind === "inspecting";
  Object.assign(byId("card"), { hidden: false, className: kind });
}

export function showBuilding(building, onChoice) {
  const { probability, reason, hazy, post_only, observed, grade, said, attributes } = building;
  const label = live.state.legend.find(({ key }) => key === (grade ?? "not_assessed"))?.label;
  const text = [
    probability != null && `The model’s chance of damage: ${chance(probability)}.`,
    probability != null && observed && `Seen on ${observed}.`,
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
  showCard(
    `Building ${building.id}: ${label}`,
    "inspecting",
    pairOf(building),
    element("p", { id: "card-text" }, text),
    ...said.map((each) => element("p", { className: "quiet" }, saidText(each))),
    element("dl", { id: "attributes" }, ...listed),
    choiceButtons(onChoice, false),
  );
}
