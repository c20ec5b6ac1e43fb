"""A live run without the learner: it aligns and records the rig in its argument, and prints each tuple at once."""

import asyncio
import json
import sys
import time

import zmq

from coincide.config.rig import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.fusion.alignment.timeline import Timeline


def described(runs):
    """For each tuple its stamp, and each sensor's stamp and values, or None where it was absent."""
    return [
        [int(t_ns), *(_part(run.sensors.get(name), row) for name in "ab")]
        for run in runs
        for row, t_ns in enumerate(run.t_ns)
    ]


def _part(batch, row):
    return [int(batch.t_ns[row]), batch.samples[batch.ends[row]].tolist()] if batch and batch.present[row] else None


async def main(config):
    timeline = Timeline(config)

    def step(now_ns):
        for row in described(timeline.advance(now_ns)):
            print(json.dumps([now_ns, row]), flush=True)
        timeline.digest(now_ns)

    poller = InputPoller(config, zmq.Context(), timeline, time.monotonic_ns, step)
    poller.start()
    while True:
        await asyncio.sleep(0.007)
        poller.poll()


if __name__ == "__main__":
    asyncio.run(main(RigConfig.model_validate(json.loads(sys.argv[1]))))
