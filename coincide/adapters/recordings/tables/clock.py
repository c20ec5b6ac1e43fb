"""Reads a table's time exactly. Where its unit or the order of its dates is in doubt, it asks."""

import re
from collections import Counter
from fractions import Fraction

import numpy as np
import polars as pl

from coincide.adapters.recordings.stream import DAY_NS, MAX_STAMP_NS, days_from_the_present, unit_ns
from coincide.adapters.recordings.tables import dates, header, numbers
from coincide.adapters.recordings.tables.layout import TableLayout
from coincide.adapters.recordings.tables.time_columns import Axis
from coincide.adapters.recordings.time_words import SCALES_NS, TIME_WORDS, TimeUnit, time_unit, words_of
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S

_DECIMALS = 12


class TableClock:
    """Without an axis, or with `time_source = "counter"`, time is the number of the row at `rate_hz`."""

    def __init__(self, layout: TableLayout, axis: Axis, settings: SensorConfig) -> None:
        self._layout, self._axis, self._settings = layout, axis, settings
        self.rate_hz = settings.rate_hz if settings.time_source == "counter" else None
        self.start_ns = self._shift_days = 0
        self.periods_ns: list[float] = []
        """After which the clock may begin again."""
        self.is_local = self.runs_backwards = False
        self._zone: int | str | None = None
        self._order: str | None = None
        head = pl.DataFrame({"line": [row.line for row in layout.head]}).with_columns(
            pl.Series(str(index), [row.cells[index] or None for row in layout.head], pl.String)
            for index in axis.values()
        )
        labels = " and ".join(f"{name if name.isdigit() else repr(name)}" for name in self._names)
        self._label = f"column{'s' * (len(axis) > 1)} {labels}"
        if self.rate_hz:
            stated_hz = header.rate_in(layout.statements) or self.rate_hz
            doubt = f" as given, though the header says {stated_hz:g} Hz" * (abs(stated_hz / self.rate_hz - 1) > 0.001)
            self.description = f"the row, at {self.rate_hz:g} Hz{doubt}"
        elif not axis:
            self.rate_hz = header.rate_in(layout.statements) or self._refuse()
            self.description = f"the row, at the header's {self.rate_hz:g} Hz{self._find_start()}"
        else:
            how = self._find_unit(axis["number"]) if "number" in axis else self._find_calendar(head)
            self.description = f"{self._label}, {how}"
            steps_ns = np.diff(self.stamps(head)[0].drop_nulls().to_numpy())
            self.runs_backwards = (steps_ns < 0).sum() > 3 * (steps_ns > 0).sum() + 1
            self.description += "; newest first, and read from the end" * int(self.runs_backwards)

    @property
    def _names(self) -> list[str]:
        return [self._layout.names[index] for index in self._axis.values()]

    def stamps(self, frame: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Each row's time, or null; and the later reading of a local time that came twice."""
        if "number" in self._axis:
            t_ns = self._exact(frame, self._axis["number"], self._unit) + self.start_ns
        else:
            t_ns, has_zone = dates.nanoseconds(self._text(frame), self._order, self._shift_days)
            if has_zone:
                self.is_local = False
                return t_ns, t_ns
        for part, index in self._axis.items():
            if scale_ns := SCALES_NS.get("days" if part == "doy" else part):
                t_ns += self._exact(frame, index, TimeUnit(scale_ns, part, int(part == "doy")))
        return (t_ns, t_ns) if self._zone is None else dates.in_utc(t_ns, self._zone)

    def _text(self, frame: pl.DataFrame) -> pl.Series:
        cell = {part: pl.col(str(index)).str.replace(r"^(\d+)\.0$", "$1") for part, index in self._axis.items()}
        if "year" in cell:
            cell["date"] = pl.format("{}-{}-{}", *(cell.get(part, pl.lit("1")) for part in ("year", "month", "day")))
        elif len(cell) == 1 and "date" in cell:
            return frame[str(self._axis["date"])]
        if "clock" in cell and self._layout.columns[self._axis["clock"]][0].isdigit():  # 930 is 09:30
            cell["clock"] = cell["clock"].str.zfill(6 if max(self._layout.values(self._axis["clock"])) > 2400 else 4)
        if cell.keys().isdisjoint(("date", "year")):
            cell["clock"] = cell["clock"].str.replace(r"^(\d\d?)\.?(\d\d)\.?(\d\d)(\.|$)", "$1:$2:$3$4")
            if self.periods_ns == [dates.HOUR_NS]:
                cell["clock"] = cell["clock"].str.replace(r"^(\d+:\d\d)$", "$1.0")
        return frame.select(pl.concat_str([cell[x] for x in ("date", "clock") if x in cell], separator=" ")).to_series()

    def _exact(self, frame: pl.DataFrame, index: int, unit: TimeUnit) -> pl.Series:
        cells, mark = frame[str(index)], self._settings.decimal or self._layout.marks[index]
        if not mark and len(rows := cells.str.contains(numbers.COMMA_EITHER_WAY).arg_true()):
            raise numbers.doubt(f"{self._layout.text.name}, line {frame['line'][rows[0]]}: {cells[rows[0]]!r}")
        text = numbers.respelled(cells, mark)
        rough_ns = (text.cast(pl.Float64, strict=False) - unit.zero).abs() * unit.scale_ns
        if len(beyond := (rough_ns.is_finite() & (rough_ns >= MAX_STAMP_NS)).arg_true()):
            place = f"{self._layout.text.name}, line {frame['line'][beyond[0]]}: {text[beyond[0]]!r} in {self._label}"
            raise UserError(f"{place}, in {unit.description}, is over 292 years from 1970. Give --time-unit.")
        ratio = Fraction(unit.scale_ns).limit_denominator(10**4) / unit.grain_ns / 10**_DECIMALS
        whole = pl.lit(text).cast(pl.Decimal(38, _DECIMALS), strict=False).to_physical() - unit.zero * 10**_DECIMALS
        grains = (whole * ratio.numerator + ratio.denominator // 2) // ratio.denominator
        return pl.select(grains.cast(pl.Int64) * unit.grain_ns).to_series()

    def _find_unit(self, index: int) -> str:
        layout, name, values = self._layout, self._layout.names[index], self._layout.values(index)
        if self._settings.decimal:
            values = numbers.floats(pl.Series(layout.columns[index]), self._settings.decimal).to_numpy()
        is_count = not unit_ns(self._settings) and len(values) > 1 and np.median(np.diff(values)) == 1
        rate_hz = header.rate_in(layout.statements) if is_count and not TIME_WORDS & set(words_of(name)) else None
        if len(self._axis) > 1:
            self._unit = TimeUnit(NS_PER_S, f"s and {list(self._axis)[-1]}")
        elif rate_hz:
            self._unit = TimeUnit(NS_PER_S / rate_hz, f"samples at the header's {rate_hz:g} Hz{self._find_start()}")
            self.start_ns -= round(values[0] * self._unit.scale_ns)
        else:
            self._unit = time_unit(name, values, self._settings, f"{layout.place}: the time in {self._label}")
        if re.fullmatch(r"1\d{9}\.\d+", name):  # the start stands in place of a name
            self.start_ns = round(Fraction(name) * NS_PER_S)
        self.periods_ns = [2**bits * self._unit.scale_ns for bits in (16, 24, 31, 32)] + [DAY_NS, 7 * DAY_NS]
        return f"in {self._unit.description}" + (f" ({self._find_zone()})" if self._unit.zero else "")

    def _find_calendar(self, head: pl.DataFrame) -> str:
        if self._axis.keys().isdisjoint(("date", "year")):
            cells = "\n".join([self._names[0], *self._layout.columns[self._axis["clock"]]])
            # 12:34 is hours and minutes, unless it begins beyond a day, wraps at 60, or is called mm:ss.
            is_stopwatch = re.search(
                r"\A.*\n(\d+:\d\d[.,]|(2[5-9]|[3-5]\d):..$)|^59:..\n00?:|^0?0:..\n59:|(?<!:)mm:ss", cells, re.M
            )
            self.periods_ns = [dates.HOUR_NS] if is_stopwatch else [DAY_NS, DAY_NS / 2]
            return "as minutes and seconds" if is_stopwatch else "as time of day"
        self._order = "ymd" if "year" in self._axis else self._settings.date_order or self._find_order(head)
        first_day = dates.days(dates.fields_of(self._text(head)), self._order).drop_nulls().head(1).sum()
        self._shift_days = days_from_the_present(int(first_day))
        moved = f"; moved {self._shift_days:,} days back, to fit the clock" if self._shift_days else ""
        return f"as dates ({self._order}; {self._find_zone()}{moved})"

    def _find_order(self, head: pl.DataFrame) -> str:
        """Reads on until one order makes more real days than the others."""
        real: Counter[str] = Counter()
        for frame in (frame for frames in ([(head, 0)], self._layout.frames()) for frame, _ in frames):
            fields = dates.fields_of(self._text(frame)).select("a", "b", "c", "mark").unique()
            real.update({order: dates.days(fields, order).count() for order in dates.ORDERS})
            orders = [order for order in dates.ORDERS if real[order] == max(real.values())]
            # Nobody writes the month first with points, nor a short year first beside a month's name.
            if len(orders) == 1 or (fields["mark"] == ".").any() or fields["b"].str.contains(r"\D").any():
                return orders[0]
        raise UserError(
            f"{self._layout.place}: {self._layout.columns[self._axis['date']][0]!r} can be read in more than one way. "
            f"Give --set 'sensors.*.date_order=ORDER', with {' or '.join(orders)}."
        )

    def _find_zone(self) -> str:
        stated = re.findall(
            r"(?i)(?:(?:time|zeit).?zone|utc.?offset|\btz\b|times? (?:are )?in\b)(.*)", self._layout.statements
        )
        for text, whose in ((" ".join(self._names), "its name"), (" ".join(stated), "the header")):
            if (zone := dates.zone_in(text)) is not None:
                self._zone = zone
                return f"{zone if isinstance(zone, str) else f'UTC{zone / dates.HOUR_NS:+g}'}, from {whose}"
        if given := self._settings.time_zone:
            self._zone = given if given[0].isalpha() else dates.zone_in(given)
        self.is_local = not given
        return f"{given or 'UTC'} unless they give a zone"

    def _find_start(self) -> str:
        start = header.start_in(self._layout.statements)
        if seconds := numbers.plain(start):
            self.start_ns = round(Fraction(seconds) * NS_PER_S) if abs(float(seconds)) < 4e9 else 0
        elif parts := dates.parts_of(start):
            line = self._layout.head[0]._replace(cells=[start])
            alone = TableLayout(self._layout.text, ",", ("start",), (True,), [line], [], self._layout.statements, 0)
            clock = TableClock(alone, {"date" if "a" in parts else "clock": 0}, self._settings)
            self.start_ns = clock.stamps(pl.DataFrame({"0": [start]}))[0][0] or 0
            self.is_local = clock.is_local
        return f", from its start {start}" if self.start_ns else ""

    def _refuse(self) -> float:
        cells = zip(self._layout.names, self._layout.head[0].cells, strict=True)
        named = (f"{name!r} holds {cell[:40]!r}" for name, cell in cells if TIME_WORDS & set(words_of(name)))
        cause = next(named, f"the columns are {', '.join(self._layout.names[:20])}")
        raise UserError(
            f"{self._layout.place}: no column holds rising numbers or dates to be the time; {cause}. "
            "Name it with --time-column NAME, or take time from the row number with --rate HZ."
        )
