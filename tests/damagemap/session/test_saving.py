import threading

import damagemap
from damagemap.session import OpenRun, saving


def test_a_change_reaches_the_files_without_being_asked(run, monkeypatch):
    monkeypatch.setattr(saving, "QUIET_S", 0.05)
    opened, others = OpenRun(run.folder, autosave=True), set(threading.enumerate())
    opened.set_threshold(0.123)
    for thread in set(threading.enumerate()) - others:
        thread.join(120)
    assert damagemap.open_run(run.folder).record["threshold"] == 0.123
    assert not opened.is_behind
