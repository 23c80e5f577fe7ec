// The card with one building's before and after pictures.

import { base, byId, element, percent } from "./page.js";

const STATUSES = { damaged: "Damaged", not_damaged: "Not damaged", not_assessed: "Not assessed" };
const REASONS = {
  cloud: "It lies under cloud.",
  no_imagery: "The imagery does not cover it.",
  outside_area: "It lies outside the mapped area.",
};

const chance = (p) => (p > 0.99 ? "over 99%" : p < 0.01 ? "under 1%" : percent(p));

function verdict({ by_person, probability, reason, hazy }) {
  return [
    by_person && "Judged by a person.",
    probability != null && `The model’s chance of damage: ${chance(probability)}.`,
    REASONS[reason],
    hazy && "It lies under haze.",
  ].filter(Boolean).join(" ");
}

// With a `question`, the card asks for an answer.
export async function showCard(building, scenes, question) {
  const loading = [];
  for (const date of ["before", "after"]) {
    byId(`figure-${date}`).hidden = !scenes[date];
    if (!scenes[date]) continue;
    const picture = byId(`picture-${date}`);
    const key = `${scenes[date].key},${building.lon},${building.lat}`;
    picture.src = `${base}/pictures/${date}/${building.id}?${key}`;
    loading.push(picture.decode());
  }
  await Promise.allSettled(loading);
  byId("card-title").textContent = question ?? `Building ${building.id}: ${STATUSES[building.status]}`;
  byId("card-text").textContent = verdict(building);
  const attributes = Object.entries(question ? {} : building.attributes);
  byId("attributes").replaceChildren(
    ...attributes.flatMap(([name, value]) => [element("dt", name), element("dd", value)]),
  );
  byId("answers").hidden = !question;
  Object.assign(byId("card"), { hidden: false, className: question ? "asking" : "" });
}
