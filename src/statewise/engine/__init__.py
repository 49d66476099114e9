"""Exact recursions on plain arrays. The engine knows no model class: it takes a `Graph` and an `EmissionLikelihood`."""

from statewise.engine.graph import Graph
from statewise.engine.inference import Expectation, Inference
from statewise.engine.likelihood import EmissionLikelihood, Labels, Statistics, add_statistics
from statewise.engine.rowwise import log_densities, tally
from statewise.engine.workspace import Workspace

__all__ = [
    "EmissionLikelihood",
    "Expectation",
    "Graph",
    "Inference",
    "Labels",
    "Statistics",
    "Workspace",
    "add_statistics",
    "log_densities",
    "tally",
]
