"""MkDocs hooks: the home page and navigation from the README, a reference page for each public name, and figures.

A guide gets a picture by drawing one: each figure that a Python block leaves open is shown below that block.
"""

import base64
import contextlib
import io
import re
import tempfile
from pathlib import Path

import matplotlib
from matplotlib import pyplot
from mkdocs.structure.files import File

import statewise

README = (Path(__file__).parent.parent / "README.md").read_text(encoding="utf-8").replace("](docs/", "](")
PUBLIC = [name for name in dir(statewise) if not name.startswith("_")]
BLOCK = re.compile(r"^```python\n(.*?)^```\n", re.DOTALL | re.MULTILINE)
DRAWS = re.compile(r"\bsw\.plot\.|\bpyplot\.|\bplt\.")


def on_config(config):
    config.nav = [{"Home": "index.md"}]
    for section, links in re.findall(r"^\| (.+?) \| (\[.+) \|$", README, re.MULTILINE):
        config.nav.append({section.capitalize(): re.findall(r"\]\((.+?)\)", links)})
    config.nav.append({"API": [{name: f"api/{name}.md"} for name in sorted(PUBLIC, key=str.lower)]})


def on_files(files, config):
    files.append(File.generated(config, "index.md", content=README))
    for name in PUBLIC:
        files.append(File.generated(config, f"api/{name}.md", content=f"::: statewise.{name}"))


def on_page_markdown(markdown, page, **_):
    markdown = re.sub(r"\[([^]]+)\]\(\.\./([^)]+)\)", r"\1 (`\2`)", markdown)  # the site holds no other files
    last = max((block.start() for block in BLOCK.finditer(markdown) if DRAWS.search(block[1])), default=-1)
    namespace = {"__name__": "manual"}

    def with_figures(block):
        if block.start() <= last:
            exec(compile(block[1], page.file.src_uri, "exec"), namespace)
        return block[0] + "".join(map(_take_figure, pyplot.get_fignums()))

    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()):
        return BLOCK.sub(with_figures, markdown)


def _take_figure(number):
    pyplot.figure(number).savefig(image := io.BytesIO(), format="png", dpi=110)
    pyplot.close(number)
    source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
    return f'\n<p><img alt="The figure that this code draws" src="{source}"></p>\n'
