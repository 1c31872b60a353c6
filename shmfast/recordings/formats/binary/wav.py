"""WAV, through soundfile. Integer samples stay in counts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

from shmfast.base.errors import needs_extra
from shmfast.recordings.contents import Contents
from shmfast.recordings.formats.libraries import path_of, refusing_damage
from shmfast.recordings.formats.read_options import ReadOptions
from shmfast.recordings.tables.merging import check_fits

# The library divides counts by these.
_FULL_SCALE = {"PCM_U8": 2**7, "PCM_24": 2**23, "PCM_32": 2**31, "FLOAT": 1, "DOUBLE": 1}


def read(file: BinaryIO, reading: ReadOptions) -> Iterator[Contents]:
    with needs_extra("formats", "reading WAV"):
        import soundfile
    with refusing_damage("WAV file"), soundfile.SoundFile(path_of(file) or file) as sound:
        check_fits(8 * sound.frames * sound.channels)
        # float32 holds counts of up to 24 bits exactly.
        kind = "float64" if sound.subtype in ("PCM_32", "DOUBLE") else "float32"
        samples = sound.read(sound.frames, kind, always_2d=True)
        samples *= _FULL_SCALE.get(sound.subtype, 2**15)
    yield Contents(samples, sound.samplerate)
