"""Random keys, clicks, undos and reloads: the log holds just what the screen showed."""

import random
import re
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect

from damagemap.commands.viewer import ServedRun
from damagemap.results.store.log import Store
from tests.browsing import is_clickable, screen_places, without_map_tiles
from ui.viewer.registry import run_id

pytestmark = pytest.mark.slow
STATUS = {
    "Destroyed": "damaged", "Damaged": "damaged", "Minor": "intact", "Intact": "intact",
    "Can’t tell": "unsure", "Not a building": "no_building", "No building": "no_building",
}  # fmt: skip
# What a person can read, once nothing is on its way to the server.
SCREEN = """async () => {
  const { inTurn } = await import("/viewer/page.js");
  for (let turns = 0; turns < 3; turns += 1) await inTurn(() => {});
  const shown = (query) => [...document.querySelectorAll(query)].filter((x) => x.checkVisibility());
  const texts = (query) => shown(query).map((each) => each.innerText.trim());
  return {
    tool: shown("#tools [aria-pressed=true]")[0].firstChild.data.trim(),
    keys: Object.fromEntries(shown("#card [data-answer] kbd, #selection kbd").map(
      (key) => [key.innerText.toLowerCase(), key.parentNode.firstChild.data.trim()])),
    asked: shown("#card[data-buildings]")[0]?.dataset.buildings.split(",").map(Number),
    isSheet: shown(".cell").length > 0,
    selected: texts("#selected-count")[0],
    card: texts("#card")[0],
    legend: texts("#legend b").map(Number),
    uncertain: texts("#count-uncertain")[0],
    answered: texts("#answer-count")[0],
  };
}"""


def said(folder):
    return {(row + 1, m.source, m.status) for row, m in Store(folder).read().evidence()}


def act(page, screen, rng, places):
    """Do one random thing. Returns what it should add to the log, as the screen was."""
    choice = rng.choice([*"xdiolsrrn", "Enter", "Escape", "layout", "click", "click", "click"])
    if rng.random() < 0.4 and not screen.get("card"):  # go on with what was begun
        choice = rng.choice("xdi") if screen.get("selected") else "click"
    is_free = not screen.get("card") and screen["tool"] != "Box"
    if choice == "click" and (is_free or screen["tool"] == "Box"):
        spots = places()
        row = rng.choice(is_clickable(spots).nonzero()[0].tolist())
        if screen["tool"] == "Box":
            page.mouse.move(*spots[row] - 25)
            page.mouse.down()
            page.mouse.move(*spots[row] + 70)
            page.mouse.up()
            return []
        page.mouse.click(*spots[row])
        return [(row + 1, "mark", STATUS[screen["tool"]])] if screen["tool"] in STATUS else []
    if choice == "layout" and screen.get("asked"):
        page.click("#layout")
    if choice in ("layout", "click") or (screen["isSheet"] and choice in "di"):
        return []
    page.evaluate("document.activeElement.blur()")
    page.keyboard.press(choice)
    if choice not in screen["keys"]:
        return []
    status = STATUS[screen["keys"][choice]]
    if screen.get("asked"):
        return [(screen["asked"][0], "review", status)]
    return [(None, "mark", status)] * int(screen["selected"].split()[0])


def test_the_log_holds_what_the_screen_showed(page, opened, town):
    rng, earlier, kinds = random.Random(6), [], Counter()
    without_map_tiles(page)
    for step in range(120):
        screen, before = page.evaluate(SCREEN), said(opened)
        dismissed = {n for n, _, status in before if status == "no_building"}
        assert len(town.damaged) - len(dismissed) <= sum(screen["legend"]) <= len(town.damaged)
        assert screen["answered"].startswith(
            f"{len({n for n, by, _ in before if by == 'review'})} "
        )
        for number in re.findall(r"To be checked: (\d+)", screen.get("card") or ""):
            assert number == screen["uncertain"]
        if step % 60 == 59:
            page.reload()
            expect(page.locator("#legend b").first).to_be_visible()
        elif rng.random() < 0.12:
            page.keyboard.press("z")
            page.evaluate(SCREEN)
            assert said(opened) == (earlier.pop() if earlier else before)
        else:
            length = len(Store(opened).read().actions)
            wanted = act(page, screen, rng, lambda: screen_places(page, town))
            page.evaluate(SCREEN)
            after, state = said(opened), Store(opened).read()
            spoken = [each for each in state.actions[length:] if each.kind in ("mark", "review")]
            added = [(row + 1, m.source, m.status) for each in spoken for row, m in each.adds]
            if wanted and wanted[0][0] is None:  # a box, which leaves answers as they are
                assert [(None, *each[1:]) for each in added] == wanted
                assert not {n for n, *_ in added} & {n for n, by, _ in before if by == "review"}
            else:  # a second click of the same kind takes the mark away
                assert added == wanted or (not added and before - after == set(wanted))
            earlier += [before] * len(spoken)
            kinds.update((each[0] is None, each[1]) for each in wanted)
    assert len(kinds) == 3, "the walk must mark by click and by box, and answer"
    assert not page.faults


def test_without_footprints_undo_restores_the_outlines_the_zones_and_the_count(
    page, server, found_run, town
):
    folder, rng = shutil.copytree(found_run.folder, server.runs / "walked"), random.Random(2)
    without_map_tiles(page).goto(f"{server.address}?run={run_id(folder)}")
    expect(page.locator("#count-zones")).to_be_visible()
    places, shown, kinds = screen_places(page, town), [], set()

    def what_is_shown():
        page.evaluate(SCREEN)
        expect(page.locator("#busy")).to_be_hidden()
        view = ServedRun(folder).view
        outlines = view.buildings.outlines[view.shown.is_building]
        zones = view.geography.zones["outline"]
        return [each.wkb for each in (*outlines, *zones)], view.shown.figures.estimate

    for kind in rng.sample(["d", "i", "o", "split", "join", "redraw"] * 2, 12):
        before, length = what_is_shown(), len(Store(folder).read().actions)
        row = rng.choice((is_clickable(places) & (places[:, 0] < 560)).nonzero()[0].tolist())
        page.keyboard.press(kind if kind in "dio" else "v")
        page.mouse.click(*places[row])
        page.evaluate(SCREEN)
        if kind not in "dio" and page.is_visible(f"#{kind}"):
            page.click(f"#{kind}")
            corners = {
                "split": [places[row] - (0, 30), places[row] + (0, 30)],
                "join": [places[row + 1]],
                "redraw": places[row] + [(-14, -14), (14, -14), (0, 14)],
            }
            for corner in corners[kind]:
                page.mouse.click(*corner)
            page.keyboard.press("Enter")
            page.evaluate(SCREEN)
        page.keyboard.press("Escape")
        if len(Store(folder).read().actions) > length:
            shown.append(before)
            kinds.add(kind)
    assert kinds >= {"d", "split", "redraw"}
    for before in reversed(shown):
        page.keyboard.press("z")
        assert what_is_shown() == before
