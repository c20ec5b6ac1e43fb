"""The fleet's ranking: as a page with no script, as columns for a file, and in closing words."""

import re
from collections import Counter
from collections.abc import Sequence
from html import escape
from typing import NamedTuple
from urllib.parse import quote

import numpy as np

from coincide.adapters.results import Columns
from coincide.adapters.times import moment
from coincide.daemon.page.document import page_style
from coincide.offline.fleet.attention import STRIP_CELLS, Need, RigDigest
from coincide.text import printable

MAX_RIGS_ON_THE_PAGE = 1000
MAX_RIGS_IN_WORDS = 20


class _Look(NamedTuple):
    title: str
    tone: str


_LOOKS = {
    Need.ALARM: _Look("In alarm", "bad"),
    Need.FAILED: _Look("Not replayed", "bad"),
    Need.UNWATCHED: _Look("Not fully watched", "doubt"),
    Need.PAST_ALARM: _Look("Past alarm", "doubt"),
    Need.NOVEL: _Look("Unusual process", "calm"),
    Need.NONE: _Look("Nothing found", "good"),
}
_STYLE = """
a { color: inherit; }
td:first-child { min-width: 8em; }
.flag { white-space: nowrap; }
td:last-child { width: 28%; }
td small { display: flex; gap: 12px; justify-content: space-between; font-size: 12px; }
svg { display: block; width: 100%; height: 14px; margin-top: 3px; border-radius: 3px; background: var(--grid); }
.a { fill: var(--bad); }
.n { fill: var(--doubt); }
@media (max-width: 860px) { td:nth-child(n + 3) { grid-column: 1 / -1; width: auto; } }
"""


def ranking_columns(digests: Sequence[RigDigest]) -> Columns:
    keys = ("rig", "need", "alarms", "alarm_s", "novel_s", "rows", "reason")
    return {key: np.array([getattr(digest, key) for digest in digests]) for key in keys}


def closing_words(digests: Sequence[RigDigest]) -> str:
    """Every rig that failed is named."""
    needy = [digest for digest in digests[:MAX_RIGS_IN_WORDS] if digest.need != Need.NONE]
    needy += [digest for digest in digests[MAX_RIGS_IN_WORDS:] if digest.need == Need.FAILED]
    lines = [f"{digest.rig}: {_LOOKS[digest.need].title.lower()}. {digest.reason}" for digest in needy]
    counts = Counter(digest.need for digest in digests)
    lines.append(" ".join(f"{_LOOKS[need].title}: {count:,}." for need, count in counts.items()))
    return "\n".join(map(printable, lines))


def document(digests: Sequence[RigDigest], source: str, page_of_a_rig: str) -> str:
    """`page_of_a_rig` is the name of the file in a rig's folder to which its name leads."""
    counts = Counter(digest.need for digest in digests)
    pressing = counts[Need.ALARM] + counts[Need.FAILED] + counts[Need.UNWATCHED]
    headline = f"{pressing:,} of {len(digests):,} rigs {'needs' if pressing == 1 else 'need'} attention"
    tone = _LOOKS[digests[0].need].tone if pressing else "good"
    figures = "".join(f"<div><dt>{_LOOKS[need].title}</dt><dd>{count:,}</dd></div>" for need, count in counts.items())
    rows = "\n".join(_row(digest, page_of_a_rig) for digest in digests[:MAX_RIGS_ON_THE_PAGE])
    rest = len(digests) - MAX_RIGS_ON_THE_PAGE
    more = f'<p><a href="rigs.csv">rigs.csv</a> has the other {rest:,}.</p>' if rest > 0 else ""
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>coincide fleet</title>
<style>{page_style()}{_STYLE}</style>
</head>
<body>
<header><span class="brand">coincide</span><span id="source">{_text(source)}</span></header>
<main>
<section id="verdict" class="{tone}"><div><h1>{headline}</h1></div><dl id="figures">{figures}</dl></section>
<section>
<h2>Rigs, the most pressing first</h2>
<p>Each bar is a rig's whole recording, with alarms in red and an unusual process in amber. Dates are in UTC.
<a href="episodes.csv">episodes.csv</a> lists every episode.</p>
<table>
<thead><tr><th>Rig</th><th>State</th><th>Why</th><th>When</th></tr></thead>
<tbody>
{rows}
</tbody>
</table>
{more}
</section>
</main>
</body>
</html>
"""


def _row(digest: RigDigest, page_of_a_rig: str) -> str:
    name = _text(digest.rig)
    if digest.need != Need.FAILED:
        name = f'<a href="rigs/{quote(digest.rig, safe="")}/{page_of_a_rig}">{name}</a>'
    look = _LOOKS[digest.need]
    state = f'<span class="flag dot {look.tone}">{look.title}</span>'
    cells = (name, state, _text(digest.reason), _timeline(digest))
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _timeline(digest: RigDigest) -> str:
    if not digest.span_ns:
        return ""
    runs = re.finditer("a+|n+", digest.strip)
    marks = "".join(f'<rect class="{run[0][0]}" x="{run.start()}" width="{len(run[0])}" height="1"/>' for run in runs)
    ends = "".join(f"<span>{moment(t_ns).rsplit(':', 1)[0]}</span>" for t_ns in digest.span_ns)
    return f'<svg viewBox="0 0 {STRIP_CELLS} 1" preserveAspectRatio="none">{marks}</svg><small>{ends}</small>'


def _text(words: str) -> str:
    return escape(printable(words))
