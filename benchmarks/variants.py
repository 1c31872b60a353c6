"""The family of networks beside the best peer: python -m benchmarks.variants

Each point changes one setting of the articles' networks.
"""

from __future__ import annotations

from typing import Any

from benchmarks.cpu import parser_for, publish
from benchmarks.peers import RUNTIMES
from benchmarks.wide import QUICK_PEERS, Point, ratio_table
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
    parser = parser_for(__doc__)
    parser.add_argument("--peers", nargs="+", choices=list(RUNTIMES)[1:])
    parser.add_argument("--blocks", type=int, default=1, help="every block does the same work")
    parser.add_argument(
        "--short", action="store_true", help="three brief rounds, and no torch.compile"
    )
    args = parser.parse_args()
    points = [Point(TFGFormerArchitecture(blocks=args.blocks, **change)) for change in CHANGES]
    points.append(Point(HATArchitecture(class_names(MAX_CLASSES)), segments=SEGMENTS_IN_HOUR))
    peers = args.peers or (QUICK_PEERS if args.short else list(RUNTIMES)[1:])
    table = ratio_table(points, peers, args.precision, *((3, 0.05) if args.short else (10, 0.2)))
    text = f"The peers are {', '.join(peers)}.\n\n{table}"
    publish("variants", "Variants beside the best peer", text, args, "-short" * args.short)


if __name__ == "__main__":
    main()
