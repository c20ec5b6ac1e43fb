"""The status as Prometheus metrics. The series follow from the config alone, and what is not known yet is NaN."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.registry import Collector

from coincide.adapters.wire.limits import REJECT_REASONS
from coincide.fusion.alignment.counts import WRONG_SHAPE, DropReason
from coincide.fusion.analysis.readouts.parsing import ValueRefusal
from coincide.fusion.analysis.readouts.status import Quality
from coincide.fusion.analysis.sharing.verdict import VERDICTS
from coincide.fusion.values import Tree

Series = list[tuple[dict[str, str], float | None]]
Family = tuple[str, str, Series | float | None]
"""A name, which ends in `_total` for a counter; its help; and a value, or values with their labels."""


def registry_of(status: Tree) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(StatusCollector(status))
    ProcessCollector(registry=registry)
    return registry


class StatusCollector(Collector):
    def __init__(self, status: Tree) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status
        for stage in (_intake, _alignment, _judging, _read_outs, _learning, _checkpoints, _journal, _serving):
            for name, meaning, values in stage(status):
                family = name.removesuffix("_total")
                metric = Metric(f"coincide_{family}", meaning, "gauge" if family == name else "counter")
                for labels, value in values if isinstance(values, list) else [({}, values)]:
                    metric.add_sample(f"coincide_{name}", labels, math.nan if value is None else float(value))
                yield metric


def _intake(status: Tree) -> Iterator[Family]:
    rejected = _by_reason(status, "rejected", (*REJECT_REASONS, WRONG_SHAPE))
    recording = status["service"]["recording"] or {}
    yield "messages_rejected_total", "Messages that were refused, or shed under overload.", rejected
    yield "messages_lost_total", "Gaps in seq; NaN if the sender has no counter.", _by_sensor(status, "lost_messages")
    yield "messages_unrecorded_total", "Messages that the recorder had to skip.", recording.get("unrecorded", 0)
    yield "samples_received_total", "Samples in the messages that were not rejected.", _by_sensor(status, "received")
    yield "samples_dropped_total", "Samples received and not usable.", _by_reason(status, "dropped", DropReason)
    yield (
        "values_masked_total",
        "Values that were not finite or absurd, in samples that were kept.",
        _by_sensor(status, "masked"),
    )


def _alignment(status: Tree) -> Iterator[Family]:
    live: Series = [(labels, state == "live") for labels, state in _by_sensor(status, "state")]
    yield "sensor_up", "1 while the sensor's samples are coming.", live
    yield "sensor_rate_hertz", "The measured sample rate.", _by_sensor(status, "rate_hz")
    yield "sensor_jitter_seconds", "The scatter of the stamps.", _by_sensor(status, "jitter_s")
    yield "sensor_offset_seconds", "The offset that is added to the stamps.", _by_sensor(status, "offset_s")
    yield "sensor_wait_seconds", "How long a tuple would wait for the sensor.", _by_sensor(status, "wait_s")
    yield "sensor_tuples_total", "Tuples that the sensor was present in.", _by_sensor(status, "tuples")
    yield "tuples_total", "Tuples made.", status["tuples"]
    yield "segment", "The segment, which rises at each clock reset.", status["segment"]
    yield "diagnoses", "Problems that the status explains under diagnosis.", len(status["diagnosis"])


def _judging(status: Tree) -> Iterator[Family]:
    verdicts = _by("verdict", {verdict: verdict == status["verdict"] for verdict in VERDICTS})
    yield "verdict", "1 for the present verdict.", verdicts
    yield "pair_auc", "How well unseen true pairs are told from lagged ones; 0.5 is chance.", status["pair_auc"]
    yield "pair_accuracy", "The share of unseen true and lagged pairs that are told right.", status["pair_accuracy"]
    yield "shared_dimensions", "How many dimensions of the embedding are shared.", status["shared_dims"]
    yield "idle", "1 while all sensors have gone quiet together.", status["idle"]
    yield "alarm_armed", "1 once the alarm is calibrated.", status["armed"]
    yield "alarm", "1 while the sensors disagree.", status["alarm"] is not None
    yield "sensor_disagrees", "1 while the alarm names the sensor.", _by_sensor(status, "disagrees")
    yield "sensor_weight", "The sensor's weight in the embedding.", _by_sensor(status, "weight")
    yield (
        "sensor_changed",
        "1 from when the sensor has changed for good until it returns or is accepted.",
        _by_sensor(status, "changed"),
    )
    yield (
        "sensor_vouched",
        "1 if the other sensors predict it closely enough to judge it.",
        _by_sensor(status, "vouched"),
    )
    yield (
        "sensor_deviation",
        "Its reading less its expected value, in its own units, while at fault.",
        _by_sensor(status, "deviation"),
    )
    yield (
        "sensor_detectable",
        "The smallest lasting bias that would be named in all of its channels. NaN if one is not watched for bias.",
        _by("sensor", _detectable(status)),
    )
    yield "novelty", "How unlike its usual self the rig is; 1 is the threshold.", status["novelty"]
    yield "novel", "1 from a novel event until the next usual one.", status["novel"]
    judging = status["judging"]
    yield "rows_waiting", "Rows that have been sent, and are still to be judged.", judging["waiting"]
    yield "rows_skimmed_total", "Rows of a backlog that the alarm covers, but nothing learned from.", judging["skimmed"]
    yield "rows_unjudged_total", "Rows that no alarm covers, as judging fell behind or failed.", judging["unjudged"]


def _read_outs(status: Tree) -> Iterator[Family]:
    read_outs = status["readouts"]
    if not read_outs:
        return

    def each(key: str) -> list[tuple[dict[str, str], Any]]:
        return [({"readout": name}, read_out[key]) for name, read_out in read_outs.items()]

    qualities: Series = [(own | {"quality": q}, q == now) for own, now in each("quality") for q in Quality]
    refused: Series = [(own | {"reason": r}, counts.get(r, 0)) for own, counts in each("refused") for r in ValueRefusal]
    yield "readout_quality", "1 for the read-out's present quality.", qualities
    yield "readout_values", "The values that are kept.", each("values")
    yield "readout_values_refused_total", "Values that could not be used.", refused
    yield "readout_error", "The error on values that were predicted before they came.", each("error")
    yield "readout_baseline_error", "The same, of always guessing the mean.", each("baseline_error")
    yield "readout_hold_error", "The same, of holding the last value.", each("hold_error")


def _learning(status: Tree) -> Iterator[Family]:
    learning = status["learning"]
    learner = status["service"]["learner"]
    yield "model_version", "The model being served; 0 until the first is trained.", status["model"]
    yield "space_settled", "1 once the coordinates are held still.", learning["settled"]
    yield "space_moved_ratio", "How far the latest version moved the embedding, per its spread.", learning["moved"]
    yield "space_drift_ratio", "The same since the space settled. Past 0.7 it is a new space.", learning["drift"]
    yield "frozen", "1 while learning is switched off.", status["frozen"]
    yield "training_steps_total", "Training steps behind the latest candidate.", learning["steps"]
    yield "buffer_bytes", "The size of the replay buffer.", learning["buffer_bytes"]
    yield "buffer_tuples", "Tuples in the replay buffer.", learning["buffer_tuples"]
    yield "training_loss", "The loss in the latest round of training.", learning["loss"]
    yield "candidates_total", "Trained models, served or refused.", _by("outcome", learning["candidates"])
    yield "learner_up", "1 while a learner process is running and has reported.", learner["up"]
    yield "learner_restarts_total", "Learners that had to be replaced.", _by("reason", learner["restarts"])
    yield "learner_resident_memory_bytes", "The memory of the process that trains.", learner["memory_bytes"]
    traffic = _by("direction", {"sent": learner["sent_bytes"], "received": learner["received_bytes"]})
    yield "learner_traffic_bytes_total", "Tuples sent to the learner, and models received from it.", traffic
    yield "learner_mail_bytes", "Tuples that wait to be sent to the learner.", learner["mail_bytes"]
    yield (
        "learner_mail_overflows_total",
        "Times that it fell behind and got the whole buffer anew.",
        learner["mail_overflows"],
    )


def _checkpoints(status: Tree) -> Iterator[Family]:
    checkpoints = status["service"]["checkpoints"]
    yield "checkpoints_saved_total", "Checkpoints saved.", checkpoints["saved"]
    yield "checkpoints_failed_total", "Checkpoints that could not be saved.", checkpoints["failed"]
    yield "checkpoints_damaged", "Damaged checkpoints that this run passed over at its start.", checkpoints["damaged"]
    yield "checkpoint_failing", "1 if the last attempt to save failed.", checkpoints["problem"] is not None
    yield "checkpoint_timestamp_seconds", "When this run last saved; 0 if it has not.", checkpoints["time_s"]
    yield "checkpoint_duration_seconds", "How long the last checkpoint took.", checkpoints["took_s"]
    yield "checkpoint_size_bytes", "The size of the last checkpoint.", checkpoints["bytes"]


def _journal(status: Tree) -> Iterator[Family]:
    service = status["service"]
    yield "journal_failing", "1 if the journal cannot be written, or was damaged.", bool(service["journal"]["problem"])
    yield "journal_size_bytes", "What the journal holds.", service["journal"]["bytes"]
    yield "episodes_unacknowledged", "Episodes that wait for an operator.", service["alarms"]["unacknowledged"]
    yield "notices_sent_total", "Notices that were delivered.", service["notices"]["sent"]
    yield "notices_failing", "1 while a notice cannot be delivered.", bool(service["notices"]["problem"])


def _serving(status: Tree) -> Iterator[Family]:
    service = status["service"]
    yield "rows_total", "Rows published.", service["rows"]
    yield "steps_total", "Steps of the core; each takes all the samples that have arrived.", service["steps"]
    yield "busy_seconds_total", "Time spent in each stage of a step.", _by("stage", service["busy_s"])
    yield "loop_lag_seconds", "How late the last status was; it grows with the load.", service["lag_s"]
    yield "build_info", "Always 1, with the release as a label.", _by("version", {service["version"]: 1})


def _by(label: str, values: Mapping[str, Any]) -> Series:
    return [({label: key}, value) for key, value in values.items()]


def _detectable(status: Tree) -> dict[str, float | None]:
    sizes = {name: sensor["detectable"] for name, sensor in status["sensors"].items() if "detectable" in sensor}
    return {name: None if None in own else max(own, default=None) for name, own in sizes.items()}


def _by_sensor(status: Tree, key: str) -> list[tuple[dict[str, str], Any]]:
    return _by("sensor", {name: sensor[key] for name, sensor in status["sensors"].items() if key in sensor})


def _by_reason(status: Tree, key: str, reasons: Iterable[str]) -> Series:
    return [
        ({"sensor": name, "reason": reason}, sensor[key].get(reason, 0))
        for name, sensor in status["sensors"].items()
        for reason in reasons
    ]
