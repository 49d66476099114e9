"""A page's contents, and how they become one file."""

import html
import os
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

import statewise
from statewise.plot.style import visible
from statewise.report.tables import Table
from statewise.report.timeline import Timeline
from statewise.storage import write_atomically

_MOST_BYTES = 4_500_000  # so that a page can go by mail
_ASSETS = Path(__file__).parent / "assets"
_SCRIPTS = ("series.js", "text.js", "axis.js", "timeline.js", "reading.js", "tables.js", "page.js")
_NOTEBOOK_PIXELS = 900


@dataclass(repr=False)
class Page:
    """A report. Save it, or end a notebook's cell with it.

    Attributes
    ----------
    headline : str
        The finding in one line.
    finding : list of str
        The finding in full.
    timeline : Timeline
        The readings and the answers, row by row.
    doubts : list of str
        What the reader should not take on trust.
    answer : Table or None
        The table that stands above the timeline.
    tables : list of Table
        Those below it. Each has a `heading`, and its rows as a Polars `frame`.
    key : list of (str, str)
        A colour and a sentence for each state.
    notes : list of str
        The part for the analyst: how the answer was found, and what to try.
    source : str
        What the page is about, such as a file's name. It stands above the headline.

    Examples
    --------
    >>> x = np.repeat([0.0, 6, 0], 50) + np.random.default_rng(0).normal(size=150)
    >>> page = sw.report.segment(sw.HMM(2).fit(x), x)
    >>> page.source = "Pump 7"
    >>> page.save("pump.html")
    """

    headline: str
    finding: list[str]
    timeline: Timeline
    doubts: list[str]
    answer: Table | None = None
    tables: list[Table] = field(default_factory=list)
    key: list[tuple[str, str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    source: str = ""

    def html(self) -> str:
        """Make the whole page.

        Returns
        -------
        str
            HTML that asks for nothing from the network, and whose policy forbids that as well.
        """
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
        )
        templates.filters["visible"] = visible
        render = partial(
            templates.get_template("page.html").render,
            page=self,
            tables=[table.packed() for table in filter(None, [self.answer, *self.tables])],
            scripts=[Markup((_ASSETS / name).read_text(encoding="utf-8")) for name in _SCRIPTS],
            version=statewise.__version__,
        )
        without_timeline = render(timeline={"bin": 1, "clock": None, "omitted": 0})
        return render(timeline=self.timeline.packed(_MOST_BYTES - len(without_timeline.encode())))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one file.

        Parameters
        ----------
        path : str or Path
            The file to write. A failure leaves any earlier file whole.
        """
        content = self.html().encode()
        with write_atomically(path) as file:
            file.write(content)

    def __repr__(self) -> str:
        return "\n".join(map(visible, [self.headline, *self.finding, *(text for _, text in self.key), *self.doubts]))

    def _repr_html_(self) -> str:
        """The page in a frame of its own, so that it and the notebook cannot touch each other."""
        frame = f'sandbox="allow-scripts allow-downloads" width="100%" height="{_NOTEBOOK_PIXELS}" style="border: 0"'
        return f'<iframe title="statewise report" {frame} srcdoc="{html.escape(self.html())}"></iframe>'
