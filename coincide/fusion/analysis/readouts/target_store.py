"""The values of one reference or label, each with its moment. They are the user's labour, so they outlive models."""

from collections import Counter

import numpy as np
from msgspec import Struct

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.past import Past
from coincide.fusion.analysis.readouts.target_values import MAX_CLASSES, Refusal, Refusals, class_numbers, quantities
from coincide.fusion.stats.columns import Table
from coincide.fusion.values import Array, Block, Stamps

MOST_VALUES = 4096
LEAST_ROOM = 256
"""So many values are kept whatever the memory budget."""
MOST_WAITING = 1 << 16


class StoreState(Struct, frozen=True):
    values: Moments = {}
    waiting: Moments = {}
    classes: list[str] = []
    thinned: int = 0
    refused: dict[Refusal, int] = {}


class Refused(Struct, frozen=True):
    """The latest of some values that were refused for one reason."""

    reason: Refusal
    count: int
    t_ns: int
    value: str


class TargetStore:
    """In its table `t_ns` is the value's own stamp, and the column `value` holds a quantity or a class's number."""

    def __init__(self, state: StoreState, *, is_label: bool, limit_bytes: int) -> None:
        self.is_label, self.limit_bytes = is_label, limit_bytes
        self.thinned, self.refused = state.thinned, Counter(state.refused)
        self.classes = list(state.classes) or [""] * MAX_CLASSES
        self.values, self.waiting = Table(state.values), Table(state.waiting)

    @property
    def channels(self) -> int | None:
        return next((table.rows["value"].shape[1] for table in (self.values, self.waiting) if len(table)), None)

    def offer(self, block: Block) -> list[Refused]:
        """Values wait here until the tuples have caught up with them."""
        data = block.data.reshape(len(block.t_ns), -1)
        values, refusals = class_numbers(data, self.classes) if self.is_label else quantities(data, self.channels)
        sound = ~np.any([rows for _, rows in refusals], axis=0)
        if sound.any():
            self.waiting.add({"t_ns": block.t_ns[sound], "value": values[sound]})
        refused = self._refuse(refusals, block.t_ns, data)
        if len(self.waiting) > MOST_WAITING:
            t_ns = self.waiting.rows["t_ns"]
            latest = t_ns.argsort().argsort() >= MOST_WAITING * 3 // 4
            refused += self._refuse([(Refusal.TOO_EARLY, latest)], t_ns, self.shown(self.waiting.rows["value"]))
            self.waiting.keep(~latest)
        return refused

    def match(self, past: Past, *, is_last: bool) -> tuple[Moments, list[Refused]]:
        """Takes out the waiting values whose time has come, and gives them their moments."""
        if not len(self.waiting) or past.latest_ns is None:
            return {}, []
        is_due = (self.waiting.rows["t_ns"] <= past.latest_ns) | is_last
        if not is_due.any():
            return {}, []
        due = moments.take(self.waiting.rows, is_due)
        self.waiting.keep(~is_due)
        t_ns, history = due["t_ns"], past.history
        rows = history.find(t_ns, past.period_ns)
        is_old = t_ns < history.rows["t_ns"].min()
        refusals = [(Refusal.TOO_OLD, (rows < 0) & is_old), (Refusal.NO_TUPLE, (rows < 0) & ~is_old)]
        # The last of each stamp, and no more than could be kept.
        _, last = np.unique(t_ns[::-1], return_index=True)
        kept = (len(t_ns) - 1 - last)[rows[::-1][last] >= 0]
        found = {"number": history.rows["number"][rows[kept]], "value": due["value"][kept]}
        spread = kept[self.spread(found, self._room(history.rows))]
        self.thinned += len(kept) - len(spread)
        matched = moments.take(history.rows, rows[spread]) | moments.take(due, spread)
        return matched, self._refuse(refusals, t_ns, self.shown(due["value"]))

    def add(self, new: Moments) -> Array:
        """A value replaces any that has its stamp. Returns which of the new ones did."""
        replaces = np.zeros(moments.count(new), bool)
        if len(self.values) and len(twins := np.flatnonzero(np.isin(self.values.rows["t_ns"], new["t_ns"]))):
            same = np.all([self.values.rows[key][twins, None] == new[key] for key in ("t_ns", "segment")], axis=0)
            self.values.keep(np.delete(np.arange(len(self.values)), twins[same.any(1)]))
            replaces = same.any(0)
        self.values.add(new)
        if (count := len(self.values)) > (room := self._room(new)):
            self.values.keep(self.spread(self.values.rows, room * 3 // 4))
            self.thinned += count - len(self.values)
        return replaces

    def remove(self, t_ns: int | None) -> int:
        """Those with that stamp, or all. Returns how many there were."""
        removed, used = 0, set()
        for table in filter(len, (self.values, self.waiting)):
            kept = np.zeros(len(table), bool) if t_ns is None else table.rows["t_ns"] != t_ns
            removed += int((~kept).sum())
            table.keep(kept)
            used |= set(table.rows["value"][:, 0].tolist())
        self.classes = [name if number in used else "" for number, name in enumerate(self.classes)]
        return removed

    def spread(self, rows: Moments, most: int) -> Array:
        """At most so many of those rows, in order of time. The ones to go lie closest to others of their class."""
        numbers = rows["number"]
        classes = rows["value"][:, 0] if self.is_label else np.zeros(len(numbers))
        kept = np.lexsort((numbers, classes))
        while len(kept) > most:
            before, after = kept[:-2:2], kept[2::2]  # of every other row, so that no two neighbours go at once
            gaps = np.where(classes[before] == classes[after], numbers[after] - numbers[before], np.inf)
            kept = np.delete(kept, 1 + 2 * gaps.argsort(kind="stable")[: min(len(kept) - most, len(kept) // 4)])
        return kept[numbers[kept].argsort(kind="stable")]

    def shown(self, values: Array) -> Array:
        """As the user knows them: a class by its name, which is empty for NaN."""
        if not self.is_label:
            return values
        return np.array([*self.classes, ""])[np.nan_to_num(values, nan=-1).astype(int)]

    def state(self) -> StoreState:
        tables = self.values.rows, self.waiting.rows
        return StoreState(*tables, list(self.classes), self.thinned, dict(self.refused))

    def _room(self, like: Moments) -> int:
        return max(LEAST_ROOM, min(MOST_VALUES, self.limit_bytes // moments.row_bytes(like)))

    def _refuse(self, refusals: Refusals, t_ns: Stamps, data: Array) -> list[Refused]:
        refused = []
        for reason, rows in refusals:
            if count := int(rows.sum()):
                self.refused[reason] += count
                value = data[rows][-1].tolist()
                refused.append(
                    Refused(reason, count, int(t_ns[rows][-1]), repr(value[0] if len(value) == 1 else value))
                )
        return refused
