"""Conformance suites for your own emissions and chains. The built-in ones pass them too."""

from statewise.testing.chains import check_chain
from statewise.testing.emissions import check_emission

__all__ = ["check_chain", "check_emission"]
