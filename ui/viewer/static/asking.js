// Review and audit: an answer belongs to the buildings that were on the card when it was given.

import { contactSheet, sheetSize } from "./alike.js";
import { CHOICES, choiceButtons, loaded, meanings, pairOf } from "./card.js";
import { chooseGoal, costText, goalName, goals, isReached, openGoals } from "./goals.js";
import { enter, mode } from "./mode.js";
import { byId, element, inTurn, me, number, patiently, post, report, toast } from "./page.js";
import { auditText } from "./panel.js";
import { squareOf } from "./squares.js";
import { live, perform, untilIdle } from "./state.js";

const UNSEEN =
  "A building that plainly differs went unnoticed, so those answers were set aside. Look at each.";
const warnedOf = new Set();
let isAlike = false;
let start = null; // the run's state when this person began, and whether their goal was open then

// Whatever is on its way to this card is dropped, once the page shows another.
const wait = (queue, title) => enter({ card: { kind: "waiting", queue, title } });

function button(label, onclick, more = {}) {
  return element("button", { onclick, ...more }, label);
}

function pauseFor(queue, title, texts, buttons) {
  const choices = element("div", { className: "line choices" }, ...buttons);
  enter({ card: { kind: "asking finished", queue, title, parts: [...texts, choices] } });
  buttons[0].focus();
}

// A severe warning comes before any question, because the answers may be wasted.
function hasWarned(queue) {
  const isNew = ({ severity, code }) =>
    severity === "critical" && code !== "synthetic" && !warnedOf.has(code);
  const severe = live.state.notices.filter(isNew);
  if (!severe.length) return false;
  const goOn = () => {
    for (const { code } of severe) warnedOf.add(code);
    askNext(queue);
  };
  const buttons = [button("Go on to the questions", goOn, { id: "go-on" })];
  if (severe.some(({ code }) => code === "scenes_swapped") && live.state.can_swap)
    buttons.unshift(swapButton());
  const texts = severe.map(({ text }) => element("p", { className: "notice critical" }, text));
  pauseFor(queue, "Before you answer", texts, buttons);
  return true;
}

export function swapButton() {
  const swap = () => post("swap-dates").then(() => location.reload(), report);
  return button("Swap the dates", swap, { className: "primary swap" });
}

export function startAsking(queue) {
  start = { ...live.state, isOpen: !isReached() };
  askNext(queue);
}

async function cellsOf(buildings, card) {
  const cells = buildings.map((building) => ({ building, pair: pairOf(building) }));
  for (const cell of cells) cell.isBroken = !(await loaded(cell.pair, () => mode.card === card));
  return cells;
}

function askNext(queue) {
  let card = wait(queue);
  inTurn(async () => {
    if (mode.card === card && queue === "review" && live.state.progress && !live.state.mapped) {
      card = wait(queue, "Learning from the answers…");
      await untilIdle();
    }
    if (mode.card !== card) return;
    if (hasWarned(queue)) return;
    const needsSquares = live.state.ground.squares && !live.state.ground.missed;
    if (queue === "review" && start.isOpen && isReached() && !isAlike && !needsSquares)
      return showReached();
    const count = isAlike ? sheetSize() : 1;
    const wish = { ...me(), count, goal: goals.chosen, alike: isAlike, squares: !isAlike };
    const questions = await patiently(() => post(`handouts/${queue}`, wish));
    if (questions[0]?.square !== undefined)
      return mode.card === card && presentSquare(queue, questions[0].square);
    const cells = await cellsOf(questions, card);
    if (mode.card !== card) return;
    if (cells.length) return present(queue, cells);
    if (queue === "review" && isReached()) return showReached();
    enter();
    toast(`No building is left for you in the ${queue}.`);
  });
}

function showReached() {
  const toward = (goal) => () => {
    chooseGoal(goal);
    startAsking("review");
  };
  const buttons = openGoals().map((goal) =>
    button(goalName(goal), toward(goal), { id: `to-${goal}` }),
  );
  buttons.push(button("Go on answering", toward(goals.chosen), { id: "review-more" }));
  const text = element("p", {}, `${live.state.headline}.`);
  pauseFor("review", `Reached: ${live.about.goals[goals.chosen]}`, [text], buttons);
}

// Answers may leave more to be checked, and a person should hear why.
function toCheckText({ counts }) {
  const grown = (key) => counts[key] - start.counts[key];
  const text = `To be checked: ${number(counts.uncertain)}`;
  if (grown("uncertain") < 0) return `${text}, down from ${number(start.counts.uncertain)}.`;
  if (!grown("uncertain") || !start.mapped) return `${text}.`;
  const cause = grown("not_damaged") <= grown("damaged") ? "more" : "less";
  const why = live.about.more_to_check[`${cause}_damage_found`];
  return `${text}. ${why.replace("{count:,}", number(grown("uncertain")))}`;
}

export function showProgress() {
  const { answers, audit, mapped } = live.state;
  const [bar, text] = byId("card-progress").children;
  start ??= { ...live.state, isOpen: !isReached() };
  if (mode.card?.queue === "audit" && audit) {
    Object.assign(bar, { max: audit.size || 1, value: audit.answered });
    text.textContent = `${auditText(audit)}.`;
  } else {
    const left = isReached() ? 0 : (goals.plan[goals.chosen]?.looks ?? 100);
    Object.assign(bar, { max: answers + left || 1, value: answers });
    const toward = mapped ? `${goalName()}: ${costText().toLowerCase()}.` : "";
    const open = mapped ? toCheckText(live.state) : "";
    text.textContent = `${number(answers)} answered. ${toward} ${open}`;
  }
  byId("layout").textContent = isAlike ? "One at a time" : "Many at a time";
}

function oneAtATime({ building, pair, isBroken }, send) {
  const answer = (key) => (key === "u" || !isBroken) && send([CHOICES[key]]);
  const buttons = choiceButtons(answer, true);
  for (const each of buttons.children) each.disabled = isBroken && each.dataset.answer !== "u";
  const asked = "is the outlined building damaged?";
  return {
    kind: "asking",
    question: `${building.look ? ", a second look" : ""}: ${isBroken ? "a picture cannot be shown" : asked}`,
    parts: [pair, buttons, meanings()],
    building,
    takeKey: (key) => CHOICES[key] && answer(key),
  };
}

function present(queue, cells) {
  const send = (said) => mode.card === card && sendAnswers(queue, cells, said);
  const card = cells.length === 1 ? oneAtATime(cells[0], send) : contactSheet(cells, send);
  const title = `${queue === "audit" ? "Audit" : "Review"}${card.question}`;
  const buildings = cells.map(({ building }) => building.id).join(",");
  enter({ card: Object.assign(card, { queue, title, buildings }) });
}

async function presentSquare(queue, square, spotsBefore) {
  let card = wait(queue);
  const { pair, footer, sender } = squareOf(square, spotsBefore, (spots) => {
    if (mode.card !== card) return;
    perform(
      `squares/${square}`,
      (signature) => ({ ...signature, spots }),
      () => presentSquare(queue, square, spots),
    );
    askNext(queue);
  });
  const isWhole = await loaded(pair, () => mode.card === card);
  if (mode.card !== card) return;
  sender.disabled = !isWhole;
  const title = isWhole ? "Click each damaged building on this ground" : "A picture is missing";
  card = enter({ card: { kind: "asking square", queue, title, parts: [pair, footer], square } });
  sender.focus();
}

function isInView(pair) {
  const [box, card] = [pair, byId("card")].map((each) => each.getBoundingClientRect());
  return box.height > 0 && box.top >= card.top && box.bottom <= Math.min(card.bottom, innerHeight);
}

// `said` has a status and a grade for each building on the card.
function sendAnswers(queue, cells, said) {
  if (!cells.every(({ pair }) => isInView(pair)))
    return toast("Some pictures are not in view, so nothing was sent.", true);
  const replies = cells.map(({ building }, index) => {
    const { id, look, imagery_version, map_key, chance, expected } = building;
    const { status, grade } = said[index];
    return { id, look, imagery_version, map_key, chance, expected, status, grade };
  });
  // After an undo they are shown again at once, so that the next key is for them.
  perform(
    `answers/${queue}`,
    (signature) => ({ ...signature, replies }),
    () => present(queue, cells),
  ).then((isUsed) => isUsed === false && toast(UNSEEN, true));
  askNext(queue);
}

// Shows the buildings of an answer that was taken back.
export async function askAgain({ kind, buildings }) {
  if (!buildings.length) return;
  const card = wait(kind);
  const cells = await cellsOf(buildings, card);
  if (mode.card === card) present(kind, cells);
}

export function switchLayout() {
  isAlike = !isAlike;
  byId("layout").blur(); // or else Enter would press it again
  if (mode.card?.queue) askNext(mode.card.queue);
}
