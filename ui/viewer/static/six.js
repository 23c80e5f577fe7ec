// Six buildings at a time: a tap changes one's answer, and one button sends all.

import { CHOICES } from "./card.js";
import { element } from "./page.js";

const TAP_ORDER = ["i", "d", "x", "l", "u", "o"];

export function sixAtATime(cells, send) {
  const options = TAP_ORDER.map((key) => new Option(CHOICES[key].label, key));
  const rest = element("select", { id: "rest" }, ...options);
  const tapped = cells.map(() => null);
  const keyOf = (index) => (cells[index].isBroken ? "u" : (tapped[index] ?? rest.value));
  const labels = cells.map(() => element("span"));
  const buttons = cells.map(({ pair, isBroken }, index) => {
    const properties = { className: "cell", disabled: isBroken, onclick: () => tap(index) };
    return element("button", properties, pair, labels[index]);
  });

  function show() {
    for (const [index, button] of buttons.entries()) {
      button.ariaPressed = keyOf(index) !== rest.value;
      labels[index].textContent = `${index + 1} · ${CHOICES[keyOf(index)].label}`;
    }
  }

  function tap(index) {
    tapped[index] = TAP_ORDER[(TAP_ORDER.indexOf(keyOf(index)) + 1) % TAP_ORDER.length];
    show();
  }

  const sendAll = () => send(cells.map((_, index) => keyOf(index)));

  function takeKey({ key, target }) {
    if (key === "Enter" && !target.matches("#card header button")) sendAll();
    else if (buttons[Number(key) - 1]) tap(Number(key) - 1);
    else if (CHOICES[key.toLowerCase()]) rest.value = key.toLowerCase();
    else return false;
    show();
    return true;
  }

  rest.onchange = show;
  show();
  const footer = element(
    "div",
    { className: "line send" },
    element("span", { className: "quiet" }, "Tap again for the next answer."),
    element("label", {}, "The rest are ", rest),
    element("button", { id: "send", className: "primary", onclick: sendAll }, "Send"),
  );
  return { parts: [...buttons, footer], takeKey };
}
