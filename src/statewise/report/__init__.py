"""Reports: a self-contained HTML page about a result, with the finding, what to doubt, a timeline and tables."""

from statewise.report.alarms import monitor
from statewise.report.candidates import select
from statewise.report.evaluation import evaluate
from statewise.report.fleet import life
from statewise.report.page import Page
from statewise.report.states import segment
from statewise.report.verdicts import diagnose

__all__ = ["Page", "diagnose", "evaluate", "life", "monitor", "segment", "select"]
