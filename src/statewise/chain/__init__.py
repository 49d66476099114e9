"""How the hidden states follow each other: the contract `Chain`, and the built-in chains."""

from statewise.chain.build import ChainArguments, build_chain, first_order
from statewise.chain.continuous import Continuous
from statewise.chain.durations import Durations
from statewise.chain.inputs import input_moments
from statewise.chain.markov import Chain

__all__ = ["Chain", "ChainArguments", "Continuous", "Durations", "build_chain", "first_order", "input_moments"]
