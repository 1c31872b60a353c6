"""The versions of the model file, which the ONNX and TensorRT exports share.

A file carries the oldest version that can hold it, so that older releases open all that they can.
"""

from shmfast.base.errors import ModelFileError

NEWEST = 3


def check_version(version: int) -> None:
    if version > NEWEST:
        raise ModelFileError(
            f"has format version {version}, and this shmfast reads up to {NEWEST}; upgrade shmfast"
        )
