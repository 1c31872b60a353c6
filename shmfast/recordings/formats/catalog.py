"""Every format, and how its files are known. A new format is one module and one line here.

A module has `read(file, reading)`, which yields recordings, and perhaps `write(recording, path)`.
If its format has no room for which samples were filled, it also has `write_mask` and `with_mask`.
It is imported when it is first needed, so that one format never waits for another's library.
"""

from __future__ import annotations

import importlib
import re
from functools import lru_cache
from pathlib import PurePath
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    name: str
    module_name: str
    extensions: str
    # How a binary file begins. In text, a line near the top, after any quotes and spaces.
    signature: bytes = b""
    writes: str = ""  # the extension of the files that shmfast writes
    mask: str = ""  # the extension of the mask beside them

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"{__package__}.{self.module_name}")

    @property
    def is_text(self) -> bool:
        return self.module_name.startswith("text.")


_HDF5 = rb"\x89HDF\r\n"
_SEED = rb"MS\x03|[\d \0]{6}[DRQM][ \0].{12}(.[\x07\x08]|[\x07\x08])|000001V[ *]0(05|08|10)"
_UFF = rb"(\xef\xbb\xbf)?\s*? {4}-1\s*\n +(15|18|55|58b?|82|151|164|1858|24\d\d)\s"

TEXT = Format("text", "text.delimited", ".csv .tsv .txt .dat .asc .lvm", writes=".csv", mask=".csv")
OBSPY = Format(
    "what ObsPy reads",
    "binary.obspy_files",
    ".sac .gcf .evt .seg2 .sg2 .segy .sgy .gse .gse2",
    rb"TIMESERIES \S+, \d+ samples|WID[12] |DELTA: |KMI|43981 \d|DATASET .*\nFILE_TYPE",
)
FORMATS = (
    TEXT,
    Format("LVM", "text.lvm", "", rb"LabVIEW Measurement"),
    Format("catman", "text.catman", "", rb"HBM_CATMAN_DATAFILE"),
    Format("SensorConnect", "text.sensorconnect", "", rb"(FILE|SESSION|CHANNEL)_INFO\b"),
    Format("K-NET", "text.knet", "", rb"Origin Time\W+\d{4}/.*\W+Lat\."),
    Format("PEER AT2", "text.peer", ".at2 .vt2 .dt2", rb"NPTS *=.*DT *=|\d[^\n]*NPTS, *DT"),
    Format("CSMIP V2", "text.csmip", ".v2", rb"Corrected accelerogram"),
    Format(".npy", "binary.npy", ".npy", rb"\x93NUMPY", writes=".npy", mask=".npy"),
    Format(".npz", "binary.npz", ".npz", writes=".npz"),
    Format("Parquet", "binary.parquet", ".parquet .pq", rb"PAR1", writes=".parquet"),
    Format("MAT", "binary.mat", ".mat", rb"MATLAB [57]\.", writes=".mat"),
    Format("HDF5", "binary.hdf5", ".h5 .hdf5 .hdf", _HDF5),
    Format("NetCDF", "binary.netcdf", ".nc .nc4", rb"CDF[\1\2]|" + _HDF5, writes=".nc"),
    Format("Excel", "binary.excel", ".xlsx .xlsm .xlsb .xls .ods"),
    Format("TDMS", "binary.tdms", ".tdms", rb"TDSm"),
    Format("miniSEED", "binary.mseed", ".mseed .miniseed .ms .seed", _SEED, ".mseed", ".npz"),
    Format("WAV", "binary.wav", ".wav", rb"(RIF[FX]|RF64).{4}WAVE"),
    Format("UFF 58", "binary.uff", ".uff .unv .uff58", _UFF),
    OBSPY,
)
WRITERS = {format.writes: format for format in FORMATS if format.writes}
NAMES = ", ".join(format.name for format in FORMATS[:-1]) + f" and {OBSPY.name}"
HEAD_BYTES = 4096


def format_of(name: PurePath, head: bytes = b"") -> Format | None:
    """By the file's first bytes, and then by its extension."""
    by_name = _by_extension(name.suffix.lower())
    lines = b"" if is_binary(head) else b"\n" + head[:2048].replace(b"\0", b"")
    # Where the extension is one of the content's formats, that is the one.
    signed = (f for f in (*by_name, *FORMATS) if head and f.signature and _begins(f, head, lines))
    return next(signed, by_name[0] if by_name else None)


@lru_cache
def _by_extension(suffix: str) -> list[Format]:
    return [format for format in FORMATS if suffix in format.extensions.split()]


def is_binary(head: bytes) -> bool:
    """A few NULs are no proof: a logger that loses power may leave them in its text."""
    is_text = len(re.findall(rb"[\0-\x08]", head[:128])) < 3 and head.count(b"\0") < 200
    return not is_text and not head.startswith((b"\xff\xfe", b"\xfe\xff"))


def _begins(format: Format, head: bytes, lines: bytes) -> bool:
    if not format.is_text:
        return re.match(format.signature, head, re.S) is not None
    return re.search(rb"(?i)[\r\n][^\w\r\n]*(%b)" % format.signature, lines) is not None
