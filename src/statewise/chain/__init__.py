"""How the hidden states follow each other: the contract `Chain`, and the built-in chains."""

from statewise.chain.build import ChainArguments, build_chain, first_order
from statewise.chain.driven import input_moments
from statewise.chain.durations import Durations
from statewise.chain.markov import Chain

__all__ = ["Chain", "ChainArguments", "Durations", "build_chain", "first_order", "input_moments"]
