// A contact sheet: a person taps the buildings that differ, and says what the rest are.

import { element } from "./page.js";

const TAPS = ["", "Differs", "Can’t tell"];
const REST = {
  d: { label: "The rest are damaged", status: "damaged", other: "intact" },
  i: { label: "The rest have no major damage", status: "intact", other: "damaged" },
};

export const sheetSize = () => (Math.min(innerWidth, innerHeight) > 600 ? 24 : 16);

export function contactSheet(cells, send) {
  const buttons = cells.map(({ pair, isBroken, building }) => {
    const button = element("button", { className: "cell", disabled: isBroken }, pair);
    Object.assign(button.dataset, { tap: isBroken ? TAPS[2] : "", building: building.id });
    button.onclick = () => {
      button.dataset.tap = TAPS[(TAPS.indexOf(button.dataset.tap) + 1) % TAPS.length];
    };
    return button;
  });

  // A plain "damaged" takes in the destroyed, and a plain "intact" the minor damage.
  function sendAll({ status, other }) {
    const statuses = [status, other, "unsure"];
    send(buttons.map(({ dataset }) => ({ status: statuses[TAPS.indexOf(dataset.tap)] })));
  }

  const choices = Object.entries(REST).map(([key, rest]) => {
    const properties = { id: `rest-${rest.status}`, onclick: () => sendAll(rest) };
    return element("button", properties, rest.label, " ", element("kbd", {}, key.toUpperCase()));
  });
  const sheet = element("div", { className: "sheet" }, ...buttons);
  sheet.dataset.size = cells.length > 16 ? 24 : 16;
  return {
    kind: "asking grid",
    question: ": tap each building that differs; twice if you cannot tell",
    parts: [sheet, element("div", { className: "line send" }, ...choices)],
    takeKey: (key) => REST[key] && sendAll(REST[key]),
  };
}
