"""Parquet, workbooks, arrays by name and video give back what their own libraries wrote."""

import gzip
import zipfile
from datetime import UTC, datetime, timedelta

import av
import h5py
import nptdms
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy.io import savemat

from coincide.adapters.recordings import open_recording
from coincide.errors import UserError
from tests.adapters.recordings.files import EPOCH_NS, read

COUNT = 5000
T_S = np.arange(COUNT) / 100
T_NS = np.arange(COUNT) * 10**7
DATA = np.random.default_rng(0).uniform(-1, 1, (COUNT, 3))


def assert_read(path, *parts, t_ns=T_NS, data=DATA, **settings):
    stamps, values, notes = read(path, *parts, **settings)
    np.testing.assert_array_equal(stamps, t_ns)
    np.testing.assert_array_equal(values, data)
    return notes


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_parquet_with_an_index_of_dates(tmp_path, zone):
    index = pd.to_datetime(EPOCH_NS + T_NS + 1, utc=bool(zone))
    frame = pd.DataFrame(DATA, index.tz_convert(zone) if zone else index, ["0", "1", "2"])
    frame.assign(note=pd.Categorical(['a\t"b\n'] * COUNT)).to_parquet(tmp_path / "rig.parquet")
    assert assert_read(tmp_path / "rig.parquet", t_ns=EPOCH_NS + T_NS + 1).is_local == (not zone)


def test_parquet_with_durations_and_lists(tmp_path):
    pd.DataFrame({"t": pd.to_timedelta(T_NS), "acc": list(DATA)}).to_parquet(tmp_path / "rig.parquet")
    assert_read(tmp_path / "rig.parquet", "acc")


def test_each_sheet_of_a_workbook_is_a_table(tmp_path):
    book, start = openpyxl.Workbook(), datetime.fromtimestamp(EPOCH_NS // 10**9, UTC).replace(tzinfo=None)
    book.active.append(["Notes, with no numbers"])
    for title, zero in (("pump", start), ("motor", timedelta())):
        sheet = book.create_sheet(title)
        for row in (["Trial 7"], [], ["Time", "Flow [l/s]"]):
            sheet.append(row)
        for i in range(50):
            sheet.append([zero + timedelta(seconds=i / 4), "#N/A" if i == 49 else i / 8])
    book.save(path := tmp_path / "rig.xlsx")
    assert assert_read(path, "pump", t_ns=EPOCH_NS + 25 * T_NS[:49], data=np.arange(49) / 8).channels == ("Flow [l/s]",)
    assert_read(path, "motor", t_ns=25 * T_NS[:49], data=np.arange(49) / 8)


def test_npy_of_numbers_or_records(tmp_path):
    np.save(path := tmp_path / "rig.npy", np.column_stack([T_S, DATA]))
    assert_read(path, time_column="1")
    with pytest.raises(UserError, match="--rate"):
        read(path)
    np.save(path, DATA.T)
    assert "axis 2" in assert_read(path, time_source="counter", rate_hz=100).remarks["layout"]
    np.save(path, np.array(list(zip(T_NS, DATA, strict=True)), [("t_ns", "i8"), ("acc", "f8", 3)]))
    assert_read(path)
    np.save(path, np.array([{}, {}]))
    with pytest.raises(UserError, match="Python objects"):
        read(path)


def test_matlab_arrays_take_the_nearest_time_or_rate(tmp_path):
    content = {"t": T_S + 7, "x": DATA, "eeg": {"data": DATA.T, "time": T_S}, "emg": {"v": DATA[:99, 0], "Fs": 100}}
    savemat(path := tmp_path / "rig.mat", content | {"subject": "Ann"}, do_compression=True)
    assert list(open_recording([path]).sources) == ["eeg", "emg_v", "x"]
    assert_read(path, "x", t_ns=T_NS + 7 * 10**9)
    assert_read(path, "eeg")
    assert_read(path, "eeg:2", time_column="t", t_ns=T_NS + 7 * 10**9, data=DATA[:, 1])
    assert_read(path, "emg", t_ns=T_NS[:99], data=DATA[:99, 0])


def test_matlab_7_3_stores_its_axes_backwards(tmp_path):
    pictures = np.random.default_rng(0).integers(0, 256, (4, 5, COUNT), np.uint8)
    with h5py.File(path := tmp_path / "rig.mat", "w", userblock_size=512) as file:
        for name, array in {"t": T_S[None], "x": DATA, "movie": pictures, "name": np.ones((1, 3), "u2")}.items():
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_("char" if name == "name" else "double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert list(open_recording([path]).sources) == ["movie", "x"]
    assert_read(path, "x")
    assert_read(path, "movie", data=np.moveaxis(pictures, 2, 0))


def test_hdf5_conventions(tmp_path):
    counts = np.arange(COUNT, dtype="i2")
    with h5py.File(path := tmp_path / "rig.h5", "w") as file:
        file["imu/data"], file["imu/timestamps"] = DATA, T_NS // 10**6
        file["imu/timestamps"].attrs["units"], file["imu/data"].attrs["unit"] = "ms", "g"
        file["probe/data"], file["probe/starting_time"] = counts, 2.0
        file["probe/starting_time"].attrs["rate"], file["probe/data"].attrs["conversion"] = 100, 0.5
        file["log"] = np.rec.fromarrays([T_S, DATA[:, 0]], names="time,flow")
        file["elsewhere"] = h5py.ExternalLink("other.h5", "/")
    assert {name: x.units[0] for name, x in open_recording([path]).sources.items()} == {
        "imu": "g",
        "log_flow": "",
        "probe": "",
    }
    assert_read(path, "imu")
    assert_read(path, "probe", t_ns=T_NS + 2 * 10**9, data=counts / 2)
    assert_read(path, "flow", data=DATA[:, 0])


def test_tdms_waveforms_and_time_channels(tmp_path):
    waveform = {"wf_increment": 0.01, "wf_start_time": np.datetime64(EPOCH_NS // 1000, "us"), "unit_string": "V"}
    with nptdms.TdmsWriter(path := tmp_path / "rig.tdms") as writer:
        for half in np.split(np.arange(COUNT), 2):
            columns = {"Time": T_S[half], "Flow": DATA[half, 1]}
            channels = [nptdms.ChannelObject("log", name, x) for name, x in columns.items()]
            writer.write_segment([nptdms.ChannelObject("daq", "ai0", DATA[half, 0], waveform), *channels])
    assert assert_read(path, "ai0", t_ns=EPOCH_NS + T_NS, data=DATA[:, 0]).units == ("V",)
    assert_read(path, "Flow", data=DATA[:, 1])


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "h264"), ("mkv", "ffv1"), ("avi", "mpeg4")])
def test_video_and_its_sound(tmp_path, suffix, codec):
    with av.open(path := tmp_path / f"cam.{suffix}", "w") as container:
        video = container.add_stream(codec, 25, width=32, height=16)
        sound = container.add_stream("flac" if suffix == "mp4" else "pcm_s16le", 8000, layout="mono")
        for i in range(20):
            container.mux(video.encode(av.VideoFrame.from_ndarray(np.full((16, 32, 3), 10 * i, np.uint8))))
        samples = av.AudioFrame.from_ndarray(np.full((1, 6400), 2**14, np.int16), "s16", "mono")
        samples.sample_rate, samples.pts = 8000, 0
        container.mux([*video.encode(), *sound.encode(samples), *sound.encode()])
    t_ns, data, _ = read(path)
    assert (t_ns.tolist(), data.shape) == ((4 * T_NS[:20]).tolist(), (20, 16, 32, 3))
    np.testing.assert_allclose(data.mean(axis=(1, 2, 3)), 10 * np.arange(20), atol=4)
    assert_read(path, "sound", t_ns=np.arange(6400) * 125_000, data=np.full(6400, 0.5))


def test_a_playlist_under_a_video_suffix_is_not_followed(tmp_path):
    (tmp_path / "cam.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UserError, match=r"cam\.mp4 cannot be read"):
        read(tmp_path / "cam.mp4")


def zeros_in(path):
    zeros = np.zeros(1 << 19)
    match path.suffix:
        case ".gz":
            path.write_bytes(gzip.compress(b"0.5,1\n" * len(zeros)))
        case ".xdfz":
            path.write_bytes(gzip.compress(zeros.tobytes()))
        case ".npz":
            np.savez_compressed(path, x=zeros)
        case ".mat":
            savemat(path, {"rig": {"x": zeros}}, do_compression=True)
        case ".h5":
            with h5py.File(path, "w") as file:
                file.create_dataset("x", (10**12,), "f8", chunks=True)
        case ".parquet":
            pd.DataFrame({"x": zeros}).to_parquet(path)
        case ".xlsx":
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
                archive.writestr("xl/worksheets/sheet1.xml", zeros.tobytes())
    return path


@pytest.mark.parametrize("suffix", ["csv.gz", "xdfz", "npz", "mat", "h5", "parquet", "xlsx"])
def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("coincide.adapters.recordings.stream.ALWAYS_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(UserError, match="unpacks to"):
        open_recording([zeros_in(tmp_path / f"rig.{suffix}")])
