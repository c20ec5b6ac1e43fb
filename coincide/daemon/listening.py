"""Runs a timeline alone on the live sensors, and records them if the config says so. Nothing is learned or sent."""

import asyncio
from contextlib import closing

import zmq

from coincide.adapters import event_loop
from coincide.adapters.live.clock import HOST, unix_ns
from coincide.config import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.daemon.logs import log_event
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import Tree

POLL_S = 0.005


def listen(config: RigConfig, timeline: Timeline, seconds: float | None, *, logs: bool = False) -> Tree:
    """Runs until SIGTERM, Ctrl-C or the time is up, and returns the poller's last status."""
    return event_loop.run(_listen(config, timeline, seconds, logs))


async def _listen(config: RigConfig, timeline: Timeline, seconds: float | None, logs: bool) -> Tree:
    stopping = asyncio.Event()

    def step(at_ns: int) -> None:
        timeline.step(at_ns)
        for event in HOST.take_events() + timeline.take_events() if logs else ():
            log_event(event)

    if seconds is not None:
        asyncio.get_running_loop().call_later(seconds, stopping.set)
    with (
        event_loop.on_stop_signal(stopping.set),
        zmq.Context() as context,
        closing(InputPoller(config, context, timeline, unix_ns, step)) as poller,
    ):
        poller.start()
        while not stopping.is_set():
            if unix_ns() >= (timeline.deadline_ns or 0):
                poller.poll()
            await asyncio.sleep(POLL_S)
        poller.poll()
    return poller.status()
