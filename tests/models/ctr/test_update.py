import itertools
import math

import numpy as np
import pytest
from scipy.special import expit, lambertw

from autobid.models.ctr.update import learn_rows, margin_gain, predict_rows

FIXED = 2.0**60  # a β this large hides the gradients, so the rate is α / β throughout


def one_row(values, signs=None):
    hashes = (
        np.arange(len(values), dtype=np.uint32) | np.array(signs or 0, np.uint32) << 31
    )
    return np.array([0, len(values)]), hashes, np.array(values, np.float32)


def learn(state, row, label, weight, rate, offset=0.0, beta=FIXED):
    alpha = rate * beta
    return learn_rows(
        state,
        *row,
        np.array([float(label)]),
        np.array([float(weight)]),
        offset,
        alpha,
        beta,
    )[0]


@pytest.mark.parametrize(
    ("score", "label", "weight", "rate", "norm", "step"),
    [
        (0, 1, 1, 0.5, 1, -0.235040279874),
        (-3, 1, 100, 0.1, 4, -1.628163323939),
        (-7, -1, 1, 0.1, 1, 9.11009734011e-5),
    ],
)
def test_the_update_gives_the_reference_steps(score, label, weight, rate, norm, step):
    assert -label * margin_gain(
        float(label * score), weight * rate * norm
    ) / norm == pytest.approx(step, rel=1e-11)
    state = np.zeros((4, 2))
    learn(state, one_row([math.sqrt(norm)]), label, weight, rate, offset=float(score))
    assert state[0, 0] == pytest.approx(-step * math.sqrt(norm), rel=1e-7)


def test_it_equals_the_closed_form_where_that_does_not_overflow():
    for margin, push in itertools.product(
        np.linspace(-12, 3, 16), np.geomspace(1e-3, 300, 12)
    ):
        closed = (
            push
            + math.exp(margin)
            - lambertw(math.exp(push + margin + math.exp(margin))).real
        )
        assert margin_gain(margin, push) == pytest.approx(closed, rel=1e-9)


@pytest.mark.parametrize(
    "margin", [-1e6, -800.0, -40.0, 0.0, 6.57, 40.0, 699.0, 710.0, 1e6]
)
@pytest.mark.parametrize("push", [0.0, 1e-300, 1e-9, 1.0, 900.0, 1e9, 1e24, 1e300])
def test_it_stays_finite_at_extremes(margin, push):
    gain = margin_gain(margin, push)
    assert 0 <= gain <= push
    if gain > 1:
        assert gain + math.exp(margin + gain) - math.exp(margin) == pytest.approx(
            push, rel=1e-6
        )


def test_extreme_weights_and_scores_leave_a_usable_state():
    state = np.zeros((4, 2))
    row = one_row([1, 0.5, 1])
    for label, weight, offset in itertools.product(
        [1, -1], [0, 1e-300, 1e24], [-1e4, 0.0, 1e4]
    ):
        learn(state, row, label, weight, 100, offset, beta=1.0)
    assert np.isfinite(state).all()
    assert 0 < predict_rows(state, *row, 0.0)[0] < 1


@pytest.mark.parametrize("label", [1, -1])
@pytest.mark.parametrize("weight", [0.01, 1, 50, 1e6])
def test_one_update_of_double_weight_equals_two(label, weight):
    once = np.zeros((4, 2))
    twice = np.zeros((4, 2))
    row = one_row([1, 0.25, 2], signs=[0, 1, 0])
    learn(once, row, label, 2 * weight, 0.125, offset=-4.0)
    for _ in range(2):
        learn(twice, row, label, weight, 0.125, offset=-4.0)
    assert once[:3, 0].all()
    np.testing.assert_allclose(once[:, 0], twice[:, 0], rtol=1e-11)


def test_a_coordinate_that_has_seen_more_moves_less():
    state = np.array([[0, 0], [0, 99.75], [0, 0], [0, 0]], np.float64)
    learn(state, one_row([1, 1]), 1, 1, 0.1, beta=1.0)
    np.testing.assert_allclose(state[:2, 1], [0.25, 100])
    assert state[0, 0] / state[1, 0] == pytest.approx((1 + 10) / (1 + 0.5))


def test_the_portable_sigmoid_is_exact():
    for score in np.linspace(-30, 30, 241):
        found = predict_rows(np.zeros((4, 2)), *one_row([1]), score)[0]
        assert found == pytest.approx(expit(score), rel=1e-13)
