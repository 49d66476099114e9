"""Finding regimes with nothing told: a sticky HMM over features at the regimes' own time scale."""

from statewise.segment.segmenter import Segmenter

__all__ = ["Segmenter"]
