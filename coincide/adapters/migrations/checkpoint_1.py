"""From checkpoint format 1 to 2."""

from coincide.fusion.values import Tree

_TABLES_OF_1 = {"strain": "cusum", "strained_lags": "raised_lags", "wealth": "e_values"}


def checkpoint_1_to_2(old: Tree) -> Tree:
    """Version 1 has other names. It lacks the monitor and the buffer if `fit` wrote it."""

    def towers(old: Tree) -> Tree:
        return {name: tower | {"spec": tower["form"]} for name, tower in old.items()}

    def snapshot(model: Tree) -> Tree:
        return model | {"towers": towers(model["towers"])}

    def tuples(run: Tree) -> list[object]:
        fields = "form", "samples", "ends", "t_ns", "first"
        sensors = {name: [track[field] for field in fields] for name, track in run["tracks"].items()}
        return [run["t_ns"], run["segment"], run["period_ns"], sensors]

    lineage = old["lineage"]
    signature = old["imprint"]
    course = lineage["course"]
    marks = old.get("marks", {"inputs": [], "marks": []})
    age = {key: course[key] for key in ("steps", "rounds", "usual_auc") if key in course}
    trainer = course.get("trainer")
    monitor = old.get("monitor")
    return {
        "signature": signature,
        "settings": {"sensors": signature["sensors"], "learning": {"dims": signature["dims"]}},
        "timeline": old["timeline"],
        "versions": {
            "version": lineage["version"],
            "space": lineage["space"],
            "served": lineage["model"] and snapshot(lineage["model"]),
            "training": course
            | {
                "fine_tuned": course.get("apprentice"),
                "trainer": trainer and trainer | {"live": towers(trainer["live"])},
            },
            "rollback_points": [
                {
                    "version": point["version"],
                    "signature": signature,
                    "snapshot": snapshot(point["model"]),
                    "training": age,
                }
                for point in lineage["milestones"]
            ],
        },
        "buffer": {number: tuples(chunk) for number, chunk in old.get("buffer", {}).items()},
        "monitor": monitor
        and monitor
        | {
            "tables": {_TABLES_OF_1.get(name, name): table for name, table in monitor["tables"].items()},
            "true_spreads": monitor["spreads"]["true"],
            "lagged_spreads": monitor["spreads"]["lagged"],
        },
        "marks": {
            "inputs": [tuples(inputs) for inputs in marks["inputs"]],
            "marks": [
                [[[moment["segment"], moment["t_ns"]] for moment in mark["moments"]], mark["label"], mark["alike"]]
                for mark in marks["marks"]
            ],
        },
        "frozen": old.get("frozen", False),
        "origin": old.get("origin"),
    }
