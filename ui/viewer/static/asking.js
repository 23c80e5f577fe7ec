// Review and audit: an answer belongs to the buildings that were on the card when it was given.

import { CHOICES, choiceButtons, loaded, meanings, pairOf, showCard } from "./card.js";
import { byId, element, inTurn, me, patiently, post, toast } from "./page.js";
import { live, perform, untilIdle } from "./state.js";

const GRID_SIZE = 6;

export const asking = { queue: null, onChange: () => {} };
let shown = null; // the cells that wait for answers
let turn = 0; // whatever was on its way to the card is dropped when this changes
let inGrid = false;

export function stopAsking() {
  [asking.queue, shown, turn] = [null, null, turn + 1];
  byId("card").hidden = true;
  asking.onChange(null);
}

function wait(queue) {
  [asking.queue, shown, turn] = [queue, null, turn + 1];
  byId("card").classList.add("waiting");
  delete byId("card").dataset.buildings;
  return turn;
}

export function askNext(queue) {
  const mine = wait(queue);
  inTurn(async () => {
    if (mine !== turn) return;
    if (queue === "review" && live.state.progress && !live.state.mapped) {
      byId("card-title").textContent = "Learning from the answers…";
      await untilIdle();
    }
    const wanted = { ...me(), count: inGrid ? GRID_SIZE : 1 };
    const buildings = await patiently(() => post(`handouts/${queue}`, wanted));
    const cells = buildings.map((building) => ({ building, pair: pairOf(building) }));
    await Promise.all(cells.map(({ pair }) => loaded(pair, () => mine === turn)));
    if (mine !== turn) return;
    if (cells.length) return present(queue, cells);
    stopAsking();
    toast(`No building is left for you in the ${queue}.`);
  });
}

function present(queue, cells) {
  wait(queue);
  shown = cells.map(({ building, pair }) => ({ building, pair, key: null }));
  const name = queue === "audit" ? "Audit" : "Review";
  if (shown.length === 1) {
    const title = `${name}${shown[0].building.look ? ", a second look" : ""}: is the outlined building damaged?`;
    showCard(title, "asking", shown[0].pair, choiceButtons(answer, true), meanings());
  } else {
    const rest = element(
      "div",
      { className: "line rest" },
      "Then send, with all the others as",
      choiceButtons(answer, true),
    );
    showCard(
      `${name}: choose for the buildings that differ`,
      "asking grid",
      ...shown.map(gridCell),
      rest,
    );
  }
  byId("layout").textContent = inGrid ? "One at a time" : "Six at a time";
  byId("card").dataset.buildings = shown.map(({ building }) => building.id).join(",");
  asking.onChange(shown.length === 1 ? shown[0].building : null);
}

function gridCell(cell) {
  const choose = (key, button) => {
    cell.key = key;
    for (const other of button.parentElement.children) other.ariaPressed = other === button;
  };
  return element("div", { className: "cell" }, cell.pair, choiceButtons(choose, false));
}

export function answer(key) {
  if (!shown) return; // no answer counts for a building that is not on screen yet
  const [queue, cells] = [asking.queue, shown];
  const replies = cells.map(({ building: { id, look, imagery_version }, key: own }) => {
    const { status, grade } = CHOICES[own ?? key];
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

// Shows the buildings of an answer that was taken back.
export async function askAgain({ kind, buildings }) {
  if (!buildings.length) return;
  const mine = wait(kind);
  const cells = buildings.map((building) => ({ building, pair: pairOf(building) }));
  await Promise.all(cells.map(({ pair }) => loaded(pair, () => mine === turn)));
  if (mine === turn) present(kind, cells);
}

export function switchLayout() {
  inGrid = !inGrid;
  if (asking.queue) askNext(asking.queue);
}
