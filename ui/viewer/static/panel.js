// The side panel's figures.

import { byId, element, number, percent } from "./page.js";

function auditText({ damaged, precision, recall, answered, size }) {
  const progress = `${answered} of ${size} checked`;
  if (!damaged) return `Audit: ${progress}; too few for a count yet.`;
  const range = ({ estimate, low, high }, form) => `${form(estimate)} (${form(low)} to ${form(high)})`;
  return [
    `Audited: ${range(damaged, number)} damaged, with 95% confidence; ${progress}.`,
    precision && `Precision ${range(precision, percent)}.`,
    recall && `Recall ${range(recall, percent)}.`,
  ].filter(Boolean).join(" ");
}

function countsAre({ mapped, left_out_recall }) {
  if (!mapped) return "Not mapped yet. Click damaged buildings (20 to 100 work well), then update.";
  const found = left_out_recall === null ? "" : ` It found ${percent(left_out_recall)} of the marks hidden from it.`;
  return `An unchecked model estimate.${found}`;
}

export function showThreshold(threshold) {
  byId("threshold").value = threshold;
  byId("threshold-value").textContent = percent(threshold);
}

export function showState(state, about) {
  for (const [status, count] of Object.entries(state.counts)) {
    byId(`count-${status}`).textContent = number(count);
  }
  byId("counts-are").textContent = countsAre(state);
  Object.assign(byId("audited"), { hidden: !state.audit, textContent: state.audit && auditText(state.audit) });
  const faults = [state.failure, about.missing_imagery].filter(Boolean);
  const warnings = [...faults, ...state.warnings];
  if (byId("warnings").textContent !== warnings.join("")) {
    byId("warnings").replaceChildren(...warnings.map((text) => element("li", text)));
  }
  const { damaged, intact } = state.marks;
  const missing = damaged < about.fewest_marks ? `; ${about.fewest_marks - damaged} more needed` : "";
  byId("mark-count").textContent = `${number(damaged)} marked damaged, ${number(intact)} intact${missing}`;
  byId("update").disabled = Boolean(missing || about.missing_imagery);
  byId("idle").hidden = Boolean(state.progress);
  byId("busy").hidden = !state.progress;
  if (state.progress) {
    const { stage, done, total } = state.progress;
    byId("stage").textContent = stage;
    byId("progress").value = total && done / total;
  }
  byId("find-again-line").hidden = state.has_footprints || !state.mapped;
  byId("area-line").hidden = !state.area;
  byId("saving").textContent = state.saving ? "saving…" : "";
  byId("model-threshold").textContent = `Back to the model’s ${percent(state.model_threshold)}`;
  byId("model-threshold").hidden = !state.mapped || state.threshold === state.model_threshold;
  for (const section of document.querySelectorAll(".needs-map")) section.inert = !state.mapped;
}

export function showLegend({ name, colours, ramp, learner }) {
  byId("run-name").textContent = name;
  document.title = `${name} · damagemap`;
  for (const [status, colour] of Object.entries(colours)) {
    byId("viewer").style.setProperty(`--${status}`, colour);
  }
  byId("ramp").style.background = `linear-gradient(to right, ${ramp.join(",")})`;
  byId("learner").value = learner;
}
