import json
import logging
import os
import sys

from coincide.daemon import logs
from coincide.daemon.logs import BackgroundWriter, LineFormatter, RateLimit
from coincide.fusion.events import Event, EventKind


def record(message="trouble", at_s=0.0, line=1, **extra):
    fields = {"name": "coincide.x", "levelname": "WARNING", "msg": message, "created": at_s, "lineno": line}
    return logging.makeLogRecord(fields | extra)


def test_a_flood_is_cut_short_and_then_counted():
    limit = RateLimit()
    assert sum(limit.filter(record(f"bad message {n}")) for n in range(1000)) == logs.BURST
    assert limit.filter(record(line=2))
    later = record(at_s=logs.REFILL_S)
    assert limit.filter(later)
    assert LineFormatter(as_json=False).format(later).endswith(f"({1000 - logs.BURST} more like this were left out)")
    assert not limit.filter(record(at_s=logs.REFILL_S))


def test_a_flapping_sensor_does_not_hide_an_alarm():
    limit = RateLimit()
    assert not all(limit.filter(record(event=Event(0, EventKind.STALE, "a"))) for _ in range(100))
    assert limit.filter(record(event=Event(0, EventKind.DISAGREES, "b")))


def test_quoted_text_cannot_forge_a_line_or_steer_the_terminal():
    line = LineFormatter(as_json=False).format(record("topic é\n2031 error \x1b[2J" + "x" * 10_000))
    assert line.startswith("1970-01-01T00:00:00.000+00:00 warning topic é\\n2031 error \\x1b[2J")
    assert len(line) < logs.MAX_MESSAGE_CHARS + 100


def test_json_holds_the_event_and_the_traceback_on_one_line():
    try:
        raise KeyError("lost")
    except KeyError:
        line = LineFormatter(as_json=True).format(
            record("a\nb", event=Event(5, EventKind.STALE, "a"), exc_info=sys.exc_info())
        )
    entry = json.loads(line)
    assert "\n" not in line
    assert entry.pop("traceback").endswith("KeyError: 'lost'")
    assert entry == {
        "time": "1970-01-01T00:00:00.000+00:00",
        "level": "warning",
        "logger": "coincide.x",
        "message": "a\nb",
        "event": {"t_ns": 5, "kind": "stale", "sensor": "a"},
    }


def test_a_stuck_reader_costs_lines_and_holds_nobody_up():
    reading, writing = os.pipe()
    writer = BackgroundWriter(writing)
    for _ in range(5000):  # far more than the pipe holds, so a plain write would never return
        writer.emit(record("x" * 1000))
    assert os.read(reading, 1001) == b"x" * 1000 + b"\n"
    os.close(reading)
    writer.close()
    os.close(writing)
