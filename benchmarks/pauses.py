"""How long the serving loop is held in a plant of 500 tags. Part of benchmarks.serving.

Run as a program, this is the daemon with a stopwatch round each callback of its event loop.
"""

import asyncio
import atexit
import json
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.live_rig import LiveRig, frames
from coincide.simulation.tags import plant_readings

COLUMNS = ("With 500 tags", "Median, ms", "99th percentile, ms", "Longest, ms")
TAGS = 500
HISTORY_ROWS = 600
ROWS_PER_S = 4
MIN_NOTED_S = 0.0005


class Plant(LiveRig):
    """All tags come through one socket, as they would from a gateway."""

    def __init__(self, tags):
        super().__init__(tags[:1])
        lines = [f'sensors.{tag}.connect = "{self.endpoint(tags[0])}"' for tag in tags[1:]]
        self.config.write_text("\n".join([self.config.read_text(), *lines]))
        self._gateway = self.senders[tags[0]]

    def send(self, message):
        self._gateway.send_multipart(message)


def rows(scale):
    live_rows = round(240 * scale)
    readings = plant_readings(0, HISTORY_ROWS + live_rows, TAGS)
    t_ns = np.arange(len(readings)) * 10**9 // ROWS_PER_S
    tags = [f"t{number:03}" for number in range(TAGS)]
    with Plant(tags) as plant:

        def send(span):
            for column, tag in enumerate(tags):
                plant.send(frames(tag, t_ns[span], readings[span, column : column + 1]))

        notes = plant.folder / "pauses.json"
        plant.start(program=(sys.executable, "-m", __name__, notes))
        plant.wait_for(lambda: plant.status()["service"]["learner"]["up"])
        for start in range(0, HISTORY_ROWS, 20):
            send(slice(start, start + 20))
            time.sleep(0.2)
        plant.wait_for(lambda: plant.status()["model"])
        began_s = time.time()
        for row in range(live_rows):
            time.sleep(max(0, began_s + row / ROWS_PER_S - time.time()))
            send(HISTORY_ROWS + row)
        ended_s = time.time()
        plant.stop()
        callbacks = [each for each in json.loads(notes.read_text()) if began_s + 2 < each["at_s"] < ended_s]
    for title, key in (("The loop's own work", "cpu_s"), ("By the clock", "wall_s")):
        quantiles = np.quantile([each[key] for each in callbacks], [0.5, 0.99, 1])
        yield title, *(f"{1e3 * each:.1f}" for each in quantiles)


def serve_with_stopwatch(notes):
    from coincide.cli import main

    callbacks = []
    run = asyncio.Handle._run

    def timed(handle):
        began_s = time.perf_counter()
        began_cpu_s = time.thread_time()
        run(handle)
        wall_s = time.perf_counter() - began_s
        if wall_s > MIN_NOTED_S:
            callbacks.append({"at_s": time.time(), "wall_s": wall_s, "cpu_s": time.thread_time() - began_cpu_s})

    asyncio.Handle._run = timed
    atexit.register(lambda: Path(notes).write_text(json.dumps(callbacks)))
    main()


if __name__ == "__main__":
    serve_with_stopwatch(sys.argv.pop(1))
