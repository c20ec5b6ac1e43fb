"""What the page remembers of the output: the latest rows as they were, and the whole run in outline."""

from collections import deque

import numpy as np

from coincide.daemon.page.trend import Trend
from coincide.fusion.values import NS_PER_S, Array, Rows, Tree

LATEST_ROWS = 600
MOST_NAMES = 8


class PageHistory:
    """Its time is that of the present segment. After a clock reset, what came before is moved to lie just before."""

    def __init__(self) -> None:
        self.latest: deque[Rows] = deque()
        """Runs of one space and segment, with at least LATEST_ROWS rows once there are that many."""
        self.lately, self.whole = Trend(sliding=True), Trend()
        self.origin_ns = 0
        """Where the trends' `t_s` is 0."""
        self.names: list[str] = []
        """The named moments that the trends follow."""
        self._count = 0
        self._unnoted: deque[Rows] = deque(maxlen=LATEST_ROWS)

    def add(self, rows: Rows) -> None:
        """On the serving path, so it only keeps a reference."""
        latest = self.latest
        if not latest:
            self.origin_ns = int(rows.t_ns[0])
        elif rows.segment != latest[-1].segment or rows.space != latest[-1].space:
            self.origin_ns += min(int(rows.t_ns[0]) - int(latest[-1].t_ns[-1]), 0)
            latest.clear()
            self._count = 0
        latest.append(rows)
        self._unnoted.append(rows)
        self._count += len(rows.t_ns)
        while self._count - len(latest[0].t_ns) >= LATEST_ROWS:
            self._count -= len(latest.popleft().t_ns)

    def note(self, status: Tree) -> None:
        """Adds a point to the trends, for the rows since the last call."""
        if not self._unnoted:
            return
        runs, self._unnoted = self._unnoted, deque(maxlen=LATEST_ROWS)
        self.names = list(runs[-1].named("similarity"))[:MOST_NAMES]
        is_calibrated = status["pair_auc"] is not None
        figures = {
            "t_s": (int(runs[-1].t_ns[-1]) - self.origin_ns) / NS_PER_S,
            "agreement": _mean([rows.agreement for rows in runs]) if is_calibrated else None,
            "threshold": status["agreement_threshold"],
            "auc": status["pair_auc"],
            "alarm": float(status["alarm"] is not None),
        }
        for name in self.names:
            figures[f"like {name}"] = _mean([rows.columns.get(f"similarity.{name}", np.empty(0)) for rows in runs])
        self.lately.add(figures)
        self.whole.add(figures)


def _mean(parts: list[Array]) -> float | None:
    values = np.concatenate(parts)
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None
