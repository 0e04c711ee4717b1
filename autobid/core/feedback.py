"""The PID on the spend curve's error, with its gain scheduled by evidence as a Kalman filter's is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from simple_pid import PID

from autobid.core.arrays import Bools, Floats
from autobid.core.columns import Columns, column

# simple-pid is typed for floats but works on arrays, as long as it has no output limits. A test pins that.
_ArrayPID: Any = PID

NO_CURVE_VARIANCE = 1.0
_TRAFFIC_NOISE = 0.02  # the relative variance of a tick's traffic, which no number of events averages out
_DRIFT_PER_30_DAYS = 0.05  # how much the variance of the correction grows
_DRIFT_PER_PERIOD = 0.05  # a short period has no time to wait out a drift
_PROPORTIONAL_SHARE = 0.02
_MAX_CORRECTION = 30.0
_LEAN_MEMORY = 150.0  # in units of evidence
_JUMP_SCORE = 5.0


@dataclass
class Feedback(Columns):
    integral: Floats = column(0.0)
    proportional: Floats = column(0.0)
    variance: Floats = column(NO_CURVE_VARIANCE)
    """Of the correction."""
    evidence: Floats = column(0.0)
    """How many clicks' or impressions' worth has been observed, or was expected."""
    lean: Floats = column(0.0)
    """Recent errors, added up. Too many of one sign mean that the market has jumped."""
    lean_evidence: Floats = column(0.0)

    @property
    def correction(self) -> Floats:
        """The log of real spend over the curve's."""
        return self.integral + self.proportional

    def drift(self, traffic_past: Floats, period_traffic: Floats) -> None:
        growth = traffic_past * (_DRIFT_PER_30_DAYS + _DRIFT_PER_PERIOD / period_traffic)
        self.variance = np.minimum(self.variance + growth, NO_CURVE_VARIANCE)

    def learn(
        self, observed_micros: Floats, predicted_micros: Floats, unit_micros: Floats, valid: Bools
    ) -> None:
        """Move the correction by what was spent against what the corrected curve predicted."""
        weight = valid / (unit_micros + _TRAFFIC_NOISE * np.maximum(predicted_micros, observed_micros))
        observed, predicted = observed_micros * weight, predicted_micros * weight
        self._look_for_jumps(observed - predicted, predicted, valid)
        precision = 1 / self.variance
        step = np.log((precision + observed) / (precision + predicted))
        # One unit on each side keeps the error finite when nothing was spent.
        error = np.log((1 + observed) / (1 + predicted))
        assert np.isfinite(error).all(), "one NaN would poison the integral for good"
        gain = np.abs(step) / (np.abs(error) + 1e-300)
        # Rebuilt on every tick, so that all of its state is in the checkpoint. There is no derivative
        # term: the error is mostly counting noise, which differencing would double.
        pid = _ArrayPID(
            _PROPORTIONAL_SHARE * gain,
            gain,
            0.0,
            sample_time=None,
            time_fn=float,
            starting_output=self.integral,
        )
        pid(-error, dt=1.0)
        self.proportional, integral, _ = pid.components
        self.integral = np.clip(integral, -_MAX_CORRECTION, _MAX_CORRECTION)
        self.variance = 1 / (precision + (observed + predicted) / 2)
        self.evidence += np.maximum(observed, predicted)

    def _look_for_jumps(self, surplus: Floats, predicted: Floats, valid: Bools) -> None:
        keep = _LEAN_MEMORY / (_LEAN_MEMORY + predicted)
        self.lean = keep * self.lean + surplus
        self.lean_evidence = keep * keep * self.lean_evidence + predicted
        rows = np.flatnonzero((self.lean * self.lean > _JUMP_SCORE * (self.lean_evidence + 1)) & valid)
        lean, evidence = self.lean[rows], self.lean_evidence[rows] + 1
        unexplained = (lean * lean - _JUMP_SCORE * evidence) / (evidence * evidence)
        self.variance[rows] = np.clip(unexplained / 4, self.variance[rows], NO_CURVE_VARIANCE)
        self.lean[rows] = np.sign(lean) * np.sqrt(_JUMP_SCORE * evidence)
