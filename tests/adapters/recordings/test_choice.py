import pytest

from coincide.adapters.recordings import open_recording
from coincide.errors import UserError


@pytest.fixture
def files(tmp_path):
    (tmp_path / "left leg.csv").write_text("t,x,knee\n0.1,1,2\n0.2,3,4\n")
    (tmp_path / "right.csv").write_text("t,x,hip\n0.1,5,6\n0.2,7,8\n")
    return [tmp_path / "left leg.csv", tmp_path / "right.csv"]


def first_samples(recording):
    return {name: next(source.blocks()).data[0].tolist() for name, source in recording.sources.items()}


def test_each_file_is_a_sensor_and_set_does_not_narrow_that(files):
    recording = open_recording(files, overrides=["sensors.right.offset_s=2", "align.lead=left_leg"])
    assert first_samples(recording) == {"left_leg": [1, 2], "right": [5, 6]}
    assert recording.sources["right"].channels == ("x", "hip")
    assert recording.config.sensors["right"].offset_s == 2


def test_parts_are_columns_of_any_file(files):
    recording = open_recording(files, sensors=["a=knee,hip", "b=right:x", "knee"])
    assert first_samples(recording) == {"a": [2, 6], "b": 5, "knee": 2}
    assert recording.sources["a"].channels == ("knee", "hip")


def test_files_of_one_name_go_by_their_folders(tmp_path):
    paths = [tmp_path / folder / "data.csv" for folder in ("imu0", "cam0")]
    for path in paths:
        path.parent.mkdir()
        path.write_text("t,x\n0.1,1\n0.2,2\n")
    assert list(open_recording(paths).sources) == ["cam0_data", "imu0_data"]


def test_a_config_names_its_own_files_and_flags_yield_to_set(files, tmp_path):
    (tmp_path / "rig.toml").write_text(
        '[sensors.a]\nfile = "right.csv"\n[sensors.b]\nfile = "left leg.csv"\nparts = [2]'
    )
    recording = open_recording([], tmp_path / "rig.toml", ["sensors.b.window_s=3"], every_sensor={"window_s": 1})
    assert first_samples(recording) == {"a": [5, 6], "b": 1}
    assert [sensor.window_s for sensor in recording.config.sensors.values()] == [1, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensors": ["a=x"]}, "fits 2 parts. Write one of: left leg:2, right:2"),
        ({"sensors": ["a=right:hipp"]}, "Did you mean 'hip'"),
        ({"sensors": ["a=kne"]}, "Did you mean 'knee'"),
        ({"sensors": ["a b=knee"]}, "letters, digits"),
        ({"overrides": ["sensors.rihgt.offset_s=1"]}, "Did you mean 'right'"),
    ],
)
def test_a_wrong_choice_is_explained(files, options, message):
    with pytest.raises(UserError, match=message):
        open_recording(files, **options)


def test_each_column_is_a_sensor(files):
    recording = open_recording(files, overrides=["align.lead=hip", "sensors.knee.offset_s=1"], each=True)
    assert first_samples(recording) == {"left_leg_x": 1, "knee": 2, "right_x": 5, "hip": 6}
    assert first_samples(open_recording(files[:1], sensors=["joint=knee"], each=True)) == {"x": 1, "joint": 2}


@pytest.mark.parametrize("each", [False, True])
def test_a_reference_or_label_is_no_channel_of_an_input(tmp_path, each):
    path = tmp_path / "x.csv"
    path.write_text("t,x [V],Lab [ppm],state\n0.1,1,,\n0.2,3,7,idle\n0.3,5,,\n")
    recording = open_recording([path], overrides=["sensors.lab.role=reference", "sensors.state.role=label"], each=each)
    assert first_samples(recording) == {"x": 1, "lab": 7, "state": "idle"}
    assert [source.units for source in recording.sources.values()] == [("ppm",), ("",), ("V",)]
    with pytest.raises(UserError, match="holds text"):
        first_samples(open_recording([path], overrides=["sensors.state.role=reference"], each=each))
