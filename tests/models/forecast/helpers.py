import numpy as np

BUDGETS = [0, 0.01, 1, 20, 60, 299.99, 300, 450, 750, 3000, 1e4, 1e6, 1e9, 1e12]


def grid(forecast, column, budgets=BUDGETS):
    return forecast[column].to_numpy().reshape(-1, len(budgets))


def assert_sound(forecaster, features):
    """What every forecast promises, at any budget."""
    forecast = forecaster.predict(features, BUDGETS)
    names = ("clicks", "clicks_low", "clicks_high", "cpc", "spend")
    clicks, low, high, cpc, spend = (grid(forecast, name) for name in names)
    for values in (clicks, low, high, cpc, spend):
        assert np.isfinite(values).all()
        assert (np.diff(values) >= 0).all()
    assert ((low <= clicks) & (clicks <= high)).all()
    assert (clicks[:, 0] == 0).all()
    assert (clicks[:, 2] > 0).all()
    assert (clicks[:, -1] == clicks[:, -2]).all()
    assert (spend <= BUDGETS).all()
    np.testing.assert_allclose(cpc * clicks, spend, rtol=1e-3, atol=1e-3)


def real_clicks(market, rows, budgets):
    """Straight from the simulated auctions, without the code under test."""
    curves = zip(market.spend[rows], market.clicks[rows], strict=True)
    return np.array(
        [np.interp(budgets, [0, *spend], [0, *clicks]) for spend, clicks in curves]
    )


def pmae(clicks, real):
    return np.abs(np.asarray(clicks) / np.asarray(real) - 1).mean()
