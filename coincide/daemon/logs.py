"""The daemon's log: text or JSON, never a flood, and never a reason for serving to wait."""

import json
import logging
import os
import queue
import threading
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec import to_builtins

from coincide.config.service import LogSettings
from coincide.fusion.events import TROUBLE, Event
from coincide.text import printable

BURST = 20
REFILL_S = 30.0
MAX_MESSAGE_CHARS = 2000
MAX_WAITING_LINES = 256


log = logging.getLogger(__name__)


def start_logging(settings: LogSettings) -> None:
    """Sends every logger of this process, and Python's warnings, to standard error."""
    handler = BackgroundWriter(descriptor=2)
    handler.addFilter(RateLimit())
    handler.setFormatter(LineFormatter(as_json=settings.format == "json"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("coincide").setLevel(settings.level.upper())
    logging.captureWarnings(True)


def log_event(event: Event) -> None:
    value = f"{event.value:g}" if isinstance(event.value, float) else event.value
    title = " ".join(str(part) for part in (event.kind, event.sensor, value) if part is not None)
    text = f"{title}: {event.message}" if event.message else title
    log.log(logging.WARNING if event.kind in TROUBLE else logging.INFO, "%s", text, extra={"event": event})


@dataclass
class _Allowance:
    lines: float
    at_s: float
    suppressed: int = 0


class RateLimit(logging.Filter):
    """Allows each logging statement, and each kind of event, a burst of lines and then one every `REFILL_S`."""

    def __init__(self) -> None:
        super().__init__()
        self._allowances: dict[tuple[str, int, str | None], _Allowance] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        event = getattr(record, "event", None)
        source = (record.pathname, record.lineno, event.kind if event else None)
        allowance = self._allowances.setdefault(source, _Allowance(BURST, record.created))
        allowance.lines = min(BURST, allowance.lines + max(0.0, record.created - allowance.at_s) / REFILL_S)
        allowance.at_s = record.created
        if allowance.lines < 1:
            allowance.suppressed += 1
            return False
        allowance.lines -= 1
        record.suppressed = allowance.suppressed
        allowance.suppressed = 0
        return True


class LineFormatter(logging.Formatter):
    """A message takes one line whatever it quotes, so that a sender cannot forge an entry or steer a terminal."""

    def __init__(self, *, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level = record.levelname.lower()
        message = record.getMessage()[:MAX_MESSAGE_CHARS]
        suppressed = getattr(record, "suppressed", 0)
        trace = self.formatException(record.exc_info) if record.exc_info else None
        if self._as_json:
            event = getattr(record, "event", None)
            details = {"event": event and to_builtins(event), "suppressed": suppressed, "traceback": trace}
            entry = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(entry | {key: value for key, value in details.items() if value}, default=str)
        note = f" ({suppressed} more like this were left out)" if suppressed else ""
        indented_trace = (f"    {line}" for line in trace.splitlines()) if trace else ()
        return "\n".join(map(printable, [f"{time} {level:<7} {message}{note}", *indented_trace]))


class BackgroundWriter(logging.Handler):
    """Writes from a thread, and drops lines while the reader of the log is stuck or its disk is full."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._lines: queue.Queue[str | None] = queue.Queue(MAX_WAITING_LINES)
        self._thread = threading.Thread(target=self._write, args=(descriptor,), name="log", daemon=True)
        self._thread.start()

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            self._lines.put_nowait(self.format(record))

    def close(self) -> None:
        with suppress(queue.Full):
            self._lines.put(None, timeout=1)
            self._thread.join(timeout=1)
        super().close()

    def _write(self, descriptor: int) -> None:
        for line in iter(self._lines.get, None):
            with suppress(OSError):
                os.write(descriptor, f"{line}\n".encode())
