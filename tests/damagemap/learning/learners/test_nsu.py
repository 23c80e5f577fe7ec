import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st

from damagemap import InputError
from damagemap.learning.learners.km2 import mixture_share
from damagemap.learning.learners.losses import nsu_risk
from damagemap.learning.learners.nsu import linear_weights, pair_theta, risk_weights

percents = st.integers(1, 99)


@given(percents, st.integers(0, 40))
def test_the_theta_form_equals_the_papers(percent, noise_percent):
    pi, rho = percent / 100, noise_percent / 100
    similar = pi**2 + (1 - pi) ** 2
    assume(abs(pi - 0.5) > 0.1 and 1 - rho > similar + 0.05)
    a = similar * (1 - similar) / ((1 - rho - similar) * (2 * pi - 1))
    b = (similar * rho - (1 - pi) * (rho + similar - 1)) / ((rho + similar - 1) * (2 * pi - 1))
    assert risk_weights(pi, pair_theta(pi, rho)) == pytest.approx((a, b))


@given(percents, percents, st.integers(0, 1000))
def test_the_risk_is_unbiased(pi, theta, seed):
    """On whole populations, it equals the risk that every label would give, for any scores."""
    assume(abs(pi - theta) > 1)
    positive, negative = torch.tensor(np.random.default_rng(seed).normal(0, 3, (2, 7)))

    def mixture(percent):
        return torch.cat([positive.repeat(percent), negative.repeat(100 - percent)])

    loss = torch.nn.functional.softplus
    supervised = (pi * loss(-positive).mean() + (100 - pi) * loss(negative).mean()) / 100
    risk = nsu_risk(mixture(theta), mixture(pi), *risk_weights(pi / 100, theta / 100))
    assert risk.item() == pytest.approx(supervised.item())


def test_the_closed_form_minimises_the_risk():
    similar, unlabelled = torch.tensor(np.random.default_rng(0).normal(size=(2, 50, 4)))
    (a, b), ridge = risk_weights(0.3, 0.9), 0.01
    best = linear_weights(similar.mean(0).numpy(), unlabelled.numpy(), a, b, ridge)
    w = torch.tensor(best, requires_grad=True)

    def loss(rows, label):
        return ((label * rows @ w - 1) ** 2 / 4).mean()

    risk = a * (loss(similar, 1) - loss(similar, -1)) + b * loss(unlabelled, 1)
    (risk - (b - 1) * loss(unlabelled, -1) + ridge / 2 * w @ w).backward()
    assert w.grad.abs().max() < 1e-9


@pytest.mark.parametrize(("prior", "noise"), [(0.5, 0.1), (0.1, 0.3)])
def test_an_undefined_risk_names_the_way_out(prior, noise):
    with pytest.raises(InputError, match=r"undefined.*--prior"):
        pair_theta(prior, noise)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_km2_finds_a_share(share):
    rng = np.random.default_rng(0)
    mixture = rng.normal(size=(300, 2)) + 4 * (np.arange(300) >= 300 * share)[:, None]
    assert mixture_share(mixture, rng.normal(size=(300, 2)), rng) == pytest.approx(share, abs=0.08)
