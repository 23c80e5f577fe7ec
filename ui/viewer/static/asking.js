// Review and audit: an answer belongs to the buildings that were on the card when it was given.

import { CHOICES, choiceButtons, choiceOf, loaded, meanings, pairOf } from "./card.js";
import { enter, mode } from "./mode.js";
import { byId, element, inTurn, me, number, patiently, post, request, toast } from "./page.js";
import { auditText } from "./panel.js";
import { sixAtATime } from "./six.js";
import { squareOf } from "./squares.js";
import { live, perform, untilIdle } from "./state.js";

const GRID_SIZE = 6;
const ROUND_SIZE = 10;

let inGrid = false;
let goal = 0; // the review pauses at this many answers

const nextGoal = () => Math.max(live.about.usual_answers, live.state.answers + ROUND_SIZE);

// Whatever is on its way to this card is dropped, once the page shows another.
const wait = (queue, title) => enter({ card: { kind: "waiting", queue, title } });

export function startAsking(queue) {
  goal = nextGoal();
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
    if (queue === "review" && live.state.mapped && live.state.answers >= goal) return pauseReview();
    const wanted = { ...me(), count: inGrid ? GRID_SIZE : 1 };
    const cells = await cellsOf(await patiently(() => post(`handouts/${queue}`, wanted)), card);
    const isAuditsEnd = !cells.length && queue === "audit";
    const squares = isAuditsEnd ? await patiently(() => request("squares")) : [];
    if (mode.card !== card) return;
    if (cells.length) return present(queue, cells);
    // A random one, so that a team seldom looks at the same.
    if (squares.length) return presentSquare(squares[Math.floor(Math.random() * squares.length)]);
    enter();
    toast(`No building is left for you in the ${queue}.`);
  });
}

function pauseReview() {
  const more = element("button", { id: "review-more" }, "Review ten more");
  const audit = element("button", { id: "to-audit" }, "Go on to the audit");
  more.onclick = () => startAsking("review");
  audit.onclick = () => byId("audit").click();
  const advice = element("p");
  const parts = [advice, element("div", { className: "line choices" }, more, audit)];
  // The map goes on learning from the last answers.
  function follow({ headline, enough_answers: isEnough }) {
    byId("card-title").textContent = `${headline}.`;
    advice.textContent = isEnough
      ? "That is enough: more answers will gain little."
      : "More answers would still improve the map.";
    audit.classList.toggle("primary", isEnough);
    more.classList.toggle("primary", !isEnough);
  }
  enter({ card: { kind: "asking finished", queue: "review", parts, follow } });
  (live.state.enough_answers ? audit : more).focus();
}

let firstUncertain = null;

export function showProgress() {
  const { answers, audit, counts, enough_answers, mapped } = live.state;
  const [bar, text] = byId("card-progress").children;
  const isAudit = mode.card?.queue === "audit" && audit;
  const [done, total] = isAudit
    ? [audit.answered + audit.squares_seen, audit.size + audit.squares]
    : [answers, Math.max(goal, answers)];
  const parts = [isAudit ? `${auditText(audit)}.` : `${number(done)} of ${number(total)}.`];
  if (!isAudit && mapped) {
    firstUncertain ??= counts.uncertain;
    const before = counts.uncertain < firstUncertain ? `, down from ${number(firstUncertain)}` : "";
    parts.push(`To be checked: ${number(counts.uncertain)}${before}.`);
  }
  if (!isAudit && enough_answers) parts.push("That is enough.");
  Object.assign(bar, { max: total || 1, value: done });
  text.textContent = parts.join(" ");
  byId("layout").textContent = inGrid ? "One at a time" : "Six at a time";
  mode.card?.follow?.(live.state);
}

function oneAtATime({ building, pair, isBroken }, send) {
  const answer = (key) => (key === "u" || !isBroken) && send([key]);
  const buttons = choiceButtons(answer, true);
  for (const button of buttons.children)
    button.disabled = isBroken && button.dataset.answer !== "u";
  const asked = building.is_zone
    ? "this ground looks damaged. Is there a building?"
    : "is the outlined building damaged?";
  return {
    kind: "asking",
    question: `${building.look ? ", a second look" : ""}: ${isBroken ? "a picture cannot be shown" : asked}`,
    parts: [pair, buttons, meanings()],
    building,
    takeKey: (key) => CHOICES[key] && answer(key),
  };
}

// `keys` are the choices that were sent for these cells before, if that was taken back.
function present(queue, cells, keys) {
  const send = (chosen) => mode.card === card && sendAnswers(queue, cells, chosen);
  const card = cells.length === 1 ? oneAtATime(cells[0], send) : sixAtATime(cells, send, keys);
  const title = `${queue === "audit" ? "Audit" : "Review"}${card.question}`;
  const buildings = cells.map(({ building }) => building.id).join(",");
  enter({ card: Object.assign(card, { queue, title, buildings }) });
}

async function presentSquare(square, spotsBefore) {
  let card = wait("audit");
  const { pair, footer, button } = squareOf(square, spotsBefore, (spots) => {
    if (mode.card !== card) return;
    perform(
      `squares/${square}`,
      (signature) => ({ ...signature, spots }),
      () => presentSquare(square, spots),
    );
    askNext("audit");
  });
  const isWhole = await loaded(pair, () => mode.card === card);
  if (mode.card !== card) return;
  button.disabled = !isWhole;
  const title = `Audit: ${isWhole ? "click each damaged building that has no outline" : "a picture cannot be shown"}`;
  const parts = [pair, footer];
  card = enter({ card: { kind: "asking square", queue: "audit", title, parts, square } });
  button.focus();
}

function isInView(pair) {
  const [box, card] = [pair, byId("card")].map((each) => each.getBoundingClientRect());
  return box.height > 0 && box.top >= card.top && box.bottom <= Math.min(card.bottom, innerHeight);
}

// `keys` has one choice for each building on the card.
function sendAnswers(queue, cells, keys) {
  if (!cells.every(({ pair }) => isInView(pair)))
    return toast("Some pictures are not in view, so nothing was sent.", true);
  const replies = cells.map(({ building: { id, look, imagery_version, map_key } }, index) => {
    const { status, grade } = CHOICES[keys[index]];
    return { id, look, imagery_version, map_key, status, grade };
  });
  // After an undo they are shown again at once, so that the next key is for them.
  perform(
    `answers/${queue}`,
    (signature) => ({ ...signature, replies }),
    () => present(queue, cells, keys),
  );
  askNext(queue);
}

// Shows the buildings of an answer that was taken back.
export async function askAgain({ kind, buildings }) {
  if (!buildings.length) return;
  goal ||= nextGoal();
  const card = wait(kind);
  const cells = await cellsOf(buildings, card);
  if (mode.card === card) present(kind, cells, buildings.map(choiceOf));
}

export function switchLayout() {
  inGrid = !inGrid;
  byId("layout").blur(); // or else Enter would press it again
  if (mode.card?.queue) askNext(mode.card.queue);
}
