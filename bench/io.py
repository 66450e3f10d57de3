"""Collective strided writes and reads of a file in TMPDIR, beside MPICH's."""

from __future__ import annotations

import os
import tempfile

import peers
from compare import judge, line_up, parse_options, program_trial, report, take_turns

PATTERNS = ["64", "1024", "65536", "cube", "scattered"]
CASES = [f"{way}:{pattern}" for way in ("write", "read") for pattern in PATTERNS]


def main() -> None:
    options = parse_options(__doc__)
    contestants = line_up(options, peers.weft(options.build), [peers.mpich(), peers.debian_mpich()])
    # MPICH's ranks spin, so it is measured only where each has a core.
    sizes = [ranks for ranks in (2, 8, 32) if ranks <= max(2, len(os.sched_getaffinity(0)))]
    with tempfile.TemporaryDirectory(prefix="weft-bench-") as folder:
        words = [f"{folder}/data", *(options.cases or CASES)]
        trials = [
            program_trial(options.build, "io.c", ranks, *words, suffix=f" ({ranks} ranks)")
            for ranks in sizes
        ]
        results = take_turns(contestants, trials, options.rounds)
    names = [contestant.name for contestant in contestants]
    if ratios := report("A file of 16 MiB, milliseconds", results, names):
        print()
        judge("Worst ratio", max(ratios.values()), 1)


if __name__ == "__main__":
    main()
