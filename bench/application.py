"""conda-forge's build of the NEURON simulator, from launch to exit, on each MPI."""

from __future__ import annotations

import re
import sys
import time
from collections.abc import Iterable

import peers
from compare import Sample, Trial, line_up, parse_options, report, take_turns
from host import on_two_cores
from peers import BENCH, Contestant


def simulation(ranks: int, answers: set[str]) -> Trial:
    def trial(contestant: Contestant) -> Iterable[Sample]:
        program = peers.installed(f"neuron-{contestant.abi}") / "bin/nrniv"
        start = time.perf_counter()
        output = contestant.run(
            ranks, program, "-mpi", "-nopython", "-nobanner", str(BENCH / "network.hoc")
        )
        seconds = time.perf_counter() - start
        if f"numprocs={ranks}\n" not in output:
            sys.exit(f"bench: {contestant.name} did not start one job of {ranks} ranks:\n{output}")
        answers.add(re.findall(r"spikes: (\d+)", output)[0])
        return [Sample(f"{ranks} ranks", seconds)]

    return on_two_cores(trial)


def main() -> None:
    options = parse_options(__doc__)
    others = [peer for peer in peers.on_one_host() if peer.abi == "openmpi"]
    others += [peers.mpich(), peers.intel_mpi().under_prebuilt()]
    contestants = line_up(options, peers.weft(options.build), others)
    answers: set[str] = set()
    trials = [simulation(int(ranks), answers) for ranks in options.cases or ["2"]]
    results = take_turns(contestants, trials, options.rounds)
    report("NEURON on two cores, seconds", results, [each.name for each in contestants])
    if len(answers) > 1:
        sys.exit(f"bench: the runs disagree on the number of spikes: {sorted(answers)}")
    print(f"\nEvery run gave {answers.pop()} spikes.")


if __name__ == "__main__":
    main()
