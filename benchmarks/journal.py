"""A simulated year of 500 tags in a journal on disk: its size, and what a page of each span costs.

python -m benchmarks.journal [DAYS]    (on Linux)

The tags give a row every ten minutes, and on the last day a row a second, which is the most that a journal is given.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from timeit import Timer

import msgspec
import numpy as np
import psutil

from coincide.adapters.journal import database
from coincide.adapters.journal.journal import Journal, Span
from coincide.adapters.journal.records import Action, EpisodeRecord, EventRecord, ValueRecord
from coincide.adapters.journal.trends import TrendPoint
from coincide.config.memory import MIB
from coincide.config.service import JournalSettings
from coincide.daemon.journal.keeper import TRENDS_EVERY_S
from coincide.daemon.page.operating import history_of
from coincide.fusion.values import NS_PER_S

TAGS = 500
NAMES = [f"{kind}.tag{tag}/0" for kind in ("reading", "expected", "difference") for tag in range(TAGS)]
START_S = 1_900_000_000
HOUR_S = 3600
DAY_S = 24 * HOUR_S
SLOW_PERIOD_S = 600
EPISODES_A_DAY = 24
EVENTS_AN_EPISODE = 20
SPIKE = 99
"""One reading of the first day has this value, and must still be there at the end."""
BOUND_BYTES = JournalSettings().max_mib * MIB
SPANS_S = {"hour": HOUR_S, "day": DAY_S, "week": 7 * DAY_S, "month": 30 * DAY_S, "year": 365 * DAY_S}


def records_of(day, rng):
    """Each hour has an episode, its events, a comment and a lab value."""
    for number in range(day * EPISODES_A_DAY + 1, (day + 1) * EPISODES_A_DAY + 1):
        t_ns = (START_S + (number - 1) * DAY_S // EPISODES_A_DAY) * NS_PER_S
        end_ns = t_ns + SLOW_PERIOD_S * NS_PER_S
        sensor = f"tag{rng.integers(TAGS)}"
        about = {"kind": "disagrees", "sensor": sensor, "message": f"{sensor} reads 1.5 above what the others expect."}
        times = {"start_ns": t_ns, "raised_ns": t_ns, "end_ns": end_ns, "cleared_ns": end_ns, "seen_ns": t_ns}
        yield EpisodeRecord(id=number, channel=0, symptom="bias", size=1.5, **about, **times)
        yield from [EventRecord(t_ns=t_ns, seen_ns=t_ns, **about)] * EVENTS_AN_EPISODE
        yield Action(t_ns=t_ns, seen_ns=t_ns, who="Ann", command="comment", sensor=sensor, episode=number, text="Seen.")
        yield ValueRecord(serial=number, name="assay", t_ns=t_ns, words=["31.4"], seen_ns=t_ns)


def write_day(journal, day, period_s, commit_s, rng):
    journal.write(records_of(day, rng))
    for start_s in range(day * DAY_S, (day + 1) * DAY_S, commit_s):
        times_s = range(start_s, start_s + commit_s, period_s)
        figures = rng.random((len(times_s), len(NAMES), 1), np.float32).repeat(3, axis=2)
        if start_s == 0:
            figures[1, 0] = SPIKE
        stamps = [(START_S + time_s) * NS_PER_S for time_s in times_s]
        points = [TrendPoint(t_ns, period_s * NS_PER_S, NAMES, own) for t_ns, own in zip(stamps, figures, strict=True)]
        journal.write_trends(points, database.room_within(BOUND_BYTES))


def show_page(journal, title, seconds):
    def page():
        return history_of(journal, seconds, NAMES[0])

    cpu_s = min(Timer(lambda: msgspec.json.encode(page()), timer=time.process_time).repeat(5, 1))
    found = page()
    step_s = np.median(found["width_s"])
    print(f"{title}: {1000 * cpu_s:.0f} ms, {len(found['t_s'])} points of {step_s:,.0f} s")


def main(days):
    rng = np.random.default_rng(0)
    process = psutil.Process()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with closing(Journal(database.open_to_write(folder / database.FILE_NAME))) as journal:
            sizes = []
            for day in range(days - 1):
                write_day(journal, day, SLOW_PERIOD_S, 6 * HOUR_S, rng)
                sizes.append(sum(path.stat().st_size for path in folder.iterdir()))
            before = process.io_counters()
            cpu_before_s = time.process_time()
            write_day(journal, days - 1, 1, int(TRENDS_EVERY_S), rng)
            written = process.io_counters().write_chars - before.write_chars
            dirtied = process.io_counters().write_bytes - before.write_bytes
            cpu_s = time.process_time() - cpu_before_s
            sizes.append(sum(path.stat().st_size for path in folder.iterdir()))

            print(f"At most {max(sizes) / MIB:.1f} MiB on disk, with a bound of {BOUND_BYTES // MIB} MiB.")
            print(f"A day at a row a second wrote {written / MIB:.0f} MiB, in {cpu_s:.0f} CPU s.")
            print(f"The kernel counted {dirtied / MIB:.0f} MiB of its cache as changed.")
            kept = [len(listing(Span())) for listing in (journal.episodes, journal.values, journal.actions)]
            print(f"Of {days * EPISODES_A_DAY:,} episodes, values and commands, these are kept: {kept}")
            highest = max(history_of(journal, {}, NAMES[0])["traces"]["reading"][2])
            print(f"The highest reading of the whole span is {highest:g}, and the spike was {SPIKE}.")
            for title, span_s in SPANS_S.items():
                show_page(journal, f"The last {title}", {"last": span_s})
            show_page(journal, "The first day", {"from": START_S, "to": START_S + DAY_S})


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 365)
