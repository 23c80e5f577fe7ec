// The side panel: the count, the guided path, and the legend.

import { swapButton } from "./asking.js";
import { goals } from "./goals.js";
import { byId, element, latestRun, number, percent } from "./page.js";

const USUAL_MARKS = 20;
const MEANS = {
  uncertain: "The model cannot tell. Darker is likelier.",
  zones: "Ground to be checked; no count of buildings.",
};

function setText(id, text) {
  Object.assign(byId(id), { textContent: text || "", hidden: !text });
}

function auditScores({ precision, recall }) {
  const range = ({ estimate, low, high }) =>
    `${percent(estimate)} (${percent(low)} to ${percent(high)})`;
  return [
    precision && `At the best single cut, ${range(precision)} of the flagged are damaged.`,
    recall && `Of the damaged, ${range(recall)} are flagged.`,
  ]
    .filter(Boolean)
    .join(" ");
}

export function auditText({ answered, size, squares_seen, squares }) {
  const ofGround = squares ? `, and ${squares_seen} of ${squares} squares` : "";
  return `${answered} of ${size} checked${ofGround}`;
}

// Near either end, whole percents would look alike.
const finePercent = (share) => `${(100 * share).toFixed(share > 0.9 || share < 0.1 ? 1 : 0)}%`;

export function showThreshold(threshold) {
  byId("threshold").value = threshold;
  byId("threshold-value").textContent = finePercent(threshold);
}

function presentStep({ mapped, ranked, reached, audit }) {
  if (!mapped) return ranked ? "review" : "mark";
  if (audit && audit.answered < audit.size) return "audit";
  return reached.includes(goals.chosen) ? "publish" : "review";
}

function showPath(state, about) {
  const steps = [...document.querySelectorAll("[data-step]")];
  const present = steps.findIndex((step) => step.dataset.step === presentStep(state));
  const isDone = {
    mark: state.mapped,
    review: state.reached.includes(goals.chosen),
    audit: state.audit && state.audit.answered >= state.audit.size,
  };
  for (const [index, step] of steps.entries()) {
    step.ariaCurrent = index === present ? "step" : null;
    step.classList.toggle("done", Boolean(isDone[step.dataset.step]));
  }
  const { damaged, intact, unused } = state.marks;
  const missing = Math.max(0, about.fewest_marks - damaged);
  const canRank = !state.mapped && !state.ranked && state.has_footprints && about.scenes.before;
  const marks = [
    `${number(damaged)} damaged, ${number(intact)} intact`,
    unused && `${number(unused)} off the scene or on no footprint`,
    present === 0 && missing && `${missing} more needed`,
  ];
  setText("mark-count", marks.filter(Boolean).join("; "));
  setText("answer-count", `${number(state.answers)} answered`);
  setText("audited", state.audit && auditText(state.audit));
  setText("audit-scores", state.audit && auditScores(state.audit));
  const why = [
    state.area_is_new && "the area has changed",
    state.unlearned && `the map is behind your marks by ${number(state.unlearned)}`,
  ].find(Boolean);
  setText("due", state.mapped && !state.progress && why && `Press Update map, because ${why}.`);
  const isReady =
    damaged >= USUAL_MARKS
      ? "That is enough: press Update map."
      : `Click about ${USUAL_MARKS} damaged buildings, in several places.`;
  setText(
    "hint",
    present === 0 &&
      !state.progress &&
      `${isReady}${canRank && missing ? " Or press Start from change." : ""}`,
  );
  byId("change").hidden = !canRank || !missing;
  byId("change").disabled = Boolean(state.progress);
  byId("update").disabled = Boolean(
    (missing && !state.mapped) || about.missing_imagery || state.progress,
  );
  byId("review").disabled = !state.mapped && !state.ranked;
  for (const id of ["audit", "open-versions", "open-places", "threshold"])
    byId(id).disabled = !state.mapped || state.preview;
  for (const id of ["threshold", "decide-all"]) byId(id).closest("label").hidden = !state.mapped;
  byId("open-resample").hidden = !state.audit || state.map_version < 2;
  byId("busy").hidden = !state.progress;
  if (state.progress) {
    const { stage, done, total } = state.progress;
    byId("stage").textContent = stage;
    byId("progress").value = total && done / total;
  }
}

function legendLine({ key, label, buildings }) {
  const swatch = element("i", { className: key });
  swatch.style.setProperty("--colour", `var(--${key})`);
  const name = element(
    "span",
    {},
    label,
    element("small", { className: "quiet" }, MEANS[key] ?? ""),
  );
  return element("li", {}, swatch, name, element("b", { id: `count-${key}` }, number(buildings)));
}

// All that is critical stands in the panel, or else the first warning. The rest folds away.
function showNotices(state, about) {
  const faults = [...state.failures, about.missing_imagery].filter(Boolean);
  const all = [...faults.map((text) => ({ severity: "critical", text })), ...state.notices];
  const [critical, warnings, notes] = ["critical", "warning", "note"].map((wanted) =>
    all.filter(({ severity }) => severity === wanted),
  );
  const shown = critical.length ? critical : warnings.slice(0, 1);
  const box = ({ severity, text }) => element("p", { className: `notice ${severity}` }, text);
  const canSwap = state.can_swap && critical.some(({ code }) => code === "scenes_swapped");
  const said = JSON.stringify([shown, canSwap]);
  if (byId("warnings").dataset.said !== said)
    byId("warnings").replaceChildren(...shown.map(box), ...(canSwap ? [swapButton()] : []));
  byId("warnings").dataset.said = said;
  byId("warnings").className = critical.length ? "severe" : "";
  byId("notices").replaceChildren(...[...critical, ...warnings, ...notes].map(box));
  const moreWarnings = critical.length + warnings.length - shown.length;
  const folded = [
    moreWarnings && `More warnings: ${moreWarnings}`,
    notes.length && `Notes: ${notes.length}`,
  ];
  setText("open-notices", folded.filter(Boolean).join(" · "));
}

export function showState(state, about) {
  byId("run-name").textContent = state.name;
  document.title = `${state.name} · damagemap`;
  setText("headline", state.mapped ? state.headline : "No count yet");
  setText(
    "counts-are",
    state.mapped
      ? state.grounds
      : state.ranked && "Buildings are ranked by change. Review them, and the map follows.",
  );
  setText("people", state.people);
  byId("earlier-version").firstChild.textContent = `This is version ${state.map_version}.`;
  byId("changes-line").hidden = state.map_version < 2;
  byId("places-line").hidden = !state.has_places;
  const zones = { key: "zones", label: "Zones that look damaged", buildings: state.zones };
  const entries = state.zones ? [...state.legend, zones] : state.legend;
  byId("legend").replaceChildren(...entries.map(legendLine));
  showNotices(state, about);
  showPath(state, about);
  byId("open-history").textContent =
    `Answers${state.disputed ? ` (${state.disputed} disputed)` : ""}`;
  byId("find-again-line").hidden = !state.mapped;
  setText(
    "find-again-text",
    state.finds_buildings
      ? "Find the buildings again at the next update"
      : "Find buildings that the footprints lack, at the next update",
  );
  byId("area-line").hidden = !state.area;
  byId("saving").textContent = state.saving ? "saving…" : "";
  byId("opacity-name").textContent = state.ranked ? "Change" : "Probability";
  byId("ramp-name").textContent = state.ranked ? "of the most change" : "chance of damage";
  const isModels = !state.mapped || state.threshold === state.model_threshold;
  setText(
    "model-threshold",
    !isModels && `Back to the model’s ${finePercent(state.model_threshold)}`,
  );
  byId("decide-all").checked = state.decides_all;
  const grade = ([name, count]) => element("li", {}, name, element("b", {}, count));
  byId("by-grade").replaceChildren(...state.by_grade.map(grade));
}

export function showAbout({
  colours,
  ramp,
  shades,
  learner,
  not_ruled_out,
  zip_bytes,
  is_earlier_version,
}) {
  byId("viewer").classList.toggle("read-only", is_earlier_version);
  byId("earlier-version").hidden = !is_earlier_version;
  byId("to-latest").href = `/?run=${latestRun}`;
  for (const [key, colour] of Object.entries(colours))
    byId("viewer").style.setProperty(`--${key}`, colour);
  byId("ramp").style.background = `linear-gradient(to right, ${ramp.join(",")})`;
  byId("viewer").style.setProperty("--shades", `linear-gradient(to right, ${shades.join(",")})`);
  byId("learner").value = learner;
  byId("not-ruled-out").textContent = not_ruled_out;
  const zip = document.querySelector("[data-kind=zip]");
  if (zip_bytes) zip.textContent += `, about ${number(Math.ceil(zip_bytes / 1e6))} MB`;
}
