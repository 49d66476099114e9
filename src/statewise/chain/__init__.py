"""How states follow each other."""

from statewise.chain.build import ChainArguments, build_chain
from statewise.chain.driven import Driven
from statewise.chain.durations import Durations
from statewise.chain.higher import HigherOrder
from statewise.chain.markov import Chain
from statewise.chain.semimarkov import SemiMarkov
from statewise.chain.substates import Substates

__all__ = ["Chain", "ChainArguments", "Driven", "Durations", "HigherOrder", "SemiMarkov", "Substates", "build_chain"]
