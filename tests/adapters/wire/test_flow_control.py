"""Drains of a simulated backlog, with no sockets."""

from coincide.adapters.wire import flow_control
from coincide.adapters.wire.flow_control import FlowControl, refit, share_out

MS = 1_000_000


def drains(periods_ns, count, stamp=lambda t_ns: t_ns):
    """How far each endless backlog has come after each drain."""
    paces, reached = [FlowControl() for _ in periods_ns], [0] * len(periods_ns)
    for drain in range(count):
        for i, (pace, period_ns) in enumerate(zip(paces, periods_ns, strict=True)):
            pace.behind = drain >= 2
            if messages := pace.quota if pace.behind else 1:
                reached[i] += messages * period_ns
                pace.advance("s", stamp(reached[i]), messages)
        share_out(paces, flow_control.MAX_BYTES)
        yield list(reached)


def test_sensors_of_any_rate_stay_together():
    *_, last = history = list(drains([MS, 7 * MS, 33 * MS, 700 * MS], 300))
    assert min(last) > 290 * flow_control.MAX_MESSAGES * MS
    assert max(max(reached) - min(reached) for reached in history) < 2100 * MS


def test_a_flood_does_not_hold_the_others_to_its_pace():
    *_, (flood_ns, calm_ns) = drains([1000, 10 * MS], 102)
    assert flood_ns > 99 * flow_control.MAX_MESSAGES * 1000
    assert calm_ns >= 99 * flow_control.MIN_STRIDE_NS


def test_a_jump_of_the_clock_stalls_nobody():
    *_, last = drains([MS, 10 * MS], 50, lambda t_ns: t_ns + 10**18 * (t_ns > 5000 * MS))
    assert min(last) > 45 * flow_control.MAX_MESSAGES * MS


def test_drains_settle_at_a_length_that_leaves_the_loop_its_turn():
    for seconds_per_byte in (1e-5, 1e-6, 1e-7):
        size = flow_control.FIRST_BYTES
        for _ in range(8):
            size = refit(size, size * seconds_per_byte)
        assert flow_control.LONG_DRAIN_S / 2 <= size * seconds_per_byte <= flow_control.LONG_DRAIN_S


def test_bursts_and_a_busy_machine_are_no_overload():
    pace = FlowControl()
    for second in range(1000):
        pace.set_full(second % 20 < 9)
        pace.pass_time(1, 1)
        assert not pace.overloaded
    pace.set_full(True)
    pace.pass_time(60, flow_control.PATIENCE_S - 1)
    assert not pace.overloaded
    pace.pass_time(2, 2)
    assert pace.overloaded


def test_a_flood_on_a_starved_machine_is_an_overload_though_its_queue_runs_dry():
    pace = FlowControl()
    for second in range(300):
        pace.set_full(True)
        pace.set_full(second % 4 != 0)
        pace.pass_time(1, 0.1)
    assert pace.overloaded
