"""Parquet, workbooks, arrays by name and video give back what their own libraries wrote."""

import gzip
import zipfile
from datetime import UTC, datetime, timedelta

import av
import h5py
import netCDF4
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


@pytest.mark.parametrize("name", [None, "offset"])
def test_parquet_with_an_index_of_durations(tmp_path, name):
    pd.DataFrame(DATA, pd.to_timedelta(T_NS).rename(name), ["x", "y", "z"]).to_parquet(tmp_path / "rig.parquet")
    assert_read(tmp_path / "rig.parquet")


def test_parquet_with_periods_is_refused_with_the_remedy(tmp_path):
    frame = pd.DataFrame(DATA, pd.period_range("2023-11-14", periods=COUNT, freq="min", name="when"), ["x", "y", "z"])
    frame.to_parquet(tmp_path / "rig.parquet")
    with pytest.raises(UserError, match=r"'when' holds pandas periods.*to_timestamp"):
        read(tmp_path / "rig.parquet")
    frame.to_timestamp().to_parquet(tmp_path / "rig.parquet")
    assert read(tmp_path / "rig.parquet")[0][0] == pd.Timestamp("2023-11-14").value


def test_parquet_with_another_librarys_type_gives_what_it_stores(tmp_path):
    bands = pd.arrays.IntervalArray.from_arrays(DATA[:, 0], DATA[:, 0] + 1)
    pd.DataFrame({"t": T_S, "band": bands}).to_parquet(tmp_path / "rig.parquet")
    assert_read(tmp_path / "rig.parquet", "band.left", data=DATA[:, 0])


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


def test_a_sheets_cells_keep_their_types(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Time", "Flow", "Level"])
    for i in range(120):
        book.active.append([(23 * 60 + i) / 1440, 1.234, "Bad" if i == 7 else 2.345])
        book.active.cell(i + 2, 1).number_format = "hh:mm"
    book.save(path := tmp_path / "rig.xlsx")
    t_ns, data, _ = read(path, decimal=",")
    assert (t_ns.tolist(), data[0].tolist()) == ([(23 * 60 + i) * 60 * 10**9 for i in range(120)], [1.234, 2.345])


def write_netcdf(path, units, counts, kind="NETCDF4", calendar="standard"):
    """`level` is packed, lacks its third sample, and has its time on its second axis. `depth` has no time."""
    with netCDF4.Dataset(path, "w", format=kind) as file:
        file.createDimension("n", len(counts))
        file.createDimension("place", len(counts))
        time = file.createVariable("n", np.asarray(counts).dtype, ("n",))
        time.setncatts({"units": units, "calendar": calendar})
        time[:] = counts
        file.createVariable("depth", "f4", ("place",))[:] = 5
        file.createVariable("run_time", "f4", ("n",))[:] = np.arange(len(counts))
        level = file.createVariable("level", "i2", ("place", "n"))
        level.setncatts({"scale_factor": 0.5, "missing_value": np.int16(-7)})
        level[:] = np.ma.masked_equal(np.tile(np.arange(len(counts)), (len(counts), 1)), 2)
    return path


@pytest.mark.parametrize(
    ("units", "counts", "kind"),
    [
        ("seconds since 2023-11-14 23:13:20 +01:00", np.arange(4) * 3600.0, "NETCDF3_CLASSIC"),
        ("hours since 1900-1-1 0:13:20", 1_085_830.0 + np.arange(4), "NETCDF4"),
        ("nanoseconds since 2023-11-14T22:13:20", np.arange(4) * 3600 * 10**9, "NETCDF4"),
        ("hours since 2023-11-14 23:13:20 CET", np.arange(4.0), "NETCDF4"),
        ("hours since 2023-11-14 10:13:20 PM", np.arange(4.0), "NETCDF4"),
        ("hours since 2023-11-14  22:13:20", np.arange(4.0), "NETCDF4"),
        ("hours since 2023-11-14 22:13:20 0:00", np.arange(4.0), "NETCDF4"),
        ("hours since 2023-11-14 16:13:20.0 -6:00", np.arange(4.0), "NETCDF4"),
        ("seconds since 2023-11-14 22", 800 + np.arange(4) * 3600.0, "NETCDF4"),
        ("seconds since 1970-1-1 0:0:0 (UTC+0)", 1.7e9 + np.arange(4) * 3600.0, "NETCDF4"),
    ],
)
def test_netcdf_has_its_own_epoch_and_missing_values(tmp_path, units, counts, kind):
    path = write_netcdf(tmp_path / "sea.nc", units, counts, kind)
    t_ns, data, _ = read(path)
    assert ((t_ns - EPOCH_NS) / 3600e9).tolist() == data[:, 3].tolist() == [0, 1, 3]
    assert read(path, stamps_only=True)[0].tolist() == t_ns.tolist()


def test_netcdf_calendars_give_real_dates_or_are_refused(tmp_path):
    path = write_netcdf(tmp_path / "sea.nc", "days since 2020-02-28", np.arange(4.0), calendar="noleap")
    assert read(path)[0].astype("datetime64[ns]")[1] == np.datetime64("2020-03-01")
    with pytest.raises(UserError, match="360_day calendar"):
        read(write_netcdf(tmp_path / "air.nc", "days since 2020-02-28", np.arange(4.0), calendar="360_day"))


def test_a_netcdf_epoch_is_read_whole_or_refused(tmp_path):
    with pytest.raises(UserError, match="Write it like"):
        read(write_netcdf(tmp_path / "sea.nc", "hours since 2023-11-14 16:00:00 CST", np.arange(4.0)))


def test_netcdf_times_that_are_too_coarse_for_their_steps_are_refused(tmp_path):
    path = write_netcdf(tmp_path / "sea.nc", "days since 1950-01-01", np.float32(27_000 + np.arange(30) / 1440))
    with pytest.raises(UserError, match="float32, too coarse"):
        read(path, "level")
    assert read(path, "level", time_source="counter", rate_hz=1 / 60)[0][1] == 60 * 10**9


def test_netcdf_times_may_repeat_in_their_own_right(tmp_path):
    path = write_netcdf(tmp_path / "sea.nc", "days since 1970-01-01", np.float32(np.arange(30) // 2))
    assert read(path, "level")[0][-1] == 14 * 86_400 * 10**9


def test_netcdf_follows_no_link(tmp_path):
    with h5py.File(tmp_path / "sea.nc", "w") as file:
        file["level"] = h5py.ExternalLink(write_netcdf(tmp_path / "air.nc", "s", np.arange(4.0)).name, "level")
    with pytest.raises(UserError, match="another file"):
        read(tmp_path / "sea.nc")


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


@pytest.mark.parametrize(
    ("packing", "readings"), [({}, [1, 51, np.nan]), ({"scale_factor": 5}, [5, 255, np.nan])], ids=["plain", "packed"]
)
def test_a_fill_value_in_hdf5_is_compared_with_what_is_stored(tmp_path, packing, readings):
    with h5py.File(path := tmp_path / "rig.h5", "w") as file:
        file["level"] = np.array([1, 51, 255], "u1")
        file["level"].attrs.update({"_FillValue": 255, "rate": 100} | packing)
    assert_read(path, t_ns=T_NS[:3], data=readings)


def test_dates_that_no_stamp_can_hold_are_refused(tmp_path):
    days = np.arange("2531-05-01", "2531-05-09", dtype="M8[D]")
    np.save(tmp_path / "rig.npy", np.rec.fromarrays([days, DATA[:8, 0]], names="time,flow"))
    with pytest.raises(UserError, match="2531-05-01"):
        read(tmp_path / "rig.npy")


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


@pytest.mark.parametrize(("codec", "options"), [("mpeg4", {}), ("mpeg4", {"bf": "2"}), ("h264", {"bf": "0"})])
def test_a_video_that_lacks_frames_keeps_its_stamps(tmp_path, codec, options):
    numbers = [*range(10), *range(40, 50)]
    with av.open(path := tmp_path / "cam.avi", "w") as container:
        video = container.add_stream(codec, 10, options, width=32, height=16)
        for number in numbers:
            frame = av.VideoFrame.from_ndarray(np.full((16, 32, 3), 5 * number, np.uint8))
            frame.pts = number
            container.mux(video.encode(frame))
        container.mux(video.encode())
    t_ns, data, _ = read(path)
    np.testing.assert_allclose(data.mean(axis=(1, 2, 3)), 5 * np.array(numbers), atol=4)
    assert (t_ns / 1e8).tolist() == numbers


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
    monkeypatch.setattr("coincide.adapters.recordings.unpacking.ALWAYS_UNPACKED_BYTES", 1 << 20)
    with pytest.raises(UserError, match="unpacks to"):
        open_recording([zeros_in(tmp_path / f"rig.{suffix}")])
