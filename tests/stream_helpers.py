"""Runs a stream, and holds it to its delay."""

import numpy as np


def streamed(stream, data, cuts):
    blocks, pushed, returned = [], 0, 0
    for part in np.split(data, sorted(cuts)):
        blocks.append(stream.push(part))
        assert blocks[-1].start == returned
        pushed, returned = pushed + len(part), returned + len(blocks[-1].data)
        assert pushed - returned <= stream.delay
    blocks.append(stream.finish())
    return (np.concatenate([block[n] for block in blocks]) for n in (0, 1))
