import os
import signal
import subprocess
import sys

import pytest
import yaml

import damagemap
from damagemap.inputs.synthetic_town import draw_town, save_town

distributed = pytest.importorskip("distributed")


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
def test_a_cluster_that_loses_a_worker_gives_the_local_outputs(tmp_path):
    event = save_town(draw_town(1536), tmp_path / "town").model_dump(exclude_none=True)
    event |= {"name": "town", "learner": "nsu", "block_px": 512}
    (tmp_path / "events.yaml").write_text(yaml.safe_dump({"events": [event]}))
    (local,) = damagemap.run_batch(tmp_path / "events.yaml", tmp_path / "local")
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        start = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
        start += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(start) for _ in range(2)]

        def kill_one(stage, done, total):
            if "Reading buildings" in stage and done == 2:
                os.kill(workers[0].pid, signal.SIGKILL)

        try:
            client.wait_for_workers(2, timeout=120)
            (spread,) = damagemap.run_batch(
                tmp_path / "events.yaml",
                tmp_path / "spread",
                scheduler=cluster.scheduler_address,
                progress=kill_one,
            )
            assert workers[0].poll() == -signal.SIGKILL
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert spread.error is None
    assert spread.run.buildings().equals(local.run.buildings())
    assert len({(o.run.folder / "probability.tif").read_bytes() for o in (local, spread)}) == 1
