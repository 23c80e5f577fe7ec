import threading

from damagemap.event import open_event
from damagemap.workbench.plan import start_project
from damagemap.workbench.project import Project
from ui.viewer.library import Desk


def test_a_cancelled_update_leaves_the_map_and_the_marks(inputs, tmp_path):
    start_project(tmp_path, open_event(inputs, 0.5))
    desk, others = Desk(Project(tmp_path)), set(threading.enumerate())
    marks = desk.project.view.marks
    desk.start_update("ncpu", find_again=False)
    assert desk.progress
    desk.cancel()
    for thread in set(threading.enumerate()) - others:
        thread.join(60)
    assert (desk.progress, desk.failure) == (None, None)
    assert not desk.project.view.is_mapped
    assert Project(tmp_path).view.marks == marks
