"""Reads the stamps of one time axis exactly. Where their unit or the order of their dates is in doubt, it asks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import tzinfo
from fractions import Fraction
from itertools import chain

import numpy as np
import polars as pl

from coincide.adapters import moments
from coincide.adapters.moments import DAY_NS, HOUR_NS, MAX_STAMP_NS, SCALES_NS
from coincide.adapters.recordings.stream import days_from_the_present
from coincide.adapters.recordings.tables import dates, header, numbers
from coincide.adapters.recordings.tables.axis import Axis, kind_of, with_colons
from coincide.adapters.recordings.tables.table import Column, Table
from coincide.adapters.recordings.time_words import TimeUnit, UnclearTime, median_step, time_unit
from coincide.config import SensorConfig
from coincide.errors import UserError
from coincide.fusion.values import NS_PER_S, NS_PER_UNIT, Array

MAX_OFFSETS = 10_000
_DECIMALS = 12
_COUNTER_BITS = (16, 24, 31, 32)
_UNITS = {part: TimeUnit(scale_ns, part) for part, scale_ns in SCALES_NS.items()}
_UNITS["doy"] = TimeUnit(DAY_NS, "days", zero=1)
_TWO_FIELDS = r"^(?P<first>\d{1,3}):(?P<second>\d\d)$"
_CALLED_HOURS = re.compile(r"(?i)(?<![a-z])(h+|hrs?|hours?|std|uhrzeit|clock|of.day|local|utc|gmt)(?![a-z])")
_CALLED_MINUTES = re.compile(r"(?i)(m|mins?):s|[\[(]min(ute)?s?[])]")


class TableClock:
    """Without an axis, or with `time_source = "counter"`, time is the number of the row at `rate_hz`."""

    def __init__(self, table: Table, axis: Axis, settings: SensorConfig) -> None:
        self._table = table
        self.axis = axis
        self._settings = settings
        self._zone = "UTC"
        self._is_zone_assumed = True
        self._zone_column: Column | None = None
        self._order: str | None = None
        self._shift_days = 0
        self._units = {column: _UNITS[part] for part, column in axis.parts.items() if part in _UNITS}
        """Of the columns whose numbers add to the stamp."""
        self.rate_hz: float | None = None
        """At which the rows are counted, if they are."""
        self.start_ns = 0
        self.periods_ns: list[float] = []
        """After which the clock may begin again."""
        self.is_local = False
        """Its dates have no zone, and are taken as UTC."""
        self.utc_offsets_ns: dict[int, int] = {}
        """How far the dates that have been read are ahead of UTC, from each of these stamps on."""
        self.head_ns = np.empty(0)
        """The stamps of the first rows, roughly, with NaN where there is none."""
        if settings.time_source == "counter":
            self.rate_hz = settings.rate_hz
            self.description = f"the row, at {self.rate_hz:g} Hz"
        elif not axis.parts:
            self.rate_hz = header.rate_in(table.statements) or self._refuse()
            self.description = f"the row, at the header's {self.rate_hz:g} Hz{self._find_start()}"
        else:
            head = table.head(axis.columns)
            self.description = f"{self.label}, {self._find_reading(head)}"
            self.head_ns = self.stamps(head)[0].cast(pl.Float64).to_numpy()
        steps_ns = np.diff(self.head_ns[~np.isnan(self.head_ns)])
        self.runs_backwards = bool((steps_ns < 0).sum() > 3 * (steps_ns > 0).sum() + 1)

    @property
    def label(self) -> str:
        names = [repr(column.name) if column.is_named else column.name for column in self.axis.columns]
        return f"column{'s' * (len(names) > 1)} {' and '.join(names)}"

    def remark(self) -> str:
        """For the user to see how time was read."""
        remark = self.description + "; newest first, and read from the end" * self.runs_backwards
        stated_hz = header.rate_in(self._table.statements)
        if not stated_hz:
            return remark
        if self.rate_hz:
            agrees = abs(self.rate_hz / stated_hz - 1) < 0.001
        else:
            agrees = header.fits_rate(self.head_ns, stated_hz)
        return remark if agrees else f"{remark}, though the header says {stated_hz:g} Hz"

    def stamps(self, frame: pl.DataFrame) -> tuple[pl.Series, pl.Series]:
        """Each row's time, or null; and the later reading of a local time that came twice."""
        local_ns = pl.zeros(len(frame), pl.Int64, eager=True) + self.start_ns
        offset_ns = local_ns.clear(len(frame))
        for wall in self._wall_times(frame):
            local_ns += wall.local_ns
            offset_ns = offset_ns.fill_null(wall.offset_ns)
        for column, unit in self._units.items():
            local_ns += self._exact(frame, column, unit)
        self.is_local &= not offset_ns.count()
        stated_ns = local_ns - offset_ns
        early_ns = late_ns = stated_ns
        if offset_ns.count() < local_ns.count():
            early_ns, late_ns = (stated_ns.fill_null(each) for each in self._in_utc(frame, local_ns))
        if not self.is_local:
            self._note_offsets(early_ns, local_ns - early_ns)
        return early_ns, late_ns

    def _note_offsets(self, t_ns: pl.Series, offset_ns: pl.Series) -> None:
        known = pl.DataFrame({"t_ns": t_ns, "offset_ns": offset_ns}).drop_nulls()
        runs = known.group_by(pl.col("offset_ns").rle_id().alias("run")).min()
        room = MAX_OFFSETS - len(self.utc_offsets_ns)
        self.utc_offsets_ns.update(runs.select("t_ns", "offset_ns").head(max(0, room)).iter_rows())

    def _in_utc(self, frame: pl.DataFrame, local_ns: pl.Series) -> tuple[pl.Series, pl.Series]:
        early_ns, late_ns = dates.in_utc(local_ns, _zone_named(self._zone, self._table.place))
        if not self._zone_column:
            return early_ns, late_ns
        cells = frame[self._zone_column.key].cast(pl.String)
        for name in cells.filter(local_ns.is_not_null()).drop_nulls().unique():
            if self._is_zone_assumed or moments.zone_named(name):
                is_there = (cells == name).fill_null(False)
                place = f"{self._table.name}, line {frame['line'].filter(is_there)[0]}"
                own_early_ns, own_late_ns = dates.in_utc(local_ns, _zone_named(name, place))
                early_ns = own_early_ns.zip_with(is_there, early_ns)
                late_ns = own_late_ns.zip_with(is_there, late_ns)
        return early_ns, late_ns

    def _wall_times(self, frame: pl.DataFrame) -> Iterator[dates.WallTimes]:
        if self.axis.is_dated:
            yield dates.wall_times(self._date_cells(frame), self._order, self._shift_days)
        if "clock" in self.axis.parts:
            yield dates.wall_times(self._clock_cells(frame), None)

    def _clock_cells(self, frame: pl.DataFrame) -> pl.Series:
        column = self.axis.parts["clock"]
        cells = frame[column.key]
        if cells.dtype.is_temporal():
            return cells
        cells = with_colons(cells.cast(pl.String), column)
        return cells.str.replace(r"^(\d+:\d\d)$", "$1.0") if self.periods_ns == [HOUR_NS] else cells

    def _date_cells(self, frame: pl.DataFrame) -> pl.Series:
        if "date" in self.axis.parts:
            return frame[self.axis.parts["date"].key]
        cells = {part: pl.col(column.key).cast(pl.String) for part, column in self.axis.parts.items()}
        fields = (cells.get(part, pl.lit("1")).str.strip_suffix(".0") for part in ("year", "month", "day"))
        return frame.select(pl.format("{}-{}-{}", *fields)).to_series()

    def _exact(self, frame: pl.DataFrame, column: Column, unit: TimeUnit) -> pl.Series:
        """Through decimals, since a float holds Unix time only to a quarter of a microsecond."""
        text = frame[column.key].cast(pl.String)
        if frame[column.key].dtype == pl.String:
            doubtful = text.str.contains(numbers.COMMA_EITHER_WAY).arg_true()
            if len(doubtful) and not column.mark:
                raise numbers.doubt(f"{self._table.name}, line {frame['line'][doubtful[0]]}: {text[doubtful[0]]!r}")
            text = numbers.respelled(text, column.mark)
        rough_ns = (text.cast(pl.Float64, strict=False) - unit.zero).abs() * unit.scale_ns
        beyond = (rough_ns.is_finite() & (rough_ns >= MAX_STAMP_NS)).arg_true()
        if len(beyond):
            place = f"{self._table.name}, line {frame['line'][beyond[0]]}: {text[beyond[0]]!r} in {self.label}"
            raise UserError(f"{place}, in {unit.description}, is over 292 years from 1970. Give --time-unit.")
        ratio = Fraction(unit.scale_ns).limit_denominator(10**4) / unit.grain_ns / 10**_DECIMALS
        whole = pl.lit(text).cast(pl.Decimal(38, _DECIMALS), strict=False).to_physical() - unit.zero * 10**_DECIMALS
        grains = (whole * ratio.numerator + ratio.denominator // 2) // ratio.denominator
        return pl.select(grains.cast(pl.Int64) * unit.grain_ns).to_series()

    def _find_reading(self, head: pl.DataFrame) -> str:
        """Settles whatever the cells leave open, and says how."""
        if "number" in self.axis.parts:
            return self._find_unit()
        return self._find_dates(head) if self.axis.is_dated else self._find_period()

    def _find_unit(self) -> str:
        column = self.axis.parts["number"]
        if len(self.axis.parts) > 1:
            unit = _UNITS[column.unit or "s"]
        else:
            place = f"{self._table.place}: the time in {self.label}"
            channel = [word for each in self._table.columns[column.index + 1 :][:1] for word in each.words[:1]]
            stated = header.time_unit_in(self._table.statements, self._table.names)
            try:
                unit = time_unit(column.name, column.values, self._settings, place, channel, stated)
            except UnclearTime as doubt:
                unit = self._unit_from_rate(column, doubt)
        if re.fullmatch(r"1\d{9}\.\d+", column.name):  # The start stands in place of a name.
            self.start_ns = round(Fraction(column.name) * NS_PER_S)
        self._units = {column: unit} | self._units
        self.periods_ns = [2**bits * unit.scale_ns for bits in _COUNTER_BITS] + [DAY_NS, 7 * DAY_NS]
        described = " and ".join(each.description for each in self._units.values())
        return f"in {described}" + (f" ({self._find_zone()})" if unit.is_local else "")

    def _unit_from_rate(self, column: Column, doubt: UnclearTime) -> TimeUnit:
        """The unit in which the numbers fit the header's rate, if there is one."""
        rate_hz = header.rate_in(self._table.statements)
        if not rate_hz or not column.steps.any():
            raise doubt
        if np.median(column.steps) == 1 and not column.has_time_word:
            description = f"samples at the header's {rate_hz:g} Hz{self._find_start()}"
            self.start_ns -= round(column.values[0] * NS_PER_S / rate_hz)
            return TimeUnit(NS_PER_S / rate_hz, description)
        for unit, scale_ns in NS_PER_UNIT.items():
            if header.fits_rate(column.values * scale_ns, rate_hz):
                return TimeUnit(scale_ns, f"{unit}, to fit the header's {rate_hz:g} Hz")
        raise doubt

    def _find_period(self) -> str:
        if self._is_stopwatch(self.axis.parts["clock"]):
            self.periods_ns = [HOUR_NS]
            return "as minutes and seconds"
        self.periods_ns = [DAY_NS, DAY_NS / 2]
        return "as time of day"

    def _is_stopwatch(self, column: Column) -> bool:
        """Whether 12:34 is minutes and seconds. The user or the name must tell, or else where the clock comes round."""
        if not re.match(_TWO_FIELDS, column.filled[0]):
            return bool(re.fullmatch(r"\d+:\d\d[.,]\d+", column.filled[0]))
        if self._settings.time_unit:
            return self._settings.time_unit == "s"
        if _CALLED_HOURS.search(column.name):
            return False
        if _CALLED_MINUTES.search(column.name):
            return True
        fields = pl.col(column.key).cast(pl.String).str.extract_groups(_TWO_FIELDS).struct
        value = (60 * fields["first"].cast(pl.Int32) + fields["second"].cast(pl.Int32)).drop_nulls()
        runs = pl.concat(frame.select(value.rle().struct["value"]) for frame, _ in self._table.frames())
        dials = [dial for dial in (24, 60) if _comes_round_at(runs.to_series().to_numpy(), dial)]
        if not dials:
            raise UnclearTime(
                f"{self._table.place}: {self.label} holds times like {column.filled[-1]!r}. If they are minutes and "
                "seconds, give --time-unit s. If they are hours and minutes, give --time-unit min."
            )
        return dials == [60]

    def _find_dates(self, head: pl.DataFrame) -> str:
        order = "ymd" if "year" in self.axis.parts else self._find_order(head)
        self._order = order
        written = dates.distinct_dates(self._date_cells(head))
        days = [each.days[order] for each in written if order in each.days]
        self._shift_days = days_from_the_present(min(days, default=0))
        moved = f"; moved {self._shift_days:,} days back, to fit the clock" if self._shift_days else ""
        return f"as dates ({order}; {self._find_zone()}{moved})"

    def _find_order(self, head: pl.DataFrame) -> str:
        """The user's, unless the dates cannot be in it. Or else reads on until one order makes the most real days."""
        if self._settings.date_order in moments.days_of(self.axis.lead.filled[0]):
            return str(self._settings.date_order)
        seen: dict[object, moments.Written] = {}
        for frame in chain([head], (frame for frame, _ in self._table.frames())):
            seen |= {tuple(each.days.items()): each for each in dates.distinct_dates(self._date_cells(frame))}
            orders = moments.orders_of(seen.values())
            if len(orders) == 1:
                return orders[0]
        raise UserError(
            f"{self._table.place}: {self.axis.lead.filled[0]!r} can be read in more than one way. "
            f"Give --set 'sensors.*.date_order=ORDER', with {' or '.join(orders)}."
        )

    def _find_zone(self) -> str:
        """What the file states comes first, then what the user says, and only then a guess from letters in a name."""
        names = " ".join(column.name for column in self.axis.parts.values())
        self._zone_column = None if header.zone_stated_in(names) else self.axis.zone
        sources = {
            "from its name": header.zone_stated_in(names),
            "from the header": header.zone_in(self._table.statements),
            "as given": self._settings.time_zone,
            "guessed from its name": header.zone_guessed_from(names),
            "which is unclear": header.unclear_zone_in(names, self._table.statements),
            "assumed": "UTC",
        }
        whose, name = next((whose, name) for whose, name in sources.items() if name)
        self._zone = name
        self._is_zone_assumed = whose == "assumed"
        self.is_local = self._is_zone_assumed and not self._zone_column
        return f"{name}, {whose}, unless a row gives its zone"

    def _find_start(self) -> str:
        start = header.start_in(self._table.statements)
        seconds = numbers.plain(start)
        if seconds:
            self.start_ns = round(Fraction(seconds) * NS_PER_S) if abs(float(seconds)) < 4e9 else 0
        elif moments.read(start):
            column = Column(0, "start by the clock", [start])
            clock, t_ns = read_alone(self._table, column, kind_of(column), self._table.lines[:1], self._settings)
            self.start_ns = t_ns.fill_null(0)[0]
            self.is_local = clock.is_local
        return f", from its start {start}" if self.start_ns else ""

    def _refuse(self) -> float:
        columns = sorted(self._table.columns, key=lambda column: not column.has_time_word)
        shown = ", ".join(f"{column.name} ({column.cells[0][:40]!r})" for column in columns[:8])
        raise UserError(
            f"{self._table.place}: no column holds rising numbers or dates to be the time; the columns are {shown}. "
            "Name the time with --time-column NAME, or take time from the row number with --rate HZ. "
            "A time is a number, or a whole date like 2031-05-04 14:30."
        )


def _zone_named(name: str, place: str) -> tzinfo:
    zone = moments.zone_named(name)
    if not zone:
        raise UserError(f"{place}: the zone {name[:40]!r} is unclear. Give it, as in --time-zone America/Chicago.")
    return zone


def _comes_round_at(values: Array, dial: int) -> bool:
    """Whether times like 12:34, counted in their second field, fill a dial of that many or begin it again."""
    period = 60 * dial
    steps = np.abs(np.diff(values))
    step = median_step(steps)
    highest = values.max(initial=0)
    is_full = period in (highest, highest + step)
    wraps = steps.max(initial=0) >= period - min(5 * step, period / 4)
    return bool(highest <= period and (is_full or wraps))


def read_alone(
    table: Table, column: Column, kind: str, lines: Sequence[int], settings: SensorConfig
) -> tuple[TableClock, pl.Series]:
    """The clock and the stamps of some cells that are none of the table's columns, but stand under its header."""
    alone = replace(table, columns=[column], lines=lines, frames=lambda: iter(()))
    clock = TableClock(alone, Axis({kind: column}), settings)
    return clock, clock.stamps(alone.head([column]))[0]
