"""Expected values, novelty and the alarm."""

from coincide.adapters.migrations.checkpoint_2.history import watch_of
from coincide.fusion.values import Tree


def faults_of(old: Tree) -> Tree | None:
    redundancy = old.get("redundancy")
    if not (redundancy and redundancy["shapes"]):
        return None
    return {
        "watch": watch_of(redundancy["check"], redundancy["novelty"]["most_repeats"]),
        "novelty": redundancy["novelty"] | {"longest": redundancy["novelty"]["most_repeats"]},
        "space": redundancy["corrections"]["space"],
        "corrections": redundancy["corrections"]["towers"],
    }


def novelty_history_of(old: Tree) -> Tree | None:
    if not faults_of(old):
        return None
    novelty = old["redundancy"]["novelty"] | old["redundancy"]["novelty"]["distance"]
    return {key: novelty[key] for key in ("average", "previous", "repeats", "log_score", "latest")}


def alarm_of(old: Tree) -> Tree:
    monitor = old.get("monitor") or {}
    is_novel = bool(faults_of(old)) and old["redundancy"]["novelty"]["is_novel"]
    return monitor.get("alarm", {}) | {"episodes": monitor.get("episodes", []), "is_novel": is_novel}
