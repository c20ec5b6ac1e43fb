"""What the page remembers of the output: the latest rows as they were, and the whole run in outline."""

from collections import deque
from time import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coincide.daemon.page.columns import ChartColumns, known_mean
from coincide.daemon.page.tags import TagHistory
from coincide.daemon.page.trend import Trend
from coincide.fusion.values import NS_PER_S, Array, Rows, Stamps, Tree

if TYPE_CHECKING:
    from coincide.fusion.core import Core

LATEST_ROWS = 600
FOLLOWED_KINDS = ("variable.", "readout.", "low.", "high.", "beyond.", "similarity.", "novelty")
_MAX_AVERAGED_RUNS = 16


class Noted(NamedTuple):
    """The rows that a point of the trends was made of."""

    t_ns: Stamps
    columns: dict[str, Array]


class PageHistory:
    """Its time is that of the present segment. After a clock reset, what came before is moved to lie just before."""

    def __init__(self, core: "Core | None" = None) -> None:
        """The core is asked for what no row holds: the entered values, and each tag's reading and expected value."""
        self.core = core
        self.latest: deque[Rows] = deque()
        """Runs of one space and segment, with at least LATEST_ROWS rows once there are that many."""
        self.lately = Trend(sliding=True)
        self.whole = Trend()
        self.columns = ChartColumns()
        self.tags = TagHistory(self.lately, self.whole)
        self.followed: list[str] = []
        """The columns that the trends have."""
        self.origin_ns = 0
        """Where the trends' `t_s` is 0."""
        self.was_rewound = False
        """Whether one stamp may now stand for two moments."""
        self._count = 0
        self._unnoted: deque[Rows] = deque(maxlen=LATEST_ROWS)
        self._told: dict[int, tuple[Tree, float]] = {}

    def add(self, rows: Rows) -> None:
        """On the serving path, so it only keeps a reference. All else runs on the Analyzer's thread."""
        latest = self.latest
        if not latest:
            self.origin_ns = int(rows.t_ns[0])
        elif _place(rows) != _place(latest[-1]):
            step_ns = int(rows.t_ns[0]) - int(latest[-1].t_ns[-1])
            if step_ns < 0:
                self.origin_ns = self.origin_ns + step_ns
                self.was_rewound = True
            latest.clear()
            self._count = 0
        latest.append(rows)
        self._unnoted.append(rows)
        self._count += len(rows.t_ns)
        while self._count - len(latest[0].t_ns) >= LATEST_ROWS:
            self._count -= len(latest.popleft().t_ns)

    def note(self, status: Tree) -> Noted | None:
        """Adds a point to the trends, for the rows since the last call."""
        self.event_times_s(status.get("events", []))
        if not self._unnoted:
            return None
        unnoted = self._unnoted
        self._unnoted = deque(maxlen=LATEST_ROWS)
        runs = list(unnoted)
        is_calibrated = status["pair_auc"] is not None
        figures = {
            "t_s": (int(runs[-1].t_ns[-1]) - self.origin_ns) / NS_PER_S,
            "agreement": known_mean(np.concatenate([rows.agreement for rows in runs])) if is_calibrated else None,
            "threshold": status["agreement_threshold"],
            "auc": status["pair_auc"],
            "alarm": float(status["alarm"] is not None),
        }
        some = runs[:: -1 - len(runs) // _MAX_AVERAGED_RUNS][::-1]
        columns = self.columns.of(some, [name for name in runs[-1].columns if name.startswith(FOLLOWED_KINDS)])
        self.followed = list(columns)
        figures |= {name: known_mean(values) for name, values in columns.items()}
        comparison = self.core.analyzer.comparison() if self.core else None
        figures |= self.tags.figures(comparison)
        self.lately.add(figures)
        self.whole.add(figures)
        return Noted(np.concatenate([rows.t_ns for rows in some]), columns)

    def event_times_s(self, events: list[Tree]) -> list[float]:
        """When each was first seen, by this machine's clock. Its own stamp stands still while no tuples form."""
        self._told = {id(event): self._told.get(id(event), (event, time())) for event in events}
        return [self._told[id(event)][1] for event in events]


def _place(rows: Rows) -> tuple[object, ...]:
    """Rows can be drawn together only while this stays the same."""
    return rows.segment, rows.space, rows.sensors.keys()
