"""How a message's time depends on where in their pages its buffers start."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import peers
from compare import judge, line_up, parse_options, print_table
from peers import Contestant

SIZES = [str(1024 * kibibytes) for kibibytes in (1, 4, 16, 32, 64, 128, 256, 1024, 4096)]
SEED = "2027"


@dataclass(frozen=True, order=True)
class Place:
    share: float  # of the usual time; see offsets.c
    microseconds: float
    name: str


def sweep(contestant: Contestant, build: Path, sizes: list[str]) -> dict[str, list[Place]]:
    """Each case's places, from the fastest."""
    program = peers.compile_for(contestant.abi, "offsets.c", build)
    cases = defaultdict(list)
    for line in contestant.run(2, program, SEED, *sizes).splitlines():
        kind, size, buffer, offset, time, share = line.split()
        cases[f"{kind}:{size}"].append(Place(float(share), float(time), f"{buffer} +{offset}"))
    return {case: sorted(places) for case, places in cases.items()}


def spread(places: list[Place]) -> float:
    return places[-1].share / places[0].share


def main() -> None:
    options = parse_options(__doc__)
    weft, *others = line_up(options, peers.weft(options.build), [peers.intel_mpi()])
    sizes = options.cases or SIZES
    results = {each.name: sweep(each, options.build, sizes) for each in [weft, *others]}
    rows = [["Case", "Weft's worst offset"]]
    for name in results:
        rows[0] += [f"{name}, us", "Worst over best"]
    for case, own in results[weft.name].items():
        rows.append([case, own[-1].name])
        for cases in results.values():
            places = cases[case]
            rows[-1] += [f"{places[len(places) // 2].microseconds:.4g}", f"{spread(places):.2f}"]
    print_table("Buffers at different offsets within a page", rows)
    print()
    judge("Worst offset over the best", max(map(spread, results[weft.name].values())), 1.25)


if __name__ == "__main__":
    main()
