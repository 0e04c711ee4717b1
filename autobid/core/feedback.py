"""The PID on the spend curve's error, with its gains scheduled by evidence as a Kalman filter's are.

The log of real spend over the curve's has two parts: a lasting one, which the integral term holds, and a
swing that fades within hours, which the proportional term holds. Chasing a swing as if it would last
costs clicks, so it counts only for the share of the remaining period that it will cover.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from simple_pid import PID

from autobid.core.arrays import Bools, Floats
from autobid.core.columns import Columns, column

# simple-pid is typed for floats but works on arrays, as long as it has no output limits. A test pins that.
_ArrayPID: Any = PID

NO_CURVE_VARIANCE = 1.0
_TRAFFIC_NOISE = 0.01  # the relative variance of a tick's traffic, which no number of events averages out
_SWING_VARIANCE = 0.06
_SWING_HOURS = 2.0
_DRIFT_PER_30_DAYS = 0.05  # how much the variance of the lasting part grows
_DRIFT_PER_PERIOD = 0.05  # a short period has no time to wait out a drift
_MAX_CORRECTION = 30.0
_LEAN_MEMORY = 300.0  # in units of evidence
_JUMP_SCORE = 9.0


@dataclass
class Feedback(Columns):
    integral: Floats = column(0.0)
    swing: Floats = column(0.0)
    proportional: Floats = column(0.0)
    """The swing, averaged over the rest of the period."""
    variance: Floats = column(NO_CURVE_VARIANCE)
    """Of the integral."""
    swing_variance: Floats = column(_SWING_VARIANCE)
    covariance: Floats = column(0.0)
    evidence: Floats = column(0.0)
    """How many clicks' or impressions' worth has been observed, or was expected."""
    lean: Floats = column(0.0)
    """Recent errors, added up. Too many of one sign mean that the market has jumped."""
    lean_evidence: Floats = column(0.0)

    @property
    def present(self) -> Floats:
        """The log of real spend over the curve's, now."""
        return self.integral + self.swing

    @property
    def correction(self) -> Floats:
        """The same, over the rest of the period."""
        return self.integral + self.proportional

    def advance(self, hours: float, traffic_past: Floats, period_traffic: Floats) -> None:
        """Let time pass: the swing fades, and the market may drift."""
        keep = math.exp(-hours / _SWING_HOURS)
        self.swing *= keep
        self.covariance *= keep
        self.swing_variance = keep**2 * self.swing_variance + (1 - keep**2) * _SWING_VARIANCE
        growth = traffic_past * (_DRIFT_PER_30_DAYS + _DRIFT_PER_PERIOD / period_traffic)
        self.variance = np.minimum(self.variance + growth, NO_CURVE_VARIANCE)

    def look_ahead(self, traffic_left: Floats) -> None:
        swing_traffic = _SWING_HOURS / (30 * 24)
        self.proportional = self.swing * (swing_traffic / (swing_traffic + traffic_left))

    def learn(
        self, observed_micros: Floats, predicted_micros: Floats, unit_micros: Floats, valid: Bools
    ) -> None:
        """Move both terms by what was spent against what the corrected curve predicted."""
        weight = valid / (unit_micros + _TRAFFIC_NOISE * np.maximum(predicted_micros, observed_micros))
        observed, predicted = observed_micros * weight, predicted_micros * weight
        self._look_for_jumps(observed, predicted, valid)
        lasting, fading = self.variance + self.covariance, self.swing_variance + self.covariance
        total = lasting + fading
        # The log of observed over predicted, shrunk towards zero as far as the evidence is thin.
        error = np.log((1 + total * observed) / (1 + total * predicted))
        assert np.isfinite(error).all(), "one NaN would poison the integral for good"
        # Rebuilt on every tick, so that all of its state is in the checkpoint. There is no derivative
        # term: the error is mostly counting noise, which differencing would double.
        lasting_gain = lasting / total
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

        evidence = (observed + predicted) / 2
        self.evidence += evidence
        learned = evidence / (1 + total * evidence)
        self.variance -= lasting * lasting * learned
        self.covariance -= lasting * fading * learned
        self.swing_variance -= fading * fading * learned

    def _look_for_jumps(self, observed: Floats, predicted: Floats, valid: Bools) -> None:
        weight = 1 / (1 + predicted * (self.variance + 2 * self.covariance + self.swing_variance))
        evidence = predicted * weight
        keep = _LEAN_MEMORY / (_LEAN_MEMORY + evidence)
        self.lean = keep * self.lean + (observed - predicted) * weight
        self.lean_evidence = keep * keep * self.lean_evidence + evidence
        rows = np.flatnonzero((self.lean * self.lean > _JUMP_SCORE * (self.lean_evidence + 1)) & valid)
        lean, evidence = self.lean[rows], self.lean_evidence[rows] + 1
        unexplained = (lean * lean - _JUMP_SCORE * evidence) / (evidence * evidence)
        self.variance[rows] = np.minimum(self.variance[rows] + unexplained, NO_CURVE_VARIANCE)
        self.lean[rows] = np.sign(lean) * np.sqrt(_JUMP_SCORE * evidence)
