"""The command that writes libshmfast's file. tests/csrc/ loads what it writes."""

import struct
import zlib

import pytest

import shmfast
from shmfast.cli import main
from shmfast.export.native import format_version
from shmfast.networks.architecture import HATArchitecture, TFGFormerArchitecture

from helpers import DATA, EXAMPLES


def export(source, output, *options):
    return main(["export", str(source), "-o", str(output), "--format", "native", *options])


@pytest.mark.parametrize(
    ("name", "version"), [("tfgformer_v1", 1), ("hat_v1", 1), ("linear_v2", 3)]
)
def test_the_header_is_as_documented(name, version, tmp_path):
    assert export(DATA / f"{name}.safetensors", tmp_path / "out") == 0
    contents = (tmp_path / "out").read_bytes()
    records = contents[24:]
    header = (b"\x89SHMFAST", version, zlib.crc32(records), len(records))
    assert struct.unpack_from("<8sIIQ", contents) == header


@pytest.mark.parametrize(
    ("sizes", "version"),
    [
        (TFGFormerArchitecture(gate="channel", fft_window=(4, 16)), 1),
        (TFGFormerArchitecture(fft_norm="ortho"), 1),
        (TFGFormerArchitecture(samples=600), 2),
        (TFGFormerArchitecture(fft_window=(4, 8)), 2),
        (TFGFormerArchitecture(fft_window=16), 2),
        (TFGFormerArchitecture(dilations=(3, 2, 1)), 2),
        (TFGFormerArchitecture(layers=1), 2),
        (TFGFormerArchitecture(without=("gate",)), 2),
        (HATArchitecture(), 1),
        (HATArchitecture(shmfast.FAULTS[::-1]), 2),
    ],
)
def test_version_2_is_only_for_what_version_1_cannot_hold(sizes, version):
    assert format_version(sizes) == version


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("hat_v1.safetensors", ["--precision", "float16"], "holds float32"),
        ("hat_v1.safetensors", ["--batch", "4"], "for TensorRT"),
        ("hat_v1.onnx", [], "use the model file"),
    ],
)
def test_what_cannot_be_exported(source, options, message, tmp_path, capsys):
    assert export(DATA / source, tmp_path / "out", *options) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_a_network_with_no_scaling_is_refused(engine, tmp_path, capsys):
    shmfast.save(engine, tmp_path / "model")
    assert export(tmp_path / "model", tmp_path / "out") == 1
    assert "scaling=" in capsys.readouterr().err


def test_a_networks_spectra_need_no_later_version(tmp_path):
    assert export(EXAMPLES / "palisaden.safetensors", tmp_path / "out") == 0
    contents = (tmp_path / "out").read_bytes()
    assert contents[8] == 1
    assert b"spectra.matrices" in contents
