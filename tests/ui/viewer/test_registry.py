from damagemap.commands.viewer import ServedRun
from damagemap.commands.viewer.new_runs import start_unmapped
from damagemap.inputs.event import open_event


def test_a_cancelled_update_leaves_the_map_and_the_marks(inputs, tmp_path):
    start_unmapped(tmp_path, open_event(inputs, 0.5), "Project")
    served = ServedRun(tmp_path)
    marks = served.view.state.evidence()
    served.start_update("ncpu", find_again=False)
    assert served.job.progress
    served.job.stop()
    assert (served.job.cancellations, served.job.failure) == (1, None)
    assert not served.view.is_mapped
    assert ServedRun(tmp_path).view.state.evidence() == marks
