"""Each format gives back what its own library wrote."""

import io
import json
import struct
import sys
from datetime import time

import edfio
import numpy as np
import pytest
import soundfile
import wfdb
from mcap.writer import Writer
from PIL import Image

from coincide.adapters.recordings import open_recording
from coincide.errors import UserError
from tests.adapters.recordings.files import EPOCH_NS, Ros, read, write_edf, write_npz, write_xdf

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 6, 5, 3), np.uint8)


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape)


@pytest.mark.parametrize("arrange", [np.ascontiguousarray, np.asfortranarray, lambda x: x.astype(">f8")])
def test_npz_is_exact(tmp_path, arrange):
    t_ns, data = np.arange(-5000, 5000), noise(10_000, 3)
    path = write_npz(tmp_path / "rig.npz", a=(t_ns, arrange(data)))
    assert read(path)[0].tolist() == t_ns.tolist()
    np.testing.assert_array_equal(read(path, "a:3", "a:1")[1], data[:, [2, 0]])


@pytest.mark.parametrize(
    ("t_ns", "data", "message"),
    [
        (np.arange(3), np.array([{}, {}, {}]), "nothing is ever unpickled"),
        (np.arange(3), np.zeros((2, 3)), "one stamp for each sample"),
        (np.arange(3) / 100, np.zeros(3), "--time-unit s"),
        (np.arange(3, dtype=np.float32), np.zeros(3), "float32"),
        (np.array([0, np.nan, 2]), np.zeros(3), "not finite"),
        (np.array(["2031-05-04", "NaT", "2031-05-06"], "M8[s]"), np.zeros(3), "NaT"),
        (np.array(["2531-05-04", "2531-05-05", "2531-05-06"], "M8[s]"), np.zeros(3), "2531-05-04"),
    ],
)
def test_npz_that_would_be_misread_is_refused(tmp_path, t_ns, data, message):
    with pytest.raises(UserError, match=message):
        read(write_npz(tmp_path / "rig.npz", a=(t_ns, data)))


def test_plain_arrays_take_time_from_a_rate(tmp_path):
    np.savez_compressed(tmp_path / "rig.npz", x=noise(5000))
    with pytest.raises(UserError, match="--rate"):
        read(tmp_path / "rig.npz")
    assert read(tmp_path / "rig.npz", time_source="counter", rate_hz=100)[0].tolist() == [*range(0, 50 * 10**9, 10**7)]


def test_a_wav_that_was_never_closed_is_not_taken_for_an_empty_one(tmp_path):
    soundfile.write(path := tmp_path / "mic.wav", noise(90_000, 1), 8000, "PCM_16")
    content = bytearray(path.read_bytes())
    content[4:8] = content[40:44] = bytes(4)
    path.write_bytes(content)
    with pytest.raises(UserError, match="header counts no samples"):
        read(path)


def test_wav(tmp_path):
    soundfile.write(tmp_path / "mic.wav", noise(9000, 2), 8000, "PCM_24")
    t_ns, data, _ = read(tmp_path / "mic.wav", "2")
    assert t_ns.tolist() == [*range(0, 9000 * 125_000, 125_000)]
    np.testing.assert_allclose(data, noise(9000, 2)[:, 1], atol=1e-6)


@pytest.mark.parametrize("suffix", ["edf", "bdf"])
def test_edf_in_pieces(tmp_path, suffix):
    fast, slow = noise(2, 100_000), noise(500)
    signals = {"EEG Fz": (fast[0], 200), "EEG Cz": (fast[1], 200), "Resp": (slow, 1)}
    notes = [edfio.EdfAnnotation(at_s, None, "apnoea") for at_s in (2.5, 480.25)]
    path = write_edf(tmp_path / f"night.{suffix}", signals, notes)
    t_ns, data, _ = read(path, "eeg fz", "EEG Cz")
    assert (t_ns - EPOCH_NS).tolist() == [*range(0, 500 * 10**9, 5_000_000)]
    np.testing.assert_allclose(data, fast.T, atol=1e-4)
    assert (read(path, "annotations", stamps_only=True)[0] - EPOCH_NS).tolist() == [2_500_000_000, 480_250_000_000]
    assert list(open_recording([path]).sources) == ["EEG_Cz", "EEG_Fz", "Resp"]
    with pytest.raises(UserError, match="not sampled at the same times"):
        read(path, "EEG Fz", "Resp")


def test_edf_that_pauses_and_is_cut_short(tmp_path):
    path = write_edf(tmp_path / "night.edf", {"Resp": (noise(4), 1)}, [])
    path.write_bytes(path.read_bytes().replace(b"EDF+C", b"EDF+D").replace(b"+2\x14", b"+7\x14")[:-1])
    t_ns, _, notes = read(path)
    assert ((t_ns - EPOCH_NS) // 10**9).tolist() == [0, 1, 7]
    assert "cut short" in notes.remarks["damage"]


def test_wfdb_signals_keep_their_own_rates(tmp_path):
    signals = [noise(80_000), noise(40_000)]
    common = {"fmt": ["16"] * 2, "adc_gain": [1e4] * 2, "baseline": [0] * 2, "write_dir": str(tmp_path)}
    wfdb.wrsamp("bed", 125, ["mV"] * 2, ["II", "ABP"], e_p_signal=signals, samps_per_frame=[2, 1], **common)
    for name, signal, period_ns in zip(["II", "ABP"], signals, [4_000_000, 8_000_000], strict=True):
        t_ns, data, _ = read(tmp_path / "bed", name)
        assert t_ns.tolist() == [*range(0, 320 * 10**9, period_ns)]
        np.testing.assert_allclose(data, signal, atol=1e-4)


@pytest.mark.parametrize(("start", "first_s"), [("10:15:20", 36_920), ("00:00:01 02/01/2100", 946_771_201)])
def test_an_anonymised_start_keeps_its_time_of_day(tmp_path, start, first_s):
    (tmp_path / "bed.hea").write_text(f"bed 1 125 4 {start}\nbed.dat 16 200/mV 16 0 0 0 0 II\n")
    (tmp_path / "bed.dat").write_bytes(bytes(8))
    t_ns, _, notes = read(tmp_path / "bed.hea")
    assert (t_ns[0] % (86_400 * 10**9), notes.units) == (first_s % 86_400 * 10**9, ("mV",))
    assert t_ns[0] < 2**62
    edfio.Edf([edfio.EdfSignal(noise(4), 1)], starttime=time(10, 15, 20)).write(tmp_path / "bed.edf")
    assert read(tmp_path / "bed.edf")[0][0] == 36_920 * 10**9


def test_xdf_whose_footer_counts_in_decimals(tmp_path):
    path = write_xdf(tmp_path / "lab.xdf", {"EEG": ([1.0, 2.0], np.zeros((2, 1), np.float32))})
    footer = b"<info><sample_count>2.0</sample_count></info>"
    path.write_bytes(path.read_bytes() + struct.pack("<BIHI", 4, len(footer) + 6, 6, 1) + footer)
    assert read(path)[0].tolist() == [10**9, 2 * 10**9]


def test_xdf_applies_clock_offsets_and_keeps_jitter(tmp_path):
    stamps_s, values = 100 + np.arange(5000) / 100 + noise(5000) / 1000, noise(5000, 2).astype(np.float32)
    streams = {"EEG": (stamps_s, values), "Marks": ([101.0, 102.0], ["go", "stop"])}
    path = write_xdf(tmp_path / "lab.xdf", streams, clock_offset_s=-50)
    t_ns, data, _ = read(path, "EEG")
    np.testing.assert_allclose(t_ns / 1e9, stamps_s - 50, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(data, values)
    assert read(path, "Marks", stamps_only=True)[1].ravel().tolist() == ["go", "stop"]
    with pytest.raises(UserError, match="Marks holds text"):
        read(path, "Marks")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["ros1", "sqlite3", "mcap"])
def test_ros_fields_pictures_and_both_clocks(tmp_path, kind):
    ros, turns, stamps_ns = Ros(kind), noise(12, 3), np.arange(1, 13) * 10**8
    depth = PIXELS[..., 0].astype(np.uint16) * 100

    def logged():
        for t_ns, turn, pixels, far in zip(stamps_ns, turns, PIXELS, depth, strict=True):
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
            packed = ros.new(
                "sensor_msgs/CompressedImage", ros.header(t_ns), "png", np.frombuffer(png.getvalue(), "u1")
            )
            yield "/imu", EPOCH_NS + t_ns, ros.imu(t_ns, turn)
            yield "/colour", EPOCH_NS + t_ns, ros.image(t_ns, pixels[..., ::-1].copy(), "bgr8", padding=1)
            yield "/depth", EPOCH_NS + t_ns, ros.image(t_ns, far, "16UC1")
            yield "/packed", EPOCH_NS + t_ns, packed
            yield "/load", EPOCH_NS + t_ns, ros.new("std_msgs/Float64", turn[0])

    path = ros.write(tmp_path, logged())
    t_ns, data, _ = read(path, "/imu:angular_velocity")
    assert (t_ns.tolist(), data.tolist()) == (stamps_ns.tolist(), turns.tolist())
    assert read(path, "/imu")[1].shape == (12, 10)
    assert read(path, "/imu", time_column="log")[0].tolist() == (EPOCH_NS + stamps_ns).tolist()
    assert read(path, "/load")[0].tolist() == (EPOCH_NS + stamps_ns).tolist()
    for topic, expected in (("/colour", PIXELS), ("/packed", PIXELS), ("/depth", depth)):
        np.testing.assert_array_equal(read(path, topic)[1], expected, strict=True)


def test_mcap_of_json_cut_short_gives_what_it_holds(tmp_path):
    path = tmp_path / "log.mcap"
    with path.open("wb") as file:
        writer = Writer(file, chunk_size=1000)
        writer.start()
        channel = writer.register_channel("pump", "json", 0)
        for i in range(1000):
            writer.add_message(channel, i, json.dumps({"flow": {"in": i, "out": [1, 2]}, "unit": "l"}).encode(), i)
        writer.finish()
    assert read(path)[1].tolist() == [[i, 1, 2] for i in range(1000)]
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    t_ns, _, notes = read(path)
    assert len(t_ns) > 400
    assert t_ns.tolist() == list(range(len(t_ns)))
    assert "cut short" in notes.remarks["damage"]


@pytest.mark.parametrize(
    ("picture", "listing", "row"),
    [
        ("cam/{i}.png", "cam.txt", "{t_s} cam/{i}.png"),
        ("cam/data/{t_ns}.png", "cam/data.csv", "{t_ns},{t_ns}.png"),
        ("cam/frame{i}.png", "cam/times.txt", "{t_s}"),
        ("cam/{t_s}.png", None, None),
    ],
)
def test_a_folder_of_pictures(tmp_path, picture, listing, row):
    frames = [{"i": i, "t_ns": EPOCH_NS + i * 250_000_000, "t_s": EPOCH_NS / 1e9 + i / 4} for i in range(len(PIXELS))]
    (tmp_path / picture).parent.mkdir(parents=True)
    for frame, pixels in zip(frames, PIXELS, strict=True):
        Image.fromarray(pixels).save(tmp_path / picture.format(**frame))
    if listing:
        (tmp_path / listing).write_text("\n".join(row.format(**frame) for frame in frames))
    t_ns, data, _ = read(tmp_path / "cam", "cam")
    assert t_ns.tolist() == [frame["t_ns"] for frame in frames]
    np.testing.assert_array_equal(data, PIXELS, strict=True)


@pytest.mark.parametrize(
    "suffix",
    [
        "npz",
        "wav",
        "edf",
        "bdf",
        "hea",
        "xdf",
        "bag",
        "db3",
        "mcap",
        "npy",
        "parquet",
        "xlsx",
        "mat",
        "h5",
        "tdms",
        "mp4",
    ],
)
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"bad.{suffix}").write_bytes(np.random.default_rng(0).bytes(2000))
    with pytest.raises(UserError, match=f"bad.{suffix}"):
        read(tmp_path / f"bad.{suffix}")


def test_a_missing_extra_gives_the_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyxdf", None)
    (tmp_path / "lab.xdf").touch()
    with pytest.raises(UserError, match=r"pip install .*\[xdf\]"):
        read(tmp_path / "lab.xdf")
