import numpy as np
import pytest

from coincide.adapters.recordings import open_recording
from coincide.errors import UserError


def write(path, start_s, header="t,a,b", count=50):
    path.parent.mkdir(exist_ok=True, parents=True)
    readings = ",".join(["1.5"] * header.count(","))
    path.write_text("\n".join([header, *(f"{start_s + i / 10:.1f},{readings}" for i in range(count))]))
    return path


@pytest.mark.slow
def test_each_file_is_a_segment_whatever_its_clock(tmp_path, finish):
    starts_s = {"day1": 100, "day2": 100, "day3": 105, "day10": 1.7e9, "day11": 0}
    for name, start_s in starts_s.items():
        write(tmp_path / "days" / f"{name}.csv", start_s)
    (tmp_path / "days" / "README.txt").write_text("Five days.")
    out, summary, _ = finish("align", tmp_path / "days", "--sessions", "--each")
    expected_ns = [int(start_s) * 10**9 + i * 10**8 for start_s in starts_s.values() for i in range(50)]
    assert out["t_ns.a"].tolist() == out["t_ns.b"].tolist() == expected_ns
    assert (summary["segment"], summary["events"], summary["diagnosis"]) == (4, [], [])
    assert summary["sensors"]["a"]["reading"]["sessions"] == "in 5 of 5"


@pytest.mark.slow
def test_a_folder_holds_one_sessions_files_and_a_sensor_may_be_missing(tmp_path):
    for trial, names in {"one": "ab", "two": "abc"}.items():
        for name in names:
            write(tmp_path / trial / f"{name}.csv", 0, "t,x")
    recording = open_recording([tmp_path], sessions=True).transformed("c", lambda blocks: (b for b in blocks))
    slices = list(recording.slices())
    assert (np.diff([each.now_ns for each in slices]) > 0).all()
    counts = {name: sum(len(x.blocks[name].t_ns) for x in slices if name in x.blocks) for name in recording.sources}
    assert counts == {"a": 100, "b": 100, "c": 50}
    assert sum(len(block.t_ns) for block in recording.sources["a"].blocks()) == 100


def test_sessions_of_different_rigs_are_refused(tmp_path):
    files = [write(tmp_path / "one" / "rig.csv", 0), write(tmp_path / "two" / "rig.csv", 0, "t,b,a")]
    with pytest.raises(UserError, match="Sensor rig is b, a in"):
        open_recording(files, sessions=True)
    with pytest.raises(UserError, match="has none of the sensors"):
        open_recording([files[0], write(tmp_path / "other.csv", 0)], sessions=True)
    with pytest.raises(UserError, match="found 0"):
        open_recording([], sessions=True)
