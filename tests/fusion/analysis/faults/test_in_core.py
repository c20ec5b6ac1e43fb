"""The whole way through `Pipeline`, with the least of towers."""

import numpy as np
import pytest

from coincide import Pipeline
from coincide.errors import UserError
from coincide.simulation.tags import plant_readings

HOUR_S = 3600


def feed(pipeline, readings, start, stop):
    t_s = HOUR_S * np.arange(start, stop)
    return pipeline.feed({f"t{i}": (t_s, column) for i, column in enumerate(readings[start:stop].T)})


def said(pipeline):
    kinds = ("disagrees", "agrees", "changed", "accepted")
    return [(event["kind"], event.get("sensor")) for event in pipeline.status()["events"] if event["kind"] in kinds]


@pytest.mark.slow
def test_a_plant_at_steady_load_is_not_idle_but_one_that_has_stopped_is():
    rng = np.random.default_rng(0)
    load = np.concatenate([rng.normal(100, 10, 150).repeat(2), np.full(120, 105), np.zeros(100)])
    readings = load[:, None] * [1, 2, 3] + rng.normal(0, 0.2, (520, 3))
    pipeline = Pipeline({"learning": {"dims": 2, "batch_size": 32}}, random_state=0)
    feed(pipeline, readings, 0, 420)
    assert "idle" not in [event["kind"] for event in pipeline.status()["events"]]
    feed(pipeline, readings, 420, 520)
    assert pipeline.status()["idle"]


@pytest.mark.slow
def test_the_status_says_that_a_tag_is_noisy_in_the_words_of_its_event():
    readings = plant_readings(0, 330, 6)
    readings[300:, 2] += 2 * readings[:, 2].std() * np.random.default_rng(0).standard_normal(30)
    pipeline = Pipeline({"learning": {"dims": 2, "steps_per_s": 1e-4}}, random_state=0)
    feed(pipeline, readings, 0, 330)
    status = pipeline.status()
    (event,) = [each for each in status["events"] if each["kind"] == "disagrees"]
    assert event["message"].startswith("t2 is noisy")
    assert (status["sensors"]["t2"]["symptom"], status["sensors"]["t2"]["finding"]) == ("noise", event["message"])
    assert status["sensors"]["t1"]["symptom"] is None


@pytest.mark.slow
def test_a_bias_in_a_bundle_is_latched_over_a_restart_until_it_is_accepted(tmp_path):
    true = plant_readings(0, 340, 6)
    readings = true + np.outer(np.arange(340) >= 170, np.arange(6) == 4) * true.std(0)
    sensors = {f"t{i}": {"bundle": True} for i in range(6)}
    learning = {"dims": 2, "steps_per_s": 1e-4}
    pipeline = Pipeline({"sensors": sensors, "learning": learning, "output": {"expected": True}})
    feed(pipeline, readings, 0, 60)
    rows = feed(pipeline, readings, 60, 300)
    assert {name for name in rows if name.startswith("z.")} == {"z.bundle+1", "z.bundle+2"}
    assert rows["expected.t4"][-1] == pytest.approx(true[299, 4], abs=0.3 * true[:, 4].std())
    assert said(pipeline) == [("disagrees", "t4"), ("changed", "t4")]

    pipeline.save(tmp_path / "plant.safetensors")
    pipeline = Pipeline.load(tmp_path / "plant.safetensors")
    assert np.isfinite(feed(pipeline, readings, 300, 320)["novelty"]).all()
    tag = pipeline.status()["sensors"]["t4"]
    assert (tag["disagrees"], tag["changed"]) == (True, True)
    assert tag["deviation"] == pytest.approx(true[:, 4].std(), rel=0.3)

    with pytest.raises(UserError, match="t4"):
        pipeline.accept("t44")
    pipeline.accept("t4")
    feed(pipeline, readings, 320, 340)
    assert said(pipeline) == [("accepted", "t4"), ("agrees", "t4")]
    assert not pipeline.status()["sensors"]["t4"]["changed"]
