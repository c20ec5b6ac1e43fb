"""A running daemon's status, for a person at a terminal."""

import time

from coincide.adapters.times import IN_UTC, moment, with_dates
from coincide.fusion.analysis.readouts.words import describe as in_words
from coincide.fusion.values import Tree
from coincide.text import printable

SHOWN_EVENTS = 5


def describe(status: Tree) -> str:
    service = status["service"]
    alarm = status["alarm"]
    auc = status["pair_auc"]
    quiet_alarm = "none" if status["armed"] else "not armed"
    named = [name for name, sensor in status["sensors"].items() if sensor.get("disagrees")]
    facts = {
        "verdict": status["verdict"] + (f", pair AUC {auc:.3f}" if auc else "") + (", idle" if status["idle"] else ""),
        "alarm": f"{', '.join(named) or 'a sensor'} disagrees" if alarm else quiet_alarm,
        "changed": ", ".join(name for name, sensor in status["sensors"].items() if sensor.get("changed")) or "none",
        "novelty": _novelty(status),
        "model": f"{status['model']}, in space {status['space']}" if status["space"] else "none yet",
        "learner": "frozen" if status["frozen"] else _learner(service["learner"]),
        "checkpoint": _checkpoint(service["checkpoints"]),
        "journal": service["journal"]["problem"] or f"{service['journal']['bytes'] / 2**20:.1f} MiB",
        "names": ", ".join(status["marks"]["names"]) or "none",
        "page": service["url"],
    }
    width = max(map(len, ["sensor", *status["sensors"]]))
    lines = [f"{name:<12}{fact}" for name, fact in facts.items()]
    lines += ["", f"{'sensor':<{width}}  {'state':<8}{'Hz':>9}{'received':>15}{'dropped':>10}{'rejected':>10}"]
    for name, sensor in status["sensors"].items():
        rate = f"{sensor['rate_hz']:.5g}" if sensor["rate_hz"] else "?"
        dropped = sum(sensor["dropped"].values())
        rejected = sum(sensor["rejected"].values())
        lines.append(
            f"{name:<{width}}  {sensor['state']:<8}{rate:>9}{sensor['received']:>15,}{dropped:>10,}{rejected:>10,}"
        )
    notes = [f"Episode {e['id']}, {e['state']}: {e['message']}" for e in service["alarms"]["episodes"]]
    notes += filter(None, [service["notices"]["problem"]])
    notes += [finding["message"] for finding in status["diagnosis"]]
    notes += [line for name, read_out in status["readouts"].items() for line in in_words(name, read_out)]
    notes += map(_event, status["events"][-SHOWN_EVENTS:])
    return with_dates("\n".join(map(printable, [*lines, "", *notes] if notes else lines)))


def _event(event: Tree) -> str:
    what = " ".join(filter(None, [event["kind"], event.get("sensor")]))
    return f"{moment(event['t_ns'], IN_UTC)} {what}: {event.get('message', event.get('value', ''))}"


def _novelty(status: Tree) -> str:
    if status["novelty"] is None:
        return "not known yet"
    causes = f", most of all in {', '.join(status['novelty_shares'])}" if status["novelty_shares"] else ""
    return f"{status['novelty']:.2f} of the threshold{causes}"


def _learner(learner: Tree) -> str:
    place = f"on worker {learner['worker']}" if learner["worker"] else f"as process {learner['pid']}"
    state = f"running {place}" if learner["up"] else learner["problem"] or "starting"
    return f"{state.rstrip('.')}; restarts: {sum(learner['restarts'].values())}"


def _checkpoint(checkpoints: Tree) -> str:
    saved = f"saved {time.time() - checkpoints['time_s']:.0f} s ago" if checkpoints["saved"] else "none in this run"
    return checkpoints["problem"] or saved
