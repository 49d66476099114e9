"""A page's contents, and how they become one file."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

import statewise
from statewise.plot.style import visible
from statewise.report.timeline import Timeline
from statewise.storage import write_atomically

_MOST_BYTES = 4_500_000  # so that a page can go by mail
_ASSETS = Path(__file__).parent / "assets"
_CHART_LIBRARY = ("bokeh.min.js", "bokeh-api.min.js")
_OWN_SCRIPTS = ("series.js", "timeline.js")


class Table(NamedTuple):
    """Cells as text. `shape` counts the rows and columns that were left out too."""

    heading: str
    columns: list[str]
    rows: list[Any]
    shape: tuple[int, int]


class Picture(NamedTuple):
    """A figure as an SVG address."""

    heading: str
    address: str

    @classmethod
    def drawn(cls, heading: str, draw: Callable[..., Any], height: float = 3.2) -> "Picture":
        """What `draw(ax=...)` puts on axes `height` inches tall. Its text is set by the browser, in any script."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        file = io.BytesIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "statewise"}), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure((11, height), layout="constrained")
            draw(ax=figure.subplots()).spines[["top", "right"]].set_visible(False)
            figure.savefig(file, format="svg", metadata={"Date": None})
        return cls(heading, "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode())


@dataclass
class Page:
    """`headline` and `finding` say in plain words what was found, `notes` how, and `source` in which files."""

    headline: str
    finding: list[str]
    timeline: Timeline
    doubts: list[str]
    pictures: list[Picture] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    source: str = ""

    def html(self) -> str:
        """The whole page. It asks for nothing from the network, and its policy forbids that as well."""
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True, undefined=jinja2.StrictUndefined
        )
        templates.filters["visible"] = visible
        library = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
        files = [*(library / name for name in _CHART_LIBRARY), *(_ASSETS / name for name in _OWN_SCRIPTS)]
        scripts = [Markup(file.read_text(encoding="utf-8")) for file in files]
        render = partial(
            templates.get_template("page.html").render, page=self, scripts=scripts, version=statewise.__version__
        )
        without_data = render(timeline={"bin": 1, "clock": None, "omitted": 0})
        return render(timeline=self.timeline.packed(_MOST_BYTES - len(without_data.encode())))

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A failure leaves any earlier file whole."""
        content = self.html().encode()
        with write_atomically(path) as file:
            file.write(content)
