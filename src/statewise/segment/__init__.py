"""Finding regimes with nothing told: a sticky HMM over features at the regimes' own time scale."""

from statewise.segment.cleaning import signals_of
from statewise.segment.describing import Description
from statewise.segment.segmenter import Segmenter

__all__ = ["Description", "Segmenter", "signals_of"]
