"""The family of networks beside the best peer: python -m benchmarks.variants

Each point changes one setting of the articles' networks. The full run takes most of an hour,
nearly all of it in torch.compile's compiler (an estimate); `--short` takes about a minute.
"""

from __future__ import annotations

from typing import Any

from benchmarks.cpu import FLOATING, parser_for, publish
from benchmarks.peers import RUNTIMES
from benchmarks.wide import Point, ratio_table
from shmfast.networks.architecture import (
    MAX_CLASSES,
    PARTS,
    SEGMENTS_IN_HOUR,
    HATArchitecture,
    TFGFormerArchitecture,
    class_names,
)

CHANGES: list[dict[str, Any]] = [
    *({"samples": samples} for samples in (600, 1000, 1500)),
    {"fft_window": (8, 8)},
    {"dilations": (2, 4, 8)},
    *({"layers": layers} for layers in (1, 4)),
    *({"without": (part,)} for part in PARTS),
]


def main() -> None:
    parser = parser_for(__doc__, FLOATING)
    parser.add_argument("--peers", nargs="+", choices=list(RUNTIMES)[1:])
    parser.add_argument(
        "--short", action="store_true", help="two blocks, brief rounds, and only OpenVINO"
    )
    args = parser.parse_args()
    blocks, rounds, seconds = (2, 4, 0.05) if args.short else (6, 10, 0.2)
    peers = args.peers or (["openvino"] if args.short else list(RUNTIMES)[1:])
    points = [Point(TFGFormerArchitecture(blocks=blocks, **change)) for change in CHANGES]
    points.append(Point(HATArchitecture(class_names(MAX_CLASSES)), segments=SEGMENTS_IN_HOUR))
    table = ratio_table(points, peers, args.precision, rounds, seconds)
    text = f"Peers: {', '.join(peers)}.\n\n{table}"
    publish("variants", "Variants beside the best peer", text, args, "-short" * args.short)


if __name__ == "__main__":
    main()
