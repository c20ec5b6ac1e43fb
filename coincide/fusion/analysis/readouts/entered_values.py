"""The values of one reference or label, as they were entered. They are the user's labour, so they outlive all else.

Both tables have the columns `t_ns` (the value's stamp), `known_ns` (when it became known), `value` (a quantity's
channels, or the number of a class), `side` (-1 or 1 for a bound) and `run_start_ns` (where the straight run starts that
may be an interpolation). A waiting value also has `is_sifted`, and an entered one the `number` of the tuple that it is
matched with. Both stand in the order in which they became known.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from coincide.fusion.analysis.readouts import moments
from coincide.fusion.analysis.readouts.corners import Corners, lie_within
from coincide.fusion.analysis.readouts.feature_history import FeatureHistory
from coincide.fusion.analysis.readouts.moments import Moments
from coincide.fusion.analysis.readouts.parsing import MAX_CLASSES, Refusals, ValueRefusal, class_numbers, quantities
from coincide.fusion.analysis.readouts.sifting import Sieve
from coincide.fusion.events import Event, EventKind
from coincide.fusion.stats.columns import GrowingTable
from coincide.fusion.stored.readouts import CornersState, Point, ValuesState, Withdrawal
from coincide.fusion.values import Array, Stamps

MAX_VALUES = 4096
MAX_WAITING = 1 << 16
_MAX_SHOWN_CHARACTERS = 80


class OfferedValues(NamedTuple):
    """Values as they come, each with a row in `data`."""

    t_ns: Stamps
    known_ns: Stamps
    data: Array


class EnteredValues:
    def __init__(self, name: str, saved: ValuesState, *, is_label: bool) -> None:
        self.name = name
        self.is_label = is_label
        self.entered = _table_of(saved.entered)
        self.waiting = _table_of(saved.waiting)
        self.classes = list(saved.classes) or [""] * MAX_CLASSES
        self.thinned = saved.thinned
        self.refused = Counter({reason: saved.refused[reason] for reason in ValueRefusal if reason in saved.refused})
        self.last_problem = saved.last_problem
        self.sieve = Sieve(saved.sieve, is_label=is_label)
        self.interpolated = saved.interpolated
        self._corners = Corners(saved.corners)
        self._withdrawals = list(saved.withdrawals)
        self._has_unsifted = True

    @property
    def channels(self) -> int | None:
        return next((table.rows["value"].shape[1] for table in (self.entered, self.waiting) if len(table)), None)

    @property
    def next_ns(self) -> int | None:
        """When the first of the waiting values, or of the withdrawals, becomes known."""
        times = [int(self.waiting.rows["known_ns"][0])] if len(self.waiting) else []
        return min(times + [each.known_ns for each in self._withdrawals[:1]], default=None)

    def offer(self, offer: OfferedValues, *, is_typed: bool) -> list[Event]:
        """Values wait here until they are known and the tuples have caught up."""
        if self.is_label:
            values, refusals = class_numbers(offer.data, self.classes)
            sides = np.zeros(len(values), np.int8)
        else:
            values, sides, refusals = quantities(offer.data, self.channels)
        events = self.refuse(refusals, offer.t_ns, offer.data)
        is_sound = ~np.any([rows for _, rows in refusals], axis=0)
        if not is_sound.any():
            return events

        new = {
            "t_ns": offer.t_ns,
            "known_ns": offer.known_ns,
            "value": values,
            "side": sides,
            "run_start_ns": offer.t_ns,
            "is_sifted": np.full(len(values), is_typed),
        }
        if is_typed and len(self.waiting):
            self.waiting.keep(~np.isin(self.waiting.rows["t_ns"], offer.t_ns[is_sound]))
        unsorted_from = max(0, len(self.waiting) - 1)
        self.waiting.add(moments.take(new, is_sound))
        if (np.diff(self.waiting.rows["known_ns"][unsorted_from:]) < 0).any():
            self.waiting.keep(self.waiting.rows["known_ns"].argsort(kind="stable"))
        self._has_unsifted = True
        if len(self.waiting) > MAX_WAITING:
            rows = self.waiting.rows
            is_last = np.arange(len(self.waiting)) >= MAX_WAITING * 3 // 4
            events += self.refuse([(ValueRefusal.TOO_EARLY, is_last)], rows["t_ns"], self.shown(rows["value"]))
            self.waiting.keep(~is_last)
        return events

    def sift(self, period_ns: int) -> None:
        """Passes the source's new values through the sieve, which needs to know the pace of the tuples."""
        if not (self._has_unsifted and len(self.waiting)):
            return
        rows = self.waiting.rows | {"run_start_ns": self.waiting.rows["run_start_ns"].copy()}
        kept = rows["is_sifted"].copy()
        corners = []
        for place in np.flatnonzero(~kept).tolist():
            kept[place], found = self._sift_one(rows, place, period_ns)
            corners += [(place, corner) for corner in found]

        # A corner is known when the value that showed it is, so it takes that one's place in the queue.
        places = np.append(np.array([place for place, _ in corners], int), np.flatnonzero(kept))
        sifted = moments.take(rows, places) | {"is_sifted": np.ones(len(places), bool)}
        for row, (_, corner) in enumerate(corners):
            sifted["t_ns"][row] = sifted["run_start_ns"][row] = corner.t_ns
            sifted["value"][row] = corner.value
        self.waiting = GrowingTable(moments.take(sifted, places.argsort(kind="stable")))
        self._has_unsifted = False

    def withdrawn_before(self, known_ns: int, t_ns: int) -> Stamps:
        """The stamps of the entered values that were shown to be interpolated before such a value came, each once."""
        count = sum((each.known_ns, each.t_ns) < (known_ns, t_ns) for each in self._withdrawals)
        runs = [run for each in self._withdrawals[:count] for run in each.runs if len(run.tolerance) == self.channels]
        del self._withdrawals[:count]
        if not (runs and len(self.entered)):
            return np.zeros(0, np.int64)
        rows = self.entered.rows
        stamps = rows["t_ns"][lie_within(runs, rows["t_ns"], rows["value"])]
        self.interpolated += len(stamps)
        return stamps

    def take_due(self, past: FeatureHistory, until_ns: int) -> tuple[Moments, list[Event]]:
        """Takes out the waiting values that are known by then, and matches each with its tuple."""
        if not len(self.waiting):
            return {}, []
        rows = self.waiting.rows
        count = int(rows["known_ns"].searchsorted(until_ns, "right"))
        due = moments.take(rows, slice(count))
        self.waiting = GrowingTable(moments.take(rows, slice(count, None)))
        del due["is_sifted"]
        numbers = past.levels.find(due["t_ns"], past.period_ns)
        is_lost = numbers < 0
        events = []
        if is_lost.any():
            is_old = due["t_ns"] < past.levels.rows["t_ns"].min()
            is_new = np.array([self._twin(moments.take(due, slice(i, i + 1))) is None for i in range(count)])
            refusals = [
                (ValueRefusal.TOO_OLD, is_lost & is_new & is_old),
                (ValueRefusal.NO_TUPLE, is_lost & is_new & ~is_old),
            ]
            events = self.refuse(refusals, due["t_ns"], self.shown(due["value"]))
        return moments.take(due | {"number": numbers}, ~is_lost), events

    def on_run_of(self, place: int) -> Array:
        """Which of the values before that entered one lie on a straight run with it that may be an interpolation."""
        t_ns = self.entered.rows["t_ns"]
        run_start_ns = self.entered.rows["run_start_ns"][place]
        earlier_ns = t_ns[:place]
        return (run_start_ns < earlier_ns) & (earlier_ns < t_ns[place])

    def is_known(self, new: Moments) -> bool:
        """Whether that very value has been entered before, as when a source sends its last one again."""
        twin = self._twin(new)
        if twin is None:
            return False
        return all((self.entered.rows[key][twin] == new[key][0]).all() for key in ("value", "side"))

    def add(self, new: Moments) -> bool:
        """One value, which replaces any that has its stamp. Returns whether it did."""
        twin = self._twin(new)
        if twin is not None:
            self.entered.keep(np.arange(len(self.entered)) != twin)
        if len(self.entered) >= MAX_VALUES:
            self.thinned += len(self.entered) - MAX_VALUES * 3 // 4
            self.entered.keep(np.sort(self.subsample(np.arange(len(self.entered)), MAX_VALUES * 3 // 4)))
        self.entered.add(new)
        return twin is not None

    def remove(self, stamps: Stamps | None) -> int:
        """Those with those stamps, or all. Returns how many there were."""
        removed = 0
        used = set()
        for table in filter(len, (self.entered, self.waiting)):
            kept = np.zeros(len(table), bool) if stamps is None else ~np.isin(table.rows["t_ns"], stamps)
            removed += int((~kept).sum())
            table.keep(kept)
            used |= set(table.rows["value"][:, 0].tolist())
        self.classes = [name if number in used else "" for number, name in enumerate(self.classes)]
        return removed

    def subsample(self, places: Array, most: int) -> Array:
        """At most so many of those entered values, in order of time. Those nearest others of their class go first."""
        numbers = self.entered.rows["number"]
        classes = self.entered.rows["value"][:, 0] if self.is_label else np.zeros(len(numbers))
        kept = places[np.lexsort((numbers[places], classes[places]))]
        while len(kept) > max(most, 3):
            # Only every other one may go, so that no two neighbours go at once.
            before = kept[:-2:2]
            after = kept[2::2]
            gaps = np.where(classes[before] == classes[after], numbers[after] - numbers[before], np.inf)
            count = min(len(kept) - most, len(kept) // 4)
            most_crowded = gaps.argsort(kind="stable")[:count]
            kept = np.delete(kept, 1 + 2 * most_crowded)
        return kept[numbers[kept].argsort(kind="stable")]

    def shown(self, values: Array) -> Array:
        """As the user knows them: a class by its name."""
        return np.array(self.classes)[values.astype(int)] if self.is_label else values

    def words(self, new: Moments) -> list[str]:
        """One value as it would be typed."""
        side = {-1: "<", 0: "", 1: ">"}[new["side"].item()]
        return [f"{side}{channel}" for channel in self.shown(new["value"])[0].tolist()]

    def refuse(self, refusals: Refusals, t_ns: Stamps, data: Array) -> list[Event]:
        """There is an event for the 1st, the 10th and the 100th of each reason, and so on."""
        events = []
        for reason, rows in refusals:
            count = int(rows.sum())
            if not count:
                continue
            self.refused[reason] += count
            total = self.refused[reason]
            stamp = int(t_ns[rows][-1])
            channels = data[rows][-1].tolist()
            value = repr(channels[0] if len(channels) == 1 else channels)[:_MAX_SHOWN_CHARACTERS]
            self.last_problem = (
                f"{self.name}: the value {value} at t_ns = {stamp} was not used ({reason}, {total} so far). "
                f"{reason.meaning}"
            )
            latest_power_of_ten = 10 ** int(math.log10(total))
            if latest_power_of_ten > total - count:
                events.append(Event(stamp, EventKind.VALUE_REFUSED, self.name, str(reason), self.last_problem))
        return events

    def state(self) -> ValuesState:
        return ValuesState(
            entered=self.entered.rows,
            waiting=self.waiting.rows,
            classes=list(self.classes),
            thinned=self.thinned,
            refused={str(reason): count for reason, count in self.refused.items()},
            last_problem=self.last_problem,
            sieve=self.sieve.state(),
            corners=self._corners.state(),
            withdrawals=list(self._withdrawals),
            interpolated=self.interpolated,
        )

    def _sift_one(self, rows: Moments, place: int, period_ns: int) -> tuple[bool, list[Point]]:
        """Whether that waiting value passes as it is, and the corners that it has shown. Notes where its run starts."""
        t_ns = rows["t_ns"].item(place)
        value = rows["value"][place].tolist()
        side = float(rows["side"][place])
        if self.is_label or side:
            return self.sieve.passes(t_ns, [*value, side], period_ns), []

        if not self._corners.fits(value):
            self._corners = Corners(CornersState())
        was_found = self._corners.is_found
        passes = not was_found and self.sieve.passes(t_ns, [*value, side], period_ns)
        corners = self._corners.add(t_ns, value, is_used=passes)
        start_ns = self._corners.doubtful_since(period_ns)
        if start_ns is not None:
            rows["run_start_ns"][place] = start_ns
        if was_found:
            self.interpolated = max(0, self.interpolated + 1 - len(corners))
        elif self._corners.is_found:
            self.interpolated += passes
            self._withdrawals.append(Withdrawal(t_ns, rows["known_ns"].item(place), self._corners.straight_runs()))
        return passes and not self._corners.is_found, corners

    def _twin(self, new: Moments) -> int | None:
        """The place of the entered value with the same stamp. If the clock began again, that is another moment."""
        if not len(self.entered):
            return None
        rows = self.entered.rows
        is_same = rows["t_ns"] == new["t_ns"][0]
        if "number" in new:
            is_same &= np.abs(rows["number"] - new["number"][0]) <= 2
        return int(is_same.argmax()) if is_same.any() else None


def _table_of(saved: Moments) -> GrowingTable:
    """A value that was stored without a run is a run by itself."""
    if not saved:
        return GrowingTable()
    return GrowingTable({"run_start_ns": saved["t_ns"]} | saved)
