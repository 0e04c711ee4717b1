"""The click model: online logistic regression on hashed features, its checks, and fair prices."""

from autobid.models.ctr.calibration import Check, check
from autobid.models.ctr.model import ClickModel
from autobid.models.ctr.pricing import FairPrice, Pricer
from autobid.models.ctr.training import Training, TrainingProgress, train
from autobid.models.ctr.training import TrainingSettings as Settings

__all__ = [
    "Check",
    "ClickModel",
    "FairPrice",
    "Pricer",
    "Settings",
    "Training",
    "TrainingProgress",
    "check",
    "train",
]
