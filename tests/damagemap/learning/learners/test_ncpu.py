from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from damagemap.core.parameters import NcPUParameters
from damagemap.core.progress import silent
from damagemap.learning.learners.interface import Samples
from damagemap.learning.learners.layers import Batches
from damagemap.learning.learners.losses import alignment_loss, nnpu_risk, noisncl, sncl
from damagemap.learning.learners.ncpu import NcPU
from damagemap.learning.learners.phantom import PhantomGate, PhantomTargets, Prototypes


def random(*shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


@pytest.mark.parametrize("seed", range(5))
def test_values_and_gradient_norms_are_the_papers(seed):
    q, k = random(8, seed=seed).requires_grad_(), normalize(random(8, seed=seed + 9), dim=0)
    c, length = (q @ k / q.norm()).item(), q.norm().item()
    for loss, value, squared_norm in (
        (noisncl, 2 * (1 - c) ** 0.5, (1 + c) / length**2),
        (sncl, 2 * (1 - c), 4 * (1 - c**2) / length**2),
    ):
        result = loss(normalize(q, dim=0) @ k)
        assert result.item() == pytest.approx(value)
        assert torch.autograd.grad(result, q)[0].square().sum().item() == pytest.approx(
            squared_norm
        )


def test_alignment_equals_the_slow_obvious_version():
    q, k = (normalize(random(6, 4, seed=seed), dim=1) for seed in (1, 2))
    classes = torch.tensor([0, 1, 1, 0, 1, 2])
    expected = np.mean(
        [
            np.mean(
                [
                    2 * (1 - q[i] @ k[j]) if i == j else 2 * (1 - q[i] @ k[j]) ** 0.5
                    for j in range(6)
                    if classes[i] == classes[j]
                ]
            )
            for i in range(6)
        ]
    )
    assert alignment_loss(q, k, classes[:, None] == classes).item() == pytest.approx(expected)


def test_the_root_is_guarded_where_views_agree():
    q = torch.ones(3, 1, requires_grad=True)
    alignment_loss(q, q.detach(), torch.ones(3, 3, dtype=torch.bool)).backward()
    assert q.grad.isfinite().all()


def test_the_gate_acts_for_one_step_and_leaves_stored_targets_untouched():
    targets, rows = PhantomTargets(1, 2, 0.5), torch.tensor([[0, 1]])
    targets.move(rows, torch.ones(1, 2))
    gate = PhantomGate(1)
    assert gate.reset_sure(torch.tensor([[[0.9, 0.1], [0.3, 0.7]]]), targets.damaged).tolist() == [
        [0, 0.5]
    ]
    assert targets.of(rows).tolist() == [[0.5, 0.5]]


def test_the_gates_threshold_is_capped_and_scaled_by_class():
    gate = PhantomGate(1)
    for _ in range(1500):
        gate.update(torch.tensor([[[0.1, 0.9]]]))
    assert gate.threshold().item() == pytest.approx(0.8 * 0.1 / 0.9, abs=1e-3)


def test_prototypes_follow_their_class():
    prototypes, q = Prototypes(1, 2), torch.eye(2)[None]
    prototypes.update(q, torch.tensor([[1, 0]]))
    assert prototypes.nearest(q).tolist() == [[1, 0]]


def test_nnpu_clamps_a_negative_risk():
    assert nnpu_risk(torch.zeros(4), torch.full((4,), -30.0), 0.4).item() == pytest.approx(0.2)
    assert nnpu_risk(torch.zeros(4), torch.zeros(4), 0.4).item() == pytest.approx(0.5)


def two_clusters(intact_folds=()):
    """Return ten marks among 500 samples, of which the first 200 are damaged."""
    rng = np.random.default_rng(0)
    x = rng.normal(0, 0.4, (510, 32)).astype(np.float32)
    x[:210, 0] += 1.5
    intact = x[510 - len(intact_folds) :]
    return Samples(x[:10], np.arange(10) % 5, intact, np.array(intact_folds, int), x[10:])


def test_alignment_helps_to_find_the_unmarked_damage():
    samples, separations = two_clusters(), []
    for weight in (0, NcPUParameters().alignment_weight):
        learner = NcPU(steps=300, seed=0, parameters=NcPUParameters(alignment_weight=weight))
        scores = learner.fit(samples, silent).member_scores(samples.unlabelled).mean(0)
        separations.append(np.corrcoef(scores, np.arange(500) < 200)[0, 1])
    assert separations[1] > separations[0] + 0.05


def test_no_member_is_given_its_own_intact_marks_where_they_share_a_fold():
    batches = Batches(two_clusters(intact_folds=[2, 2, 2]), marks=16, unlabelled=8)
    has_drawn_intact = np.isin(batches.draw().numpy(), [10, 11, 12]).any(1)
    assert has_drawn_intact.tolist() == [True, True, False, True, True]


def test_the_seed_fixes_the_result_while_another_thread_trains():
    def scores(seed):
        return NcPU(steps=20, seed=seed).fit(two_clusters(), silent).layers[0][0]

    alone = scores(0)
    with ThreadPoolExecutor(2) as threads:
        beside, other = threads.map(scores, (0, 1))
    assert np.array_equal(alone, beside)
    assert not np.array_equal(alone, other)
