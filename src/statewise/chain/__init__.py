"""How states follow each other."""

from statewise.chain.build import ChainArguments, build_chain
from statewise.chain.markov import Chain

__all__ = ["Chain", "ChainArguments", "build_chain"]
