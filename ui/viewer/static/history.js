// Earlier answers: each building with what was said about it, and a way to change that.

import { CHOICES, choiceButtons, choiceOf, pairOf, saidText } from "./card.js";
import { byId, element, inTurn, myName, request } from "./page.js";
import { perform } from "./state.js";

const PICTURED = 40;

const answersTo = (text) => request(`history?${new URLSearchParams({ text })}`);

// Fills a row's text. After a change it is filled again, so the row stays where it is.
function describe(text, said, version) {
  const own = said.find(({ by }) => by === myName()) ?? said[0];
  const { id, source, disputed, grades_differ, look, map_key } = own;
  const change = (key) => {
    const queue = source === "field" ? "mark" : source;
    const replies = [{ id, look, map_key, ...CHOICES[key] }];
    perform(`answers/${queue}`, (signature) => ({ ...signature, seen: version, replies }));
    inTurn(async () => {
      const now = await answersTo(id);
      const same = now.answers.filter((each) => each.id === id);
      describe(text, same, now.version);
    });
  };
  const buttons = choiceButtons(change, false);
  const present = choiceOf(own);
  for (const button of buttons.children)
    button.ariaPressed = own.stands && button.dataset.answer === present;
  const remark = disputed ? " · people disagree" : grades_differ ? " · the grades disagree" : "";
  const lines = said.map((each) => {
    const overruled = each.stands || disputed ? "" : " · overruled";
    return element("p", { className: "quiet" }, saidText(each) + overruled);
  });
  lines.unshift(element("p", {}, own.shows));
  text.replaceChildren(element("b", {}, `Building ${id}${remark}`), buttons, ...lines);
}

export async function showHistory() {
  const { version, answers } = await answersTo(byId("history-search").value);
  const groups = [...Map.groupBy(answers, ({ id }) => id).values()];
  const rows = groups.slice(0, PICTURED).map((said) => {
    const text = element("div");
    describe(text, said, version);
    return element("li", {}, pairOf(said[0]), text);
  });
  let note = groups.length > PICTURED ? "Search to find the earlier ones." : "";
  if (!rows.length) note = "There are no such answers.";
  byId("history-list").replaceChildren(...rows, element("li", { className: "quiet" }, note));
}
