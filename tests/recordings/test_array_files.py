""".npy, .npz, MAT and HDF5 files."""

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

import shmfast

from format_helpers import DATA, save_v73

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros((2, 3, 4)), r"\(samples, channels\)"),
        (np.zeros((0, 3)), r"\(samples, channels\)"),
        (np.zeros((4, 2), complex), "real numbers"),
        (np.array([{}]), "not a whole .npy file of numbers"),
        (DATA.T, "--axis 1 if it holds 3 channels"),
    ],
)
def test_an_array_that_is_no_recording(array, message):
    np.save("in.npy", array)
    with pytest.raises(ValueError, match=message):
        shmfast.read("in.npy")


def test_arrays_by_axis_and_by_field():
    np.save("wide.npy", DATA.T.astype(">f8"))
    np.testing.assert_array_equal(shmfast.read("wide.npy", axis=1).data, DATA)
    np.save("fields.npy", np.rec.fromarrays([np.arange(200) / 50, *DATA.T], names="t,x,y,z"))
    recording = shmfast.read("fields.npy")
    assert (recording.rate, recording.channels) == (50, ("x", "y", "z"))


def save_v5(path, variables):
    def converted(value):
        if isinstance(value, dict):
            return {field: converted(inner) for field, inner in value.items()}
        if isinstance(value, list) and isinstance(value[0], dict):
            rows = [tuple(converted(item).values()) for item in value]
            return np.array(rows, [(field, object) for field in value[0]])
        return np.array(value, object) if isinstance(value, list) else value

    savemat(path, converted(variables))


def save_h5(path, variables):
    with h5py.File(path, "w") as file:
        file.update(variables)


def save_npz(path, variables):
    with open(path, "wb") as file:
        np.savez(file, **variables)


@pytest.mark.parametrize(
    ("save", "name"),
    [(save_v5, "in.mat"), (save_v73, "in.mat"), (save_npz, "in.npz"), (save_h5, "in.h5")],
)
class TestNamedArrays:
    @pytest.mark.parametrize(
        ("variables", "rate", "channels"),
        [
            ({"acc": DATA}, None, None),
            ({"acc": DATA, "Fs": 50.0, "gains": np.ones(3)}, 50, None),
            ({"acc": DATA, "dt": 0.02}, 50, None),
            ({"Time": DATA, "t": np.arange(200) / 50}, 50, None),
            ({"acc": DATA.T, "t": np.arange(200) / 50}, 50, None),
            ({"acc": DATA.T, "channels": ["a", "bb", "c"]}, None, ("a", "bb", "c")),
            (dict(zip("xyz", DATA.T, strict=True), time=np.arange(200) / 50), 50, ("x", "y", "z")),
        ],
    )
    def test_every_version_loads_alike(self, save, name, variables, rate, channels):
        save(name, variables)
        recording = shmfast.read(name)
        np.testing.assert_array_equal(recording.data, DATA)
        assert (recording.rate, recording.channels) == (rate, channels)

    def test_several_arrays_are_named(self, save, name):
        save(name, {"first": DATA, "second": DATA[:150] * 2})
        with pytest.raises(ValueError, match=r"--array: first \(200 x 3\), second \(150 x 3\)"):
            shmfast.read(name)
        with pytest.raises(ValueError, match="no array 'third', only first"):
            shmfast.read(name, array="third")
        np.testing.assert_array_equal(shmfast.read(name, array="second").data, DATA[:150] * 2)


@pytest.mark.parametrize("save", [save_v5, save_v73])
def test_ntnu_layout(save):
    def sensor(name, rate, components, unit, data):
        return {
            "sensor_name": name,
            "samplerate": rate,
            "component_names": components,
            "component_units": [unit] * len(components),
            "data": data,
        }

    sensors = [
        sensor("H1E", 200.0, ["x", "y"], "m/s^2", DATA[:, :2]),
        sensor("A1", 32.0, ["U"], "m/s", DATA[:32, :1]),
        sensor("H2W", 200.0, ["z"], "m/s^2", DATA[:, 2:]),
    ]
    save("in.mat", {"recording": {"name": "HB141M", "duration": 1.0, "sensor": sensors}})
    with pytest.raises(ValueError, match=r"200 Hz: H1E.x, H1E.y, H2W.z; 32 Hz: A1.U"):
        shmfast.read("in.mat")
    for options in {"rate": 200}, {"channels": "h*"}:
        recording = shmfast.read("in.mat", **options)
        np.testing.assert_array_equal(recording.data, DATA)
        assert (recording.rate, recording.units) == (200, ("m/s^2",) * 3)


def test_ipc_shm_layout():
    for hour in 0, 2:
        savemat(f"2012-01-01 0{hour}-VIB.mat", {"data": np.full((72000, 2), hour, np.float32)})
    recording = shmfast.read(".")
    assert (recording.rate, recording.start) == (20, np.datetime64("2012-01-01"))
    np.testing.assert_array_equal(recording.data[::72000, 0], [0, np.nan, 2])


def test_objects_in_an_npz_are_never_unpickled(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.savez("in.npz", acc=DATA, meta=np.array(Trap()))
    np.testing.assert_array_equal(shmfast.read("in.npz").data, DATA)
    assert not (tmp_path / "sprung").exists()


def test_integers_that_floats_would_change_are_refused():
    counts = np.array([2**53 + 1, 5, 7])
    np.savez("in.npz", a=counts, b=np.ones(3))
    pq.write_table(pa.table({"a": [*counts, None]}), "in.parquet")
    for read, given in (
        (shmfast.Recording, -counts),
        (shmfast.read, "in.npz"),
        (shmfast.read, "in.parquet"),
    ):
        with pytest.raises(ValueError, match=r"beyond 2\*\*53"):
            read(given)
    assert shmfast.Recording(counts - 1).data[0, 0] == 2**53
