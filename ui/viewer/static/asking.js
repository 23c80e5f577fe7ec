// Review and audit: an answer belongs to the buildings that were on the card when it was given.

import { CHOICES, choiceButtons, loaded, meanings, pairOf, showCard } from "./card.js";
import { byId, element, inTurn, me, number, patiently, post, request, toast } from "./page.js";
import { sixAtATime } from "./six.js";
import { squareOf } from "./squares.js";
import { live, perform, untilIdle } from "./state.js";

const GRID_SIZE = 6;
const ROUND_SIZE = 10;

export const asking = { queue: null, onChange: () => {} };
let shown = null; // the cells that wait for answers
let six = null; // their grid, if they are shown six at a time
let turn = 0; // whatever was on its way to the card is dropped when this changes
let inGrid = false;
let goal = 0; // the review pauses at this many answers

export function stopAsking() {
  [asking.queue, shown, turn] = [null, null, turn + 1];
  byId("card").hidden = true;
  asking.onChange(null);
}

function wait(queue) {
  [asking.queue, shown, six, turn] = [queue, null, null, turn + 1];
  byId("card").classList.add("waiting");
  delete byId("card").dataset.buildings;
  delete byId("card").dataset.square;
  return turn;
}

export function startAsking(queue) {
  goal = Math.max(live.about.usual_answers, live.state.answers + ROUND_SIZE);
  askNext(queue);
}

async function cellsOf(buildings, mine) {
  const cells = buildings.map((building) => ({ building, pair: pairOf(building) }));
  for (const cell of cells) cell.isBroken = !(await loaded(cell.pair, () => mine === turn));
  return cells;
}

function askNext(queue) {
  const mine = wait(queue);
  inTurn(async () => {
    if (mine !== turn) return;
    if (queue === "review" && live.state.progress && !live.state.mapped) {
      byId("card-title").textContent = "Learning from the answers…";
      await untilIdle();
    }
    if (queue === "review" && live.state.mapped && live.state.answers >= goal) return pauseReview();
    const wanted = { ...me(), count: inGrid ? GRID_SIZE : 1 };
    const cells = await cellsOf(await patiently(() => post(`handouts/${queue}`, wanted)), mine);
    if (mine !== turn) return;
    if (cells.length) return present(queue, cells);
    const squares = queue === "audit" ? await patiently(() => request("squares")) : [];
    // A random one, so that a team seldom looks at the same.
    if (squares.length) return presentSquare(squares[Math.floor(Math.random() * squares.length)]);
    stopAsking();
    toast(`No building is left for you in the ${queue}.`);
  });
}

function pauseReview() {
  const isEnough = live.state.enough_answers;
  const more = element("button", { id: "review-more" }, "Review ten more");
  const audit = element("button", { id: "to-audit" }, "Go on to the audit");
  more.onclick = () => startAsking("review");
  audit.onclick = () => byId("audit").click();
  const advice = isEnough
    ? "That is enough: more answers will gain little."
    : "More answers would still improve the map.";
  const buttons = element("div", { className: "line choices" }, more, audit);
  showCard(`${live.state.headline}.`, "asking finished", element("p", {}, advice), buttons);
  const next = isEnough ? audit : more;
  next.className = "primary";
  next.focus();
  asking.onChange(null);
}

let firstUncertain = null;

export function showProgress() {
  const { answers, audit, counts, enough_answers, mapped } = live.state;
  const [bar, text] = byId("card-progress").children;
  const isAudit = asking.queue === "audit" && audit;
  const [done, total] = isAudit
    ? [audit.answered + audit.squares_seen, audit.size + audit.squares]
    : [answers, Math.max(goal, answers)];
  const parts = [`${number(done)} of ${number(total)}.`];
  if (!isAudit && mapped) {
    firstUncertain ??= counts.uncertain;
    const before = counts.uncertain < firstUncertain ? `, down from ${number(firstUncertain)}` : "";
    parts.push(`To be checked: ${number(counts.uncertain)}${before}.`);
  }
  if (!isAudit && enough_answers) parts.push("That is enough.");
  Object.assign(bar, { max: total || 1, value: done });
  text.textContent = parts.join(" ");
}

function presentOne(name, { building, pair, isBroken }) {
  const buttons = choiceButtons(answer, true);
  for (const button of buttons.children)
    button.disabled = isBroken && button.dataset.answer !== "u";
  const asked = building.is_zone
    ? "this ground looks damaged. Is there a building?"
    : "is the outlined building damaged?";
  const question = isBroken ? "a picture cannot be shown" : asked;
  const title = `${name}${building.look ? ", a second look" : ""}: ${question}`;
  showCard(title, "asking", pair, buttons, meanings());
}

function present(queue, cells) {
  wait(queue);
  shown = cells;
  const name = queue === "audit" ? "Audit" : "Review";
  if (cells.length === 1) presentOne(name, cells[0]);
  else {
    six = sixAtATime(cells, send);
    showCard(`${name}: tap each building that differs from the rest`, "asking grid", ...six.parts);
  }
  byId("layout").textContent = inGrid ? "One at a time" : "Six at a time";
  byId("card").dataset.buildings = cells.map(({ building }) => building.id).join(",");
  showProgress();
  asking.onChange(cells.length === 1 ? cells[0].building : null);
}

async function presentSquare(square) {
  const mine = wait("audit");
  const { pair, footer, button } = squareOf(square, (spots) => {
    if (mine !== turn) return;
    perform(
      `squares/${square}`,
      (signature) => ({ ...signature, spots }),
      () => presentSquare(square),
    );
    askNext("audit");
  });
  const isWhole = await loaded(pair, () => mine === turn);
  if (mine !== turn) return;
  button.disabled = !isWhole;
  const title = "Audit: click each damaged building that has no outline";
  showCard(isWhole ? title : "Audit: a picture cannot be shown", "asking square", pair, footer);
  byId("card").dataset.square = square;
  button.focus();
  asking.onChange(null);
}

function isInView(pair) {
  const [box, card] = [pair, byId("card")].map((each) => each.getBoundingClientRect());
  return box.height > 0 && box.top >= card.top && box.bottom <= Math.min(card.bottom, innerHeight);
}

// `keys` has one choice for each building on the card.
function send(keys) {
  if (!shown) return; // no answer counts for a building that is not on screen yet
  const [queue, cells] = [asking.queue, shown];
  if (!cells.every(({ pair }) => isInView(pair)))
    return toast("Some pictures are not in view, so nothing was sent.", true);
  const replies = cells.map(({ building: { id, look, imagery_version } }, index) => {
    const { status, grade } = CHOICES[keys[index]];
    return { id, look, imagery_version, status, grade };
  });
  // After an undo they are shown again at once, so that the next key is for them.
  perform(
    `answers/${queue}`,
    (signature) => ({ ...signature, replies }),
    () => present(queue, cells),
  );
  askNext(queue);
}

function answer(key) {
  if (shown && (key === "u" || !shown[0].isBroken)) send([key]);
}

// Returns whether the key was one of the card's.
export function takeKey(event) {
  const key = event.key.toLowerCase();
  if (six) return six.takeKey(event);
  if (!asking.queue || !CHOICES[key]) return false;
  answer(key);
  return true;
}

// Shows the buildings of an answer that was taken back.
export async function askAgain({ kind, buildings }) {
  if (!buildings.length) return;
  goal ||= Math.max(live.about.usual_answers, live.state.answers + ROUND_SIZE);
  const mine = wait(kind);
  const cells = await cellsOf(buildings, mine);
  if (mine === turn) present(kind, cells);
}

export function switchLayout() {
  inGrid = !inGrid;
  byId("layout").blur(); // or else Enter would press it again
  if (asking.queue) askNext(asking.queue);
}
