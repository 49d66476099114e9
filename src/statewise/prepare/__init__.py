"""Transformers that prepare sequences for a model.

None crosses the end of a sequence, and none looks ahead unless asked to.
"""

from statewise.prepare.bearings import Bearing
from statewise.prepare.continuation import Continuation
from statewise.prepare.moving import Deltas, Detrend, Difference, FillGaps, LogReturns, MovingMedian, Stability
from statewise.prepare.recipes import apply_steps, fit_steps, from_text
from statewise.prepare.reducing import PCA, Blend, Quantise
from statewise.prepare.scaling import Angles, Scale
from statewise.prepare.spectra import MFCC, VibrationFeatures
from statewise.prepare.step import Step
from statewise.prepare.windows import Windows

__all__ = [
    "MFCC",
    "PCA",
    "Angles",
    "Bearing",
    "Blend",
    "Continuation",
    "Deltas",
    "Detrend",
    "Difference",
    "FillGaps",
    "LogReturns",
    "MovingMedian",
    "Quantise",
    "Scale",
    "Stability",
    "Step",
    "VibrationFeatures",
    "Windows",
    "apply_steps",
    "fit_steps",
    "from_text",
]
