"""Sequences that differ from each other: in clusters, or unit by unit."""

from statewise.cluster.clusterer import Clusterer
from statewise.cluster.pooled import Pooled

__all__ = ["Clusterer", "Pooled"]
