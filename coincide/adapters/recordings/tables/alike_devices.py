"""Whether a column may stand for interleaved devices whose readings lie within their noise of each other.

Such readings make no jumps, so the hints are the order of the column's values, the `pace` of their rows, and small
differences in their `levels`. A counter, a setting or a coarse reading gives some of the same hints, and is left alone.
"""

import re
from collections.abc import Sequence

import numpy as np

from coincide.adapters.recordings.tables.interleaving import count_responses
from coincide.adapters.recordings.tables.levels import levels_are_in_no_order, levels_differ
from coincide.adapters.recordings.tables.pace import Pace
from coincide.adapters.recordings.tables.survey import ColumnSurvey
from coincide.adapters.recordings.tables.table import MIN_REGULAR_SHARE, Column, present
from coincide.fusion.values import Array

MAX_HOLDING_ERRORS = 3.0
"""A value that follows itself more often than by chance, by so many standard errors, holds for a while."""
MIN_EVEN_SHARE = 0.6
"""Of an equal share of the rows. The outer values of a coarse reading come more seldom."""
MAX_COMMONEST_SHARE = 0.85
"""A number that hardly ever leaves one value counts rare events. They come in bursts, at levels of their own."""
MAX_EVEN_NUMBERS = 16
"""More numbers than this that come equally often are as likely those of a counter or a ramp."""

_COUNTS = "sample|packet|frame|seq|count|cnt|index|idx|slot"
_PERIODS = "step|phase|state|trial|event|class|label|stim|hour|day|dow|week|month|quarter|season|period|shift"
CYCLE = re.compile(f"{_COUNTS}|{_PERIODS}")
"""These come round by themselves, in the rows of a single source."""
SETTING = re.compile(rf"(.* )?({_PERIODS}|weekday|valve|switch|relay|mode|status|on|open|gear|batch|condition)")
"""Fits the words of a name whose column may move the readings of a single source."""
_BEARING = re.compile(r"wind|dir(ection)?|heading|flag")
"""Fits a word in the name of a column that describes each row of a single source."""
_STATE = re.compile(r"(?i)on|off|open|closed?|true|false|yes|no|high|low|up|down|ok|run(ning)?|stop(ped)?|idle|[ap]m")


def labels_alike_devices(column: Column, survey: ColumnSurvey, pace: Pace) -> bool:
    others = [reading for reading in survey.readings if reading is not column]
    # In a table of several rates, a reading's empty cells take turns with its values. A device signs every row.
    is_on_every_row = len(present(column.cells)) >= MIN_REGULAR_SHARE * len(column.cells)
    if not others or not is_on_every_row or _holds(column) or _describes_rows(column, survey):
        return False
    if column.is_rota and pace.is_calendar(column):
        return False
    if pace.has_beats_of(column):
        return True
    if column in survey.words:
        return column.is_rota or levels_differ(column, others)
    return _numbers_devices(column, others, pace, is_last=column is survey.numeric[-1])


def _numbers_devices(column: Column, others: Sequence[Column], pace: Pace, *, is_last: bool) -> bool:
    """Numbers need more proof than words, because they may be readings. Those in the last column mostly are."""
    numbers = np.unique(column.values)
    if len(numbers) < 2:
        return False
    if _are_off_and_on(numbers):
        return not _is_switch(column, others, pace) and levels_differ(column, others)
    if len(numbers) > MAX_EVEN_NUMBERS or not _is_even(column):
        counts_rare_events = _shares(column).max() > MAX_COMMONEST_SHARE
        return not counts_rare_events and levels_are_in_no_order(column, others)
    is_arbitrary = numbers[0] > 0 and np.ptp(np.diff(numbers)) > 1
    return bool(is_arbitrary and column.is_rota and not is_last) or levels_differ(column, others)


def _are_off_and_on(numbers: Array) -> bool:
    """Or the two steps between which a coarse reading flickers. `1` and `2` are neither."""
    return len(numbers) == 2 and numbers[0] != 1 and (numbers[0] <= 0 or numbers[1] == numbers[0] + 1)


def _is_switch(pair: Column, others: Sequence[Column], pace: Pace) -> bool:
    """A reading that jumps here is the switch's own, since `interleaves` has found that as many carry on."""
    jumping, _ = count_responses(pair, [], others)
    # Two devices share one beat only by taking strict turns, and a value that comes seldom is a flag.
    takes_turns = pair.is_rota or (_is_even(pair) and not pace.has_one_beat)
    return jumping > 0 or not takes_turns


def _describes_rows(column: Column, survey: ColumnSurvey) -> bool:
    """Whether its name or its words make it a counter, a setting or a state of a single source."""
    return bool(
        column in survey.echoes
        or CYCLE.search(column.loose_name)
        or SETTING.fullmatch(" ".join(column.words))
        or any(map(_BEARING.fullmatch, column.words))
        or any(map(_STATE.fullmatch, set(column.cells)))
    )


def _holds(column: Column) -> bool:
    cells = np.array(column.cells)
    shares = _shares(column)
    by_chance = float(shares @ shares)
    standard_error = np.sqrt(by_chance * (1 - by_chance) / len(cells))
    return bool(np.mean(cells[1:] == cells[:-1]) > by_chance + MAX_HOLDING_ERRORS * standard_error)


def _is_even(column: Column) -> bool:
    shares = _shares(column)
    return bool(shares.min() * len(shares) >= MIN_EVEN_SHARE)


def _shares(column: Column) -> Array:
    return np.unique(column.cells, return_counts=True)[1] / len(column.cells)
