"""Numbers that stand for a gap, such as -9999. Only a column's other readings tell whether one is meant so."""

import numpy as np

from coincide.fusion.values import Array

_NINES = [nines + tail for nines in (999, 9999, 99_999, 999_999) for tail in (0, 0.9, 0.99, 0.999)]
CODES = (*_NINES, *(-x for x in _NINES), -99, -99.9, -99.99, -999.25, -6999, -7999, -8888, -32767, -32768, 32767, 65535)
HUGE = 1e30
"""Loggers write a number this large for an overload or a gap."""


class MissingCodes:
    """A usual code, such as -9999, stands for a gap unless some other reading of its column comes halfway to it."""

    def __init__(self, given: tuple[float, ...] | None, remarks: dict[str, str]) -> None:
        self._given = given
        self._remarks = remarks
        self._low: Array = np.array(np.inf)
        self._high: Array = np.array(-np.inf)
        self._count = 0

    def blank(self, data: Array) -> None:
        if self._given is None:
            is_code = (np.abs(data) >= 99) & np.isfinite(data)
            is_code[is_code] = np.isin(data[is_code], CODES) | (np.abs(data[is_code]) >= HUGE)
            readings = np.where(is_code, np.nan, data)
            self._low = np.fmin(self._low, np.fmin.reduce(readings, initial=np.inf))
            self._high = np.fmax(self._high, np.fmax.reduce(readings, initial=-np.inf))
            if not is_code.any():
                return
            is_code &= np.where(data < 0, self._low > data / 2, np.isfinite(self._high) & (self._high < data / 2))
        else:
            is_code = np.isin(data, self._given)
        if is_code.any():
            self._count += int(is_code.sum())
            self._remarks["missing"] = (
                f"{self._count:,} cells hold a code, such as {data[is_code][0]:g}; taken as empty"
            )
            data[is_code] = np.nan
