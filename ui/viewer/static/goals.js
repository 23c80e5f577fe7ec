// The goals of a review: what each still costs, and how far the chosen one has come.

import { byId, element, number, report, request } from "./page.js";
import { live } from "./state.js";

const NAMES = {
  count: "Count the damage to within 10%",
  find: "Find nine in ten damaged buildings",
  settle: "Leave nothing to be checked",
};

export const goals = { chosen: sessionStorage.goal ?? "count", plan: {}, changed: () => {} };
let planned = null; // the version of the map that the plan is for
let isFetching = false;

export const isReached = (goal = goals.chosen) => live.state.reached.includes(goal);
export const goalName = (goal = goals.chosen) => NAMES[goal];

export function costText(goal = goals.chosen) {
  if (isReached(goal)) return "Reached";
  const { looks, low, high, minutes } = goals.plan[goal] ?? {};
  if (!looks) return "…";
  return `About ${number(looks)} more looks (${number(low)} to ${number(high)}), ${number(minutes)} min`;
}

export function chooseGoal(goal) {
  sessionStorage.goal = goals.chosen = goal;
  showGoals();
}

// The forecast follows the answers at its own pace, so that no answer waits for it.
async function fetchPlan() {
  if (isFetching || planned === live.state.version || !live.state.mapped) return;
  [isFetching, planned] = [true, live.state.version];
  goals.plan = (await request("plan").catch(() => goals.plan)) ?? {};
  isFetching = false;
  showGoals();
  goals.changed();
}

export function showGoals() {
  const list = byId("goals");
  if (!list.children.length) {
    for (const [goal, name] of Object.entries(NAMES)) {
      const choice = element("input", { type: "radio", name: "goal", value: goal });
      choice.onchange = () => chooseGoal(goal);
      const cost = element("span", { className: "quiet", id: `cost-${goal}` });
      list.append(element("label", {}, choice, name, cost));
    }
  }
  list.hidden = !live.state.mapped || live.state.preview;
  for (const choice of list.querySelectorAll("input")) {
    choice.checked = choice.value === goals.chosen;
    byId(`cost-${choice.value}`).textContent = costText(choice.value);
  }
  fetchPlan().catch(report);
}

export const openGoals = () => Object.keys(NAMES).filter((goal) => !isReached(goal));
