import numpy as np
import polars as pl
import pytest
from scipy.stats import mannwhitneyu

from autobid.errors import InputError
from autobid.models import ctr


def drawn(seed, rows=20_000, log_odds=-4.0):
    random = np.random.default_rng(seed)
    truth = np.minimum(1 / (1 + np.exp(-random.normal(log_odds, 1, rows))), 0.5)
    return random.random(rows) < truth, truth


def judge(clicks, predictions, **options):
    return ctr.check(
        pl.DataFrame({"click": clicks, "p": predictions}), "click", "p", **options
    )


@pytest.mark.parametrize("log_odds", [-2.0, -5.0])
def test_true_probabilities_fail_at_about_the_stated_rate(log_odds):
    failures = sum(
        not judge(*drawn(seed, 5000, log_odds)).calibrated for seed in range(300)
    )
    assert 6 <= failures <= 26


@pytest.mark.parametrize("seed", range(5))
def test_doubled_probabilities_fail_although_psi_is_blind_to_them(seed):
    clicks, truth = drawn(seed)
    doubled = judge(clicks, 2 * truth)
    assert not doubled.calibrated
    assert doubled.psi < 0.2
    assert "too high" in doubled.verdict


@pytest.mark.parametrize("seed", range(5))
def test_shuffled_probabilities_fail(seed):
    clicks, truth = drawn(seed)
    shuffled = judge(clicks, np.random.default_rng(seed).permutation(truth))
    assert not shuffled.calibrated
    assert shuffled.psi > 1
    assert "no better than a static bid" in shuffled.verdict


def test_loss_and_auc_equal_their_definitions():
    clicks, truth = drawn(0, 40_000)
    result = judge(clicks, truth)
    pairs = clicks.sum() * (~clicks).sum()
    assert result.auc == pytest.approx(
        mannwhitneyu(truth[clicks], truth[~clicks])[0] / pairs, abs=1e-5
    )
    assert result.log_loss == pytest.approx(
        -np.log(np.where(clicks, truth, 1 - truth)).mean()
    )


def test_the_statistics_on_two_bins_worked_by_hand():
    clicks = np.concatenate([np.arange(1000) < 120, np.arange(1000) < 280])
    result = judge(clicks, np.repeat([0.1, 0.3], 1000))
    assert result.chi_square == pytest.approx(400 * (0.05**2 / 0.25 + 0.05**2 / 0.75))
    assert result.psi == pytest.approx(result.chi_square / (400 * 2 * 0.2**2 / 0.5))
    assert result.scale_chi_square == pytest.approx(20**2 / 90 + 20**2 / 210)
    assert result.p_value == pytest.approx(np.exp(-result.scale_chi_square / 2))


def test_a_down_sampled_log_passes_only_with_its_rate_or_weights():
    clicks, truth = drawn(1, 100_000)
    kept = clicks | (np.random.default_rng(9).random(len(clicks)) < 0.1)
    table = pl.DataFrame(
        {"click": clicks, "p": truth, "w": np.where(clicks, 1, 10)}
    ).filter(kept)
    assert not ctr.check(table, "click", "p").calibrated
    assert ctr.check(table, "click", "p", non_click_rate=0.1).calibrated
    assert ctr.check(table, "click", "p", weight="w").calibrated
    assert not ctr.check(
        table.with_columns(pl.col("p") * 2), "click", "p", weight="w"
    ).calibrated


def test_a_short_log_proves_nothing_and_says_so():
    result = judge([False] * 50, [0.01] * 50)
    assert (result.auc, result.psi) == (None, None)
    assert result.verdict.startswith("Too few clicks")


def test_certainty_that_is_wrong_fails_with_a_finite_loss():
    result = judge([True, True, False], [0.0, 0.0, 1.0])
    assert np.isfinite(result.log_loss)
    assert not result.calibrated


def test_percentages_are_refused():
    with pytest.raises(InputError, match=r"row 2: 'p' is 2\.5"):
        judge([True, False], [0.5, 2.5])
