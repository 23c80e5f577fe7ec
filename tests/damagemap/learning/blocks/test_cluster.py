import os
import signal
import subprocess
import sys

import pytest
import yaml

import damagemap
from damagemap.inputs.synthetic_town import draw_town, save_town
from tests.towns import probabilities

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGKILL")
def test_a_cluster_that_loses_its_only_worker_gives_the_local_outputs(tmp_path):
    event = save_town(draw_town(1536), tmp_path / "town").model_dump(exclude_none=True)
    event |= {"name": "town", "learner": "nsu", "block_px": 512, "chip_zoom": 1}
    (tmp_path / "events.yaml").write_text(yaml.safe_dump({"events": [event]}))
    (local,) = damagemap.run_batch(tmp_path / "events.yaml", tmp_path / "local")
    options = {"n_workers": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        start = [sys.executable, "-m", "dask", "worker", cluster.scheduler_address]
        start += ["--nthreads=1", "--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        workers = [subprocess.Popen(start)]

        def kill_one(stage, done, total):
            if "Reading buildings" in stage and done == 2:
                os.kill(workers[0].pid, signal.SIGKILL)
                workers.append(subprocess.Popen(start))

        try:
            client.wait_for_workers(1, timeout=120)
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
    assert len({probabilities(o.run) for o in (local, spread)}) == 1


def test_a_cluster_without_workers_says_so_and_its_head_needs_no_gpu(inputs, tmp_path, monkeypatch):
    monkeypatch.setattr("damagemap.learning.blocks.cluster.WORKER_TIMEOUT_S", 1)
    event, said = inputs.model_dump(exclude_none=True) | {"name": "town", "device": "cuda"}, []
    (tmp_path / "events.yaml").write_text(yaml.safe_dump([event]))
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        (outcome,) = damagemap.run_batch(
            tmp_path / "events.yaml",
            tmp_path / "out",
            scheduler=cluster.scheduler_address,
            progress=lambda stage, *_: said.append(stage),
        )
    assert "has no workers" in str(outcome.error)
    assert any("for a Dask worker" in stage for stage in said)
