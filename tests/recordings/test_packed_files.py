import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pytest

import shmfast

pytestmark = pytest.mark.usefixtures("in_scratch_folder")


@pytest.mark.parametrize(("suffix", "packer"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_a_compressed_file(tmp_path, suffix, packer):
    packed = packer.compress(b"t;a\n0;1,5\n1;2,5\n")
    (tmp_path / f"in.csv.{suffix}").write_bytes(packed)
    assert shmfast.read(f"in.csv.{suffix}").data.tolist() == [[1.5], [2.5]]
    (tmp_path / f"in.csv.{suffix}").write_bytes(packed[:-9])
    with pytest.raises(ValueError, match=f"not a whole .{suffix} file"):
        shmfast.read(f"in.csv.{suffix}")


def test_a_zip_files_recordings_are_joined():
    with zipfile.ZipFile("in.zip", "w") as archive:
        archive.writestr("day/2.csv", "t,a\n3,2.5\n4,3.5\n")
        archive.writestr("day/1.csv", "t,a\n0,0.5\n1,1.5\n")
        archive.writestr("__MACOSX/day/._1.csv", "\0\5")
        archive.writestr("README.txt", "Two hours.")
    np.testing.assert_array_equal(shmfast.read("in.zip").data[:, 0], [0.5, 1.5, np.nan, 2.5, 3.5])
    with zipfile.ZipFile("in.zip", "a") as archive:
        archive.writestr("day/3.csv", "t,a\n5,0.5\n6,oops\n")
    with pytest.raises(ValueError, match=r"^in.zip/day/3.csv: line 3: 'oops'"):
        shmfast.read("in.zip")


def test_what_is_packed_is_known_by_its_content(tmp_path):
    table = "t,a\n" + "".join(f"{n},{n % 3}.5\n" for n in range(30))
    with zipfile.ZipFile("inner.zip", "w") as archive:
        archive.writestr("run.001", table)
        archive.writestr("setup.ini", "[logger]\nname = pier\n")
    with zipfile.ZipFile("outer.dat", "w") as archive:
        archive.write("inner.zip")
    (tmp_path / "packed.csv").write_bytes(gzip.compress(table.encode()))
    for name in "inner.zip", "outer.dat", "packed.csv":
        assert shmfast.read(name).data.shape == (30, 1)
