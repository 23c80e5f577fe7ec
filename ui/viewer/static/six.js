// Six buildings at a time: a tap changes one's answer, and one button sends all.

import { CHOICES } from "./card.js";
import { element } from "./page.js";

const TAP_ORDER = ["i", "d", "x", "l", "u", "o"];

export function sixAtATime(cells, send, keys = []) {
  const options = TAP_ORDER.map((key) => new Option(CHOICES[key].label, key));
  const rest = element("select", { id: "rest" }, ...options);
  const tapped = cells.map((_, index) => (keys[index] === rest.value ? null : keys[index]));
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

  function takeKey(key, event) {
    if (key === "enter" && !event.target.matches("#card header button")) {
      event.preventDefault(); // or else it would also tap the cell that has the focus
      sendAll();
    } else if (buttons[Number(key) - 1]) tap(Number(key) - 1);
    else if (CHOICES[key]) rest.value = key;
    show();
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
  const question = ": tap each building that differs from the rest";
  return { kind: "asking grid", question, parts: [...buttons, footer], takeKey };
}
