"""Runs a timeline alone on the live sensors, and records them if the config says so. Nothing is learned or sent."""

import asyncio
import signal
from contextlib import closing

import zmq

from coincide.adapters.live.clock import HOST, unix_ns
from coincide.config import RigConfig
from coincide.daemon.input_poller import InputPoller
from coincide.daemon.logs import log_event
from coincide.fusion.alignment.timeline import Timeline
from coincide.fusion.values import Tree

POLL_S = 0.005


async def listen(config: RigConfig, timeline: Timeline, seconds: float | None, *, logs: bool = False) -> Tree:
    """Runs until SIGTERM, Ctrl-C or the time is up, and returns the poller's last status."""
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()

    def step(at_ns: int) -> None:
        timeline.step(at_ns)
        for event in HOST.take_events() + timeline.take_events() if logs else ():
            log_event(event)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stopping.set)
    if seconds is not None:
        loop.call_later(seconds, stopping.set)
    with zmq.Context() as context, closing(InputPoller(config, context, timeline, unix_ns, step)) as poller:
        poller.start()
        while not stopping.is_set():
            if unix_ns() >= (timeline.deadline_ns or 0):
                poller.poll()
            await asyncio.sleep(POLL_S)
        poller.poll()
    return poller.status()
