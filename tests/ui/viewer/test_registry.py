import threading

from damagemap.inputs.event import open_event
from damagemap.run.project_file import start_project
from damagemap.session.open_run import OpenRun
from ui.viewer.registry import ServedRun


def test_a_cancelled_update_leaves_the_map_and_the_marks(inputs, tmp_path):
    start_project(tmp_path, open_event(inputs, 0.5))
    served, others = ServedRun(OpenRun(tmp_path)), set(threading.enumerate())
    marks = served.opened.view.ledger.evidence()
    served.start_update("ncpu", find_again=False)
    assert served.progress
    served.cancel()
    for thread in set(threading.enumerate()) - others:
        thread.join(60)
    assert (served.progress, served.failure) == (None, None)
    assert not served.opened.view.is_mapped
    assert OpenRun(tmp_path).view.ledger.evidence() == marks
