"""Weft's one-sided communication beside the other MPIs', between two ranks on one host."""

from __future__ import annotations

import peers
from compare import line_up, parse_options, program_trial, report, take_turns

KINDS = """put:8 get:8 burst:8 put:65536 get:65536 accumulate:8 accumulate:65536 fetch-and-op:8
    compare-and-swap:8 lock:8 fence:8 post-start:8""".split()
CASES = [f"{memory}/{kind}" for memory in ("allocated", "heap") for kind in KINDS]


def main() -> None:
    options = parse_options(__doc__)
    # Left to choose among its network components, Open MPI 5.0 can crash on windows on the heap.
    local = "--mca pml ob1 --mca btl sm,self --mca osc ^ucx".split()
    others = [peers.mpich(), peers.open_mpi().variant("Open MPI", *local), peers.intel_mpi()]
    contestants = line_up(options, peers.weft(options.build), others)
    trial = program_trial(options.build, "windows.c", 2, *(options.cases or CASES))
    results = take_turns(contestants, [trial], options.rounds)
    report("Windows, microseconds", results, [contestant.name for contestant in contestants])


if __name__ == "__main__":
    main()
