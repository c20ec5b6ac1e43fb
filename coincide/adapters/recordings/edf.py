"""EDF and BDF, through edfio. Each signal is a stream in its physical unit, and the annotations are a text stream.

edfio loads a BDF file whole. So it is handed a few data records at a time, under a copy of the header.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from coincide.adapters.recordings.stream import Request, Stream, counted_stamps, stated_start
from coincide.config import SensorConfig
from coincide.errors import import_extra
from coincide.fusion.values import NS_PER_S, Block, Stamps, to_ns

_PIECE_BYTES = 1 << 18
_FIXED_HEADER_BYTES = 256
_HEADER_SIZE = slice(184, 192)
_RECORD_COUNT = slice(236, 244)
_SIGNAL_COUNT = slice(252, 256)
_LABEL_BYTES = 16
_BYTES_BEFORE_COUNTS = 216
_COUNT_BYTES = 8


def streams(path: Path, _settings: SensorConfig) -> list[Stream]:
    file = _File(path)
    found = []
    for index, signal in enumerate(file.first.signals):
        length = file.records * signal.samples_per_data_record
        read = partial(file.signal, index)
        found.append(Stream(path, signal.label, (), length, read, units=(signal.physical_dimension,)))
    # Annotations count as empty, so that they are a sensor only when asked for.
    return found + ([Stream(path, "annotations", (), 0, file.annotations)] if file.timekeeping_at is not None else [])


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        edfio = import_extra("edfio", "edf", "Reading EDF and BDF")
        with path.open("rb") as file:
            fixed = file.read(_FIXED_HEADER_BYTES)
            self._header = fixed + file.read(int(fixed[_HEADER_SIZE]) - len(fixed))
        self._parse, sample_bytes = (edfio.read_bdf, 3) if fixed[0] == 0xFF else (edfio.read_edf, 2)
        count = int(fixed[_SIGNAL_COUNT])
        fields = self._header[_FIXED_HEADER_BYTES:]
        labels = re.findall(b".{%d}" % _LABEL_BYTES, fields, re.DOTALL)[:count]
        samples = re.findall(b".{%d}" % _COUNT_BYTES, fields[count * _BYTES_BEFORE_COUNTS :], re.DOTALL)[:count]
        *starts, self._record_bytes = accumulate((int(each) * sample_bytes for each in samples), initial=0)
        self.timekeeping_at = next((at for at, x in zip(starts, labels, strict=True) if b"DF Annotations" in x), None)
        self.records = (path.stat().st_size - len(self._header)) // self._record_bytes
        self._is_cut_short = self.records < int(fixed[_RECORD_COUNT])
        self.first, _ = next(self._pieces())

    def signal(self, index: int, request: Request) -> Iterator[Block]:
        start_ns = self._start_ns(request)
        for piece, onsets_ns in self._pieces():
            signal = piece.signals[index]
            within_ns = counted_stamps(0, signal.samples_per_data_record, signal.sampling_frequency)
            yield Block((start_ns + onsets_ns[:, None] + within_ns).ravel(), signal.data[:, None])

    def annotations(self, request: Request) -> Iterator[Block]:
        start_ns = self._start_ns(request)
        for piece, onsets_ns in self._pieces():
            # edfio counts an annotation's onset from the first record that it was given.
            t_ns = [start_ns + onsets_ns[0] + to_ns(annotation.onset) for annotation in piece.annotations]
            yield Block(np.array(t_ns, np.int64), np.array([annotation.text for annotation in piece.annotations], str))

    def _start_ns(self, request: Request) -> int:
        if self._is_cut_short:
            request.notes.remarks["damage"] = f"the file is cut short after {self.records:,} data records"
        day = None
        with suppress(ValueError):  # it was anonymised
            day = self.first.startdate
        return stated_start(day, self.first.starttime.replace(microsecond=0), request)

    def _pieces(self) -> Iterator[tuple[Any, Stamps]]:
        """A few records as a file of their own, and when each begins. A recording may pause between records."""
        most = max(_PIECE_BYTES // self._record_bytes, 1)
        with self._path.open("rb") as file:
            file.seek(len(self._header))
            for first in range(0, max(self.records, 1), most):
                count = min(most, self.records - first)
                header = bytearray(self._header)
                records = file.read(count * self._record_bytes)
                header[_RECORD_COUNT] = b"%-8d" % count
                with warnings.catch_warnings(action="ignore"):
                    piece = self._parse(bytes(header) + records, header_encoding="latin-1")
                if self.timekeeping_at is None:
                    onsets_ns = [to_ns(number * piece.data_record_duration) for number in range(first, first + count)]
                else:
                    places = range(self.timekeeping_at, len(records), self._record_bytes)
                    onsets = (records[at : records.index(b"\x14", at)].decode() for at in places)
                    onsets_ns = [round(Decimal(onset) * NS_PER_S) for onset in onsets]
                yield piece, np.array(onsets_ns, np.int64)
