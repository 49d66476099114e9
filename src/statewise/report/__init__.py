"""One self-contained HTML page about a result: the finding, a timeline, and what to doubt."""

from statewise.report.page import Page, Table

__all__ = ["Page", "Table"]
