"""The page and the report are one HTML file, with every script and style inside it. Only the report holds data."""

import base64
import hashlib
from importlib.resources import files
from string import Template

import msgspec

from coincide.fusion.analysis.readouts.status import MIN_VALUES
from coincide.fusion.values import Tree

_STYLES = ("uplot/uPlot.min.css", "page.css", "operator.css")
_SCRIPTS = (
    "uplot/uPlot.iife.min.js",
    "words.js",
    "verdict.js",
    "elements.js",
    "charts.js",
    "variables.js",
    "readouts.js",
    "tags.js",
    "panels.js",
)


def live_document() -> str:
    return _document(("orders.js", "alarms.js", "history.js", "live.js"), _asset("operator.html"), "", None)


def report_document(data: Tree) -> str:
    return _document(("findings.js", "excerpts.js", "report.js"), _asset("excerpts.html"), _asset("report.html"), data)


def page_style() -> str:
    """For other documents that are to look like these."""
    return _asset("page.css")


def _document(own_scripts: tuple[str, ...], first_panels: str, more_panels: str, data: Tree | None) -> str:
    licence = f"/* uPlot:\n{_asset('uplot/LICENSE')}*/"
    constants = f"const MIN_VALUES = {MIN_VALUES};"
    script = "\n".join([licence, constants, *map(_asset, (*_SCRIPTS, *own_scripts))])
    return Template(_asset("page.html")).substitute(
        style="\n".join(map(_asset, _STYLES)),
        script=script,
        # The browser runs this script and no other, whatever a name in the data may hold.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        first_panels=first_panels,
        more_panels=more_panels,
        data=msgspec.json.encode(data).decode().replace("<", r"\u003c"),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text(encoding="utf-8")
