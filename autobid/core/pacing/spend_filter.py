"""The PID on the spend curve's error, with its gains scheduled by evidence as a Kalman filter's are.

The log of real spend over the curve's has two parts: a lasting one, which the integral term holds, and a
swing that fades within hours, which the proportional term holds. Chasing a swing as if it would last
costs clicks, so it counts only for the share of the remaining period that it will cover.

Two more sources move the lasting part. Clicks that cost more than the curve says reveal a shift in
prices, long before spend does. And what a campaign's whole market shows probably holds for it too.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from simple_pid import PID

from autobid.core.base.arrays import Bools, Ints, Reals
from autobid.core.base.columns import Columns, column
from autobid.core.pacing.pooling import Markets

# simple-pid is typed for floats but works on arrays, as long as it has no output limits. A test pins that.
_ArrayPID: Any = PID

# Variances are of logarithms. A drift is the variance that a part gains.
NO_CURVE_VARIANCE = 1.0
_TRAFFIC_NOISE = 0.006  # of a tick's traffic, which no number of events averages out
_SWING_VARIANCE = 0.05
_SWING_HOURS = 4.0
_DRIFT_PER_30_DAYS = 0.03
_DRIFT_PER_PERIOD = 0.07  # a short period has no time to wait out a drift
_SHARED_VARIANCE = 0.01  # of the error that all curves of a market have in common
_SHARED_DRIFT_PER_30_DAYS = 0.03
_PRICE_VARIANCE = 0.02  # of a fresh curve's prices
_PRICE_DRIFT_PER_30_DAYS = 0.06
_CLICK_PRICE_NOISE = 0.07  # of one click's cost
_DISPERSION_MEMORY = 100.0  # ticks
_MAX_DISPERSION_STEP = 20.0
_MAX_CORRECTION = 30.0
_LEAN_MEMORY = 300.0  # in units of evidence
_JUMP_SCORE = 9.0


@dataclass
class Feedback(Columns):
    integral: Reals = column(0.0, np.float32, stored="integral")
    swing: Reals = column(0.0, np.float32, stored="swing")
    price: Reals = column(0.0, np.float32, stored="price")
    """The log of the market's prices over the curve's. The integral includes its effect on spend."""
    proportional: Reals = column(0.0, np.float32, stored="proportional")
    """The swing, averaged over the rest of the period."""

    variance: Reals = column(NO_CURVE_VARIANCE, np.float32, stored="variance")
    """Of the integral. With the next five, the covariance of the first three, were the market known."""
    swing_variance: Reals = column(_SWING_VARIANCE, np.float32, stored="swing_variance")
    price_variance: Reals = column(0.0, np.float32, stored="price_variance")
    integral_swing: Reals = column(0.0, np.float32, stored="integral_swing")
    integral_price: Reals = column(0.0, np.float32, stored="integral_price")
    swing_price: Reals = column(0.0, np.float32, stored="swing_price")
    integral_shared: Reals = column(
        math.sqrt(_SHARED_VARIANCE), np.float32, stored="integral_shared"
    )
    """How far one standard deviation of the market's unknown movement puts the integral off."""
    swing_shared: Reals = column(0.0, np.float32, stored="swing_shared")

    evidence: Reals = column(0.0, np.float32, stored="evidence")
    """How many clicks' or impressions' worth has been observed, or was expected."""
    dispersion: Reals = column(1.0, np.float32, stored="dispersion")
    """The variance of recent readings over the one assumed."""
    last_surprise: Reals = column(0.0, np.float32, stored="last_surprise")
    lean: Reals = column(0.0, np.float32, stored="lean")
    """Recent errors, added up. Too many of one sign mean that the market has jumped."""
    lean_evidence: Reals = column(0.0, np.float32, stored="lean_evidence")

    @property
    def present(self) -> Reals:
        """The log of real spend over the curve's, now."""
        return self.integral + self.swing

    @property
    def correction(self) -> Reals:
        """The same, over the rest of the period."""
        return self.integral + self.proportional

    def advance(
        self, hours: float, traffic: Reals, period_traffic: Reals, price_effect: Reals
    ) -> None:
        """Let time pass. `price_effect` is the change in log spend for a unit rise in log prices."""
        keep = math.exp(-hours / _SWING_HOURS)
        for fading in (
            self.swing,
            self.integral_swing,
            self.swing_price,
            self.swing_shared,
        ):
            fading *= keep
        self.swing_variance += (1 - keep**2) * (_SWING_VARIANCE - self.swing_variance)
        traffic = traffic * (self.variance < NO_CURVE_VARIANCE)
        self.variance += traffic * (
            _DRIFT_PER_30_DAYS + _DRIFT_PER_PERIOD / period_traffic
        )
        self._doubt_prices(
            slice(None), _PRICE_DRIFT_PER_30_DAYS * traffic, price_effect
        )

    def adopt_curve(self, rows: Ints, variance: Reals, price_effect: Reals) -> None:
        """Take a fresh curve's `variance` wherever it is better known than the corrected old one."""
        better = variance < self.variance[rows]
        self.variance[rows[better]] = variance[better]
        self.integral_swing[rows[better]] = 0.0
        for stale in (
            self.price,
            self.price_variance,
            self.integral_price,
            self.swing_price,
        ):
            stale[rows] = 0.0
        self.price_variance[rows[~better]] = (
            _PRICE_VARIANCE  # the integral already holds their effect
        )
        self._doubt_prices(rows[better], _PRICE_VARIANCE, price_effect[better])

    def doubt(self, rows: Ints) -> None:
        """Trust these campaigns' curves no more than a guess."""
        self.variance[rows] = np.maximum(self.variance[rows], NO_CURVE_VARIANCE)

    def _doubt_prices(
        self, rows: Ints | slice, variance: Reals | float, effect: Reals
    ) -> None:
        linked = variance * effect
        self.price_variance[rows] += variance
        self.integral_price[rows] += linked
        self.variance[rows] += linked * effect

    def look_ahead(self, traffic_left: Reals) -> None:
        swing_traffic = _SWING_HOURS / (30 * 24)
        self.proportional = self.swing * (
            swing_traffic / (swing_traffic + traffic_left)
        )

    def learn(
        self,
        observed_micros: Reals,
        predicted_micros: Reals,
        unit_micros: Reals,
        valid: Bools,
        markets: Markets,
    ) -> None:
        """Move both terms by what was spent against what the corrected curve predicted."""
        weight = valid / (
            unit_micros + _TRAFFIC_NOISE * np.maximum(predicted_micros, observed_micros)
        )
        weight /= self._dispersion(
            observed_micros * weight, predicted_micros * weight, valid
        )
        observed, predicted = observed_micros * weight, predicted_micros * weight
        self._look_for_jumps(observed, predicted, valid)
        lasting, fading = (
            self.variance + self.integral_swing,
            self.swing_variance + self.integral_swing,
        )
        priced, total = (
            self.integral_price + self.swing_price,
            np.maximum(lasting + fading, 1e-6),
        )
        shrink = 1 / (1 + total * predicted)
        # The log of observed over predicted, shrunk towards zero as far as the evidence is thin.
        error = np.log((1 + total * observed) * shrink)
        assert np.isfinite(error).all(), "one NaN would poison the integral for good"
        self._step_pid(error, lasting / total)
        self.price += error * priced / total

        evidence = (observed + predicted) / 2
        self.evidence += evidence
        learned = evidence / (1 + total * evidence)
        self._narrow(slice(None), lasting, fading, priced, learned)
        self._follow_market(
            markets,
            (observed - predicted) * shrink,
            predicted * shrink,
            lasting,
            fading,
        )

    def learn_prices(
        self, rows: Ints, clicks: Reals, dearer: Reals, sensitivity: Reals
    ) -> None:
        """Take clicks that cost `dearer` more than the curve says, as a share of what it says.

        `sensitivity` is the change in log cost per click, at a fixed bid, for a unit rise in log prices.
        """
        links = [
            part[rows] * sensitivity
            for part in (self.integral_price, self.swing_price, self.price_variance)
        ]
        learned = 1 / (_CLICK_PRICE_NOISE / clicks + links[2] * sensitivity)
        step = (dearer - sensitivity * self.price[rows]) * learned
        for estimate, link in zip(
            (self.integral, self.swing, self.price), links, strict=True
        ):
            estimate[rows] += link * step
        self._narrow(rows, links[0], links[1], links[2], learned)

    def _dispersion(self, observed: Reals, predicted: Reals, valid: Bools) -> Reals:
        """How many times noisier than assumed the readings have been, as when whole batches come late.

        It is judged from the change between one error and the next, which a shift in level leaves alone.
        """
        known = np.maximum(self.dispersion, 1.0)
        surprise = (observed - predicted) / np.sqrt(predicted + 1)
        sample = np.minimum(
            (surprise - self.last_surprise) ** 2 / 2, _MAX_DISPERSION_STEP * known
        )
        self.dispersion += valid * (sample - self.dispersion) / _DISPERSION_MEMORY
        self.last_surprise = surprise
        return known

    def _step_pid(self, error: Reals, lasting_gain: Reals) -> None:
        # Rebuilt on every tick, so that all of its state is in the checkpoint. There is no derivative
        # term: the error is mostly counting noise, which differencing would double.
        pid = _ArrayPID(
            1 - lasting_gain,
            lasting_gain,
            0.0,
            sample_time=None,
            time_fn=float,
            starting_output=self.integral,
        )
        pid(-error, dt=1.0)
        proportional, integral, _ = pid.components
        self.swing += proportional
        self.integral = np.clip(integral, -_MAX_CORRECTION, _MAX_CORRECTION)

    def _narrow(
        self,
        rows: Ints | slice,
        lasting: Reals,
        fading: Reals,
        priced: Reals,
        learned: Reals,
    ) -> None:
        """Shrink the covariance, given each part's covariance with a measurement and that one's precision."""
        lasting_gain, fading_gain = lasting * learned, fading * learned
        self.variance[rows] -= lasting_gain * lasting
        self.integral_swing[rows] -= lasting_gain * fading
        self.integral_price[rows] -= lasting_gain * priced
        self.swing_variance[rows] -= fading_gain * fading
        self.swing_price[rows] -= fading_gain * priced
        self.price_variance[rows] -= priced * priced * learned

    def _follow_market(
        self,
        markets: Markets,
        surplus: Reals,
        expected: Reals,
        lasting: Reals,
        fading: Reals,
    ) -> None:
        """Add the market's movement, as far as the campaign's own evidence has not already shown it."""
        exposure = self.integral_shared + self.swing_shared
        movement, doubt_kept = markets.movement(exposure, surplus, expected)
        absorbed = exposure * expected
        self.integral_shared -= lasting * absorbed
        self.swing_shared -= fading * absorbed
        self.integral += self.integral_shared * movement
        self.swing += self.swing_shared * movement
        self.integral_shared = markets.drift(
            self.integral_shared * doubt_kept, _SHARED_DRIFT_PER_30_DAYS
        )
        self.swing_shared *= doubt_kept

    def _look_for_jumps(self, observed: Reals, predicted: Reals, valid: Bools) -> None:
        shrink = 1 / (
            1
            + predicted
            * (self.variance + 2 * self.integral_swing + self.swing_variance)
        )
        surplus, expected = (observed - predicted) * shrink, predicted * shrink
        keep = _LEAN_MEMORY / (_LEAN_MEMORY + expected)
        self.lean = keep * self.lean + surplus
        self.lean_evidence = keep * keep * self.lean_evidence + expected
        rows = np.flatnonzero(
            (self.lean * self.lean > _JUMP_SCORE * (self.lean_evidence + 1)) & valid
        )
        lean, evidence = self.lean[rows], self.lean_evidence[rows] + 1
        unexplained = (lean * lean - _JUMP_SCORE * evidence) / (evidence * evidence)
        self.variance[rows] += np.clip(
            NO_CURVE_VARIANCE - self.variance[rows], 0.0, unexplained
        )
        self.lean[rows] = np.sign(lean) * np.sqrt(_JUMP_SCORE * evidence)
