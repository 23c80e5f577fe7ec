// The side panel: the count, the guided path, and the legend.

import { byId, element, number, percent } from "./page.js";

const USUAL_MARKS = 20;

function setText(id, text) {
  Object.assign(byId(id), { textContent: text || "", hidden: !text });
}

function auditText({ damaged, precision, recall, answered, size }) {
  const range = ({ estimate, low, high }) =>
    `${percent(estimate)} (${percent(low)} to ${percent(high)})`;
  return [
    `Audit: ${answered} of ${size} checked${damaged ? "." : "; too few for a count yet."}`,
    precision && `Of the flagged, ${range(precision)} are damaged.`,
    recall && `Of the damaged, ${range(recall)} are flagged.`,
  ]
    .filter(Boolean)
    .join(" ");
}

// Near either end, whole percents would look alike.
const finePercent = (share) => `${(100 * share).toFixed(share > 0.9 || share < 0.1 ? 1 : 0)}%`;

export function showThreshold(threshold) {
  byId("threshold").value = threshold;
  byId("threshold-value").textContent = finePercent(threshold);
}

function presentStep({ mapped, ranked, answers, enough_answers, audit }, about) {
  if (audit) return audit.answered < audit.size || audit.to_ask_again ? "audit" : "publish";
  if (!mapped) return ranked ? "review" : "mark";
  return answers < about.usual_answers && !enough_answers ? "review" : "audit";
}

function showPath(state, about) {
  const steps = [...document.querySelectorAll("[data-step]")];
  const present = steps.findIndex((step) => step.dataset.step === presentStep(state, about));
  for (const [index, step] of steps.entries()) {
    step.ariaCurrent = index === present ? "step" : null;
    const isSkipped = step.dataset.step === "review" && state.answers < about.usual_answers;
    step.classList.toggle("done", index < present && !isSkipped);
  }
  const { damaged, intact } = state.marks;
  const missing = Math.max(0, about.fewest_marks - damaged);
  const canRank = !state.mapped && !state.ranked && state.has_footprints && about.scenes.before;
  setText(
    "mark-count",
    `${number(damaged)} marked damaged, ${number(intact)} intact${missing && !state.mapped ? `; ${missing} more needed` : ""}`,
  );
  setText(
    "answer-count",
    `${number(state.answers)} answered${state.enough_answers ? "; more will gain little" : ""}`,
  );
  setText("audited", state.audit && auditText(state.audit));
  const reason = state.area_is_new
    ? "the area has changed"
    : state.unlearned && `${number(state.unlearned)} new to learn from`;
  setText("due", state.mapped && !state.progress && reason && `An update is due: ${reason}.`);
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
  for (const id of ["audit", "open-version", "choose-areas", "threshold"])
    byId(id).disabled = !state.mapped;
  byId("threshold").closest("label").hidden = !state.mapped;
  byId("audit-again").hidden = !state.audit || state.map_version < 2;
  byId("busy").hidden = !state.progress;
  if (state.progress) {
    const { stage, done, total } = state.progress;
    byId("stage").textContent = stage;
    byId("progress").value = total && done / total;
  }
}

function legendLine({ key, label, buildings, audited }) {
  const swatch = element("i", { className: key });
  swatch.style.setProperty("--colour", `var(--${key})`);
  return element(
    "li",
    { title: audited && `By the audit: ${audited}` },
    swatch,
    label,
    element("b", { id: `count-${key}` }, number(buildings)),
  );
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
  const changes = Object.entries(state.changes).map(([what, count]) => `${number(count)} ${what}`);
  setText(
    "changes",
    state.map_version > 1 &&
      `Since version ${state.map_version - 1}: ${changes.join(", ") || "no change"}.`,
  );
  byId("legend").replaceChildren(...state.legend.map(legendLine));
  const warnings = [state.failure, about.missing_imagery, ...state.warnings].filter(Boolean);
  if (byId("warnings").textContent !== warnings.join("")) {
    byId("warnings").replaceChildren(...warnings.map((text) => element("li", {}, text)));
  }
  showPath(state, about);
  byId("open-history").textContent =
    `Earlier answers${state.disputed ? ` (${state.disputed} disputed)` : ""}…`;
  byId("find-again-line").hidden = state.has_footprints || !state.mapped;
  byId("area-line").hidden = !state.area;
  byId("saving").textContent = state.saving ? "saving…" : "";
  byId("opacity-name").textContent = state.ranked ? "Change" : "Probability";
  byId("ramp-name").textContent = state.ranked ? "of the most change" : "chance of damage";
  const isModels =
    !state.mapped || state.threshold === state.model_threshold || state.estimate.basis === "audit";
  setText(
    "model-threshold",
    !isModels && `Back to the model’s ${finePercent(state.model_threshold)}`,
  );
}

export function showAbout({ colours, ramp, learner, not_ruled_out, zip_bytes }) {
  for (const [key, colour] of Object.entries(colours))
    byId("viewer").style.setProperty(`--${key}`, colour);
  byId("ramp").style.background = `linear-gradient(to right, ${ramp.join(",")})`;
  byId("learner").value = learner;
  byId("not-ruled-out").textContent = not_ruled_out;
  if (zip_bytes)
    byId("zip-option").textContent += `, about ${number(Math.ceil(zip_bytes / 1e6))} MB`;
}
