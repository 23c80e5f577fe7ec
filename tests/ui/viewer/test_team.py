"""Several people at once, and a server that stops."""

import shutil
import signal
import socket
import sys
from collections import defaultdict
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

import damagemap
from damagemap import InputError
from damagemap.results.store.log import Store
from tests.browsing import answer_truly, new_page, on_card, serving, without_map_tiles
from ui.viewer.wording import error_text

pytestmark = pytest.mark.slow


def test_three_people_answer_each_way_through_restarts(browser, town, clean_run, tmp_path):
    folder, meant = shutil.copytree(clean_run.folder, tmp_path / "run"), {"review": {}, "audit": {}}
    pages = {f"Team {letter}": without_map_tiles(new_page(browser, 920, 560)) for letter in "ABC"}

    def answer(queue, rounds):
        for _ in range(rounds):
            numbers = [on_card(page) for page in pages.values()]
            for (name, page), (number,) in zip(pages.items(), numbers, strict=True):
                assert number not in meant[queue]
                meant[queue][answer_truly(page, town)] = name

    def start(queue):
        for page in pages.values():
            page.click(f"#{queue}")
            expect(page.locator("#card-title")).to_contain_text(f"{queue.title()}:")

    # No usual port, which another test's server could take between the restarts.
    with socket.create_server(("127.0.0.1", 0)) as free:
        again = (folder, "--runs", tmp_path / "runs", "--port", free.getsockname()[1])
    with serving(*again, stop=signal.SIGKILL) as address:
        start_page = new_page(browser)
        with start_page.expect_response("**/server-id"):
            start_page.goto(address.partition("?")[0])
        for name, page in pages.items():
            page.goto(address)
            expect(page.locator("#headline")).to_contain_text("buildings damaged")
            page.fill("#person", name)
        start("review")
        answer("review", 2)
        [on_card(page) for page in pages.values()]
    answer("review", 1)  # while there is no server
    expect(pages["Team A"].locator("#offline")).to_be_visible()
    with serving(*again):
        expect(start_page.locator("#restart-notice")).to_contain_text("started again")
        assert len(list((tmp_path / "runs").glob(".partial-*"))) == 1
        answer("review", 2)
        start("audit")
        answer("audit", 2)
        [on_card(page) for page in pages.values()]
    answer("audit", 1)
    with serving(*again, stop=signal.SIGHUP):
        answer("audit", 2)
        page = pages["Team A"]
        expect(page.locator("#audited")).to_contain_text("15 of")
        given = said_in(folder)
        first = next(iter(meant["audit"]))
        page.keyboard.press("Escape")
        page.click("#open-history")
        page.fill("#history-search", str(first))
        expect(page.locator("#history-list .choices")).to_have_count(1)
        page.locator("#history-list").get_by_text("Can’t tell").click()
        expect(page.locator("#history-list")).to_contain_text("Audit: can’t tell")
    for queue, by_number in meant.items():
        assert len(by_number) == 15
        assert given[queue] == sorted(
            (n, name, "damaged" if town.damaged[n - 1] else "intact")
            for n, name in by_number.items()
        )
    assert damagemap.open_run(folder).record["audit"]["unsure"] == 1  # saved as the terminal closed
    assert not list((tmp_path / "runs").glob(".partial-*"))


def said_in(folder):
    found = defaultdict(list)
    for row, mark in sorted(Store(folder).read().evidence(), key=lambda each: each.row):
        found[mark.source].append((row + 1, mark.by, mark.status))
    return found


@pytest.mark.parametrize("queue", ["review", "audit"])
def test_a_disagreement_stays_until_someone_has_seen_it(queue, client):
    client.post("audit")
    number = client.post("handouts/audit", json={"by": "A", "count": 1}).json()[0]["id"]

    def say(by, status, **more):
        client.post(
            f"answers/{queue}",
            json={"by": by, "replies": [{"id": number, "status": status}], **more},
        ).raise_for_status()
        history = client.get("history", params={"text": number}).json()
        return history["version"], [
            (each["by"], each["status"], each["disputed"]) for each in history["answers"]
        ]

    say("A", "damaged")
    assert say("B", "intact")[1] == [("B", "intact", True), ("A", "damaged", True)]
    assert say("B", None)[1] == [("A", "damaged", False)]  # B's undo leaves A's answer
    seen, _ = say("B", "intact")
    assert say("C", "intact", seen=seen)[1] == [
        ("C", "intact", False),
        ("B", "intact", False),
        ("A", "damaged", False),
    ]


def test_messages_are_in_the_pages_words():
    error = InputError(
        Path("/srv/my runs/a/uploads/marks/m.csv"),
        "has no feature on the scene",
        "Give --crs, or --grade-column none",
    )
    assert error_text(error) == (
        "m.csv: has no feature on the scene. Give “Coordinate system”, or “Column with the "
        "grade” none."
    )
    by_address = InputError("https://example.org/a/b.tif", "is of 10/11/2017", "Unused", "machine")
    assert error_text(by_address) == (
        "https://example.org/a/b.tif: is of 10/11/2017. Tell whoever started the viewer."
    )


@pytest.mark.skipif(sys.platform == "win32", reason="it has no such limit")
def test_300_files_are_uploaded_with_256_open_files(tmp_path):
    limited = (
        "import resource as r; r.setrlimit(r.RLIMIT_NOFILE, (256, "
        "r.getrlimit(r.RLIMIT_NOFILE)[1])); from ui.cli import main; main()"
    )
    with serving("--runs", tmp_path, command=[sys.executable, "-c", limited]) as address:
        files = [("files", (f"{number}.tif", b"II*")) for number in range(300)]
        assert len(httpx.post(f"{address}gradio_api/upload", files=files, timeout=90).json()) == 300
