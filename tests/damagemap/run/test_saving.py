import threading
import time

import pytest

from damagemap.commands.viewer import ServedRun
from damagemap.run import background


@pytest.fixture(autouse=True)
def short_wait(monkeypatch):
    monkeypatch.setattr(background, "QUIET_S", 0.05)


def test_a_change_reaches_the_files_without_being_asked(run):
    opened = ServedRun(run.folder, autosave=True)
    opened.set_dates_or_threshold(threshold=0.123)
    for _ in range(1200):
        if not opened.is_behind:
            break
        time.sleep(0.1)
    assert '"threshold": 0.123' in (run.folder / "run.json").read_text(encoding="utf-8")
    assert not opened.is_behind


def test_steady_clicking_does_not_put_the_save_off():
    saved = threading.Event()
    autosave = background.DelayedSave(saved.set)
    for _ in range(10_000):
        autosave.schedule()
        if saved.wait(0.001):
            break
    autosave.cancel()
    assert saved.is_set()
