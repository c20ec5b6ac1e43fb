"""What the columns are besides time: numbers, text, the quality of other columns, or the tags of a long table."""

import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from coincide.adapters.recordings import pictures
from coincide.adapters.recordings.names import HEADER_ROW_JOINER, closest_matches, loose, without_unit
from coincide.adapters.recordings.tables import dates, numbers
from coincide.adapters.recordings.tables.layout import TableLayout
from coincide.adapters.recordings.tables.time_columns import axes_of, repeats_time
from coincide.config.text import suggestion
from coincide.errors import UserError

MAX_TAGS = 10_000
BAD_QUALITY = r"(?i)^(?:bad|uncertain|invalid|questionable|no ?data|comm\w* ?(?:fail|err))"

_TAG = re.compile(
    r"(tag|entity|sensor|channel|variable|var|param|parameter|metric|signal|point|item|node|device|series|topic|key|"
    r"field|measurement|type|source)(name|id|path|key|index|type)?|name|id"
)
_VALUE = re.compile(r"(var|tag|raw|numeric|float)?(value|val|reading|state|wert|messwert)")
_QUALITY = re.compile(r"(?i)status|quality|validity|\bq[ac]?\b|_q[ac]?$")


class Tag(NamedTuple):
    numbers: int
    unit: str


class Survey:
    """Reads the whole file only where its first rows leave a doubt."""

    def __init__(self, layout: TableLayout, tag_column: str | None) -> None:
        self._layout = layout
        self._keys = [loose(without_unit(name)) for name in layout.names]
        axes = axes_of(layout, None)
        self._time = [index for axis in axes for index in axis.values()]
        undated = [i for i, cells in enumerate(layout.columns) if not (cells and dates.parts_of(cells[0]))]
        sure = [i for i in undated if layout.holds_values[i] and layout.columns[i]]
        numeric, self.filled = self.count([index for index in undated if index not in sure])
        self.numeric = sorted([*sure, *(i for i, count in numeric.items() if 10 * count > min(self.filled[i], 500))])
        self.late = [index for index in self.numeric if index not in sure and len(layout.columns[index]) < 5]
        """Columns whose numbers begin far down, which would leave the others' samples incomplete until then."""
        self.text = [index for index in undated if index not in self.numeric and self.filled[index]]
        self.quality = {index: self._judged_by(index) for index in undated if self._is_quality(index)}
        """The columns that each column of qualities is about."""
        self.values = [i for i in self.numeric if i not in (*self._time, *self.quality) and not repeats_time(layout, i)]
        self.tag_columns = self._tag_columns(tag_column) if len(axes) < 2 else []
        self.tags = self._tags(is_given=bool(tag_column)) if self.tag_columns else {}

    def count(self, columns: list[int]) -> tuple[Counter[int], Counter[int]]:
        """How many cells of each column are numbers, and how many are filled."""
        numeric: Counter[int] = Counter()
        filled: Counter[int] = Counter()
        for frame, _ in self._layout.frames() if columns else ():
            cells = frame.select(map(str, columns))
            is_filled = ~pl.all().str.to_lowercase().is_in(numbers.MISSING)
            for counts, test in ((numeric, pl.all().str.contains(numbers.NUMERIC)), (filled, is_filled)):
                counts.update(dict(zip(columns, cells.select(test.sum()).row(0), strict=True)))
        return numeric, filled

    def tag_of(self) -> pl.Expr:
        return pl.concat_str(map(str, self.tag_columns), separator=HEADER_ROW_JOINER).alias("tag")

    def _is_quality(self, index: int) -> bool:
        cells = {row.cells[index].lower() for row in self._layout.head} - {""}
        if index in self.numeric:  # OPC's codes
            return "quality" in self._keys[index] and "192" in cells and all(c.isdecimal() for c in cells)
        return bool(_QUALITY.search(self._layout.names[index])) or "good" in cells

    def _judged_by(self, index: int) -> list[int]:
        """The columns that it is named after, or else those back to the quality before it, or else all."""
        others = [i for i in self.numeric if i not in self._time and not self._is_quality(i)]
        stem = loose(_QUALITY.sub("", self._layout.names[index]))
        before = max((i for i in range(index) if self._is_quality(i)), default=-1)
        return [i for i in others if self._keys[i] == stem] or [i for i in others if before < i < index] or others

    def _tag_columns(self, wanted: str | None) -> list[int]:
        layout = self._layout
        if wanted is not None:
            found = closest_matches(wanted, layout.names)[1] if wanted else []
            if wanted and not found and len(self.values) < 3 and self.text:
                raise UserError(f"{layout.text.name} has no tag column {wanted!r}. {suggestion(wanted, layout.names)}")
            return found[:1]
        by_name = [index for index in (*self.values, *self.text) if _VALUE.fullmatch(self._keys[index])]
        named = [index for index, key in enumerate(self._keys) if _TAG.fullmatch(key)]
        # A column of numbers is a tag only beside one that is called the value.
        numbered = [i for i in named if i in self.numeric and by_name and all(map(str.isdigit, layout.columns[i]))]
        words = [i for i in self.text if i not in self.quality and not pictures.is_picture(layout.head[0].cells[i])]
        if found := [index for index in (*words, *numbered) if index in named and (by_name or self._leads(index))]:
            return found if by_name or len(self.values) == 1 or self._is_mixed(found[0]) else []
        is_plain = len(self.values) == 1 and (self.values == by_name or layout.names[self.values[0]].isdigit())
        return [index for index in words if is_plain and self._leads(index) and self._is_mixed(index)][:1]

    def _leads(self, index: int) -> bool:
        return bool(self.values) and index < self.values[-1]

    def _is_mixed(self, index: int) -> bool:
        """Tags take turns or cover the same time, unlike a label, which holds for a while."""
        rows, time = [row.cells for row in self._layout.head], self._time[:1]
        turns = sum(upper[index] != lower[index] for upper, lower in pairwise(rows))
        at_start = {cells[index] for cells in rows for i in time if cells[i] == rows[0][i] and len(cells[i]) > 9}
        return 4 * turns > len(rows) or len(at_start) > 1

    def _tags(self, *, is_given: bool) -> dict[str, Tag]:
        by_name = [i for i in (*self.values, *self.text) if _VALUE.fullmatch(self._keys[i])]
        values = by_name[:1] or [index for index in self.values if index not in self.tag_columns]
        units = [str(index) for index in self.text if re.fullmatch(r"units?(ofmeasure\w*)?|uom", self._keys[index])]
        has_number = pl.any_horizontal(pl.col(map(str, values)).str.contains(numbers.NUMERIC) if values else True)
        keys, seen, rows = [*map(str, self.tag_columns)], [], 0
        for frame, _ in self._layout.frames():
            frame = frame.filter(~pl.col("slipped")).drop_nulls(keys)
            seen.append(frame.select(*keys, n=has_number.cast(pl.Int64), unit=pl.coalesce(*units, pl.lit(""))))
            seen = [pl.concat(seen).group_by(keys, maintain_order=True).agg(pl.sum("n"), pl.first("unit"))]
            rows += len(frame)
            if len(seen[0]) > MAX_TAGS and (by_name or is_given):
                raise UserError(f"{self._layout.place} on: over {MAX_TAGS:,} tags. Export fewer, or set tag_column.")
            if len(seen[0]) > MAX_TAGS:
                return {}
        if not seen or (not is_given and len(seen[0]) > max(rows // 2, 1)):
            return {}
        # Columns that are the same throughout, or that say the same as another, add nothing to a tag's name.
        enough = [key for key in keys if seen[0][key].is_unique().all()]
        self.tag_columns = list(map(int, enough[:1] or [key for key in keys if seen[0][key].n_unique() > 1]))
        self.values = values
        return {tag: Tag(count, unit) for tag, count, unit in seen[0].select(self.tag_of(), "n", "unit").rows()}
