"""Times every family of calls under Weft and the other MPIs (see docs/performance.md)."""

from __future__ import annotations

import argparse
import os
import re
import sys
from pathlib import Path
from statistics import geometric_mean, median

import peers
from cases import Case, all_cases, uses_network
from compare import print_table
from peers import Contestant
from results import Results, is_weft
from runner import Runner

HEAP = "Weft, shared heap"
# After the first round, a peer runs only the cases in which it is within this factor of the best.
CONTENDING = 1.3
MAKE_UP_ROUNDS = 3


def rank_counts() -> list[int]:
    """Two ranks, eight, and one for each core."""
    cores = len(os.sched_getaffinity(0))
    return sorted({2, 8, max(2, cores - cores % 2)})


def parse_options(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", help="only the cases that match one of these regular expressions")
    add("--list", action="store_true", help="name the cases and stop")
    add("--build", type=Path, default=Path("build"), help="Weft's build tree")
    add("--transport", choices=["shm", "tcp"], default="shm")
    add("--ranks", type=int, action="append", help="an even number; may be given again")
    add("--seed", type=int, default=1, help="for sizes and offsets")
    add("--peers", default="", help="only those whose names match this regular expression")
    add("--heap", action="store_true", help="also time Weft with WEFT_HEAP=shared")
    add("--rounds", type=int, default=3, help="turns for each contestant")
    add("--reuse", type=Path, help="a folder that keeps the peers' results from run to run")
    add("--save", type=Path, help="write every batch to this JSON file")
    add("--load", type=Path, help="report on such a file, and run nothing")
    add("--worst", type=int, help="list only so many cases, the worst first")
    return parser.parse_args(arguments)


def choose_cases(options: argparse.Namespace) -> list[Case]:
    cases = all_cases(options.ranks or rank_counts())
    if options.transport == "tcp":
        cases = list(filter(uses_network, cases))
    pattern = re.compile("|".join(options.patterns))
    return [case for case in cases if pattern.search(case.name)]


def choose_contestants(options: argparse.Namespace) -> list[Contestant]:
    weft = peers.weft(options.build)
    if options.transport == "tcp":
        wefts, others = [weft.variant("Weft", WEFT_TRANSPORT="tcp")], peers.over_tcp()
    else:
        wefts, others = [weft], peers.on_one_host()
    if options.heap:
        wefts.append(wefts[0].variant(HEAP, WEFT_HEAP="shared"))
    return wefts + [peer for peer in others if re.search(options.peers, peer.name)]


class Contest:
    """Lets the contestants take turns, and spends the later turns where they can matter."""

    def __init__(self, options: argparse.Namespace, cases: list[Case]) -> None:
        self.cases = cases
        self.contestants = choose_contestants(options)
        self.wefts = [each.name for each in self.contestants if is_weft(each.name)]
        self.runner = Runner(options.build, options.seed)
        self.results = Results()
        self.store = options.reuse and options.reuse / f"{options.transport}-{options.seed}.json"
        self.reused: set[tuple[str, str]] = set()
        if self.store and self.store.exists():
            self.reuse(Results.load(self.store))

    def reuse(self, stored: Results) -> None:
        names = {each.name for each in self.contestants if not is_weft(each.name)}
        for case in self.cases:
            for name in names & stored.outcomes[case.name].keys():
                self.results.add(case.name, name, stored.outcomes[case.name][name])
                self.reused.add((case.name, name))

    def keep_peers(self) -> None:
        stored = Results.load(self.store) if self.store.exists() else Results()
        for case, outcomes in self.results.outcomes.items():
            stored.outcomes[case] |= {n: own for n, own in outcomes.items() if not is_weft(n)}
        stored.save(self.store)

    def take_turns(self, turn: int, wanted: dict[Case, list[str]]) -> None:
        """The order rotates, so that no contestant always follows the same one."""
        first = turn % len(self.contestants)
        for contestant in self.contestants[first:] + self.contestants[:first]:
            cases = [case for case, names in wanted.items() if contestant.name in names]
            for case, outcome in self.runner.run(contestant, cases).items():
                self.results.add(case.name, contestant.name, outcome)
            if cases and self.store and not is_weft(contestant.name):
                self.keep_peers()

    def wanted_in_round(self, turn: int, case: Case) -> list[str]:
        if turn == 0:
            names = [each.name for each in self.contestants]
        else:
            names = self.wefts + self.results.contenders(case.name, CONTENDING)
        return [name for name in names if (case.name, name) not in self.reused]

    def wanted_to_make_up(self, case: Case) -> list[str]:
        """Those that still lack batches at a like distance."""
        names = []
        for weft in set(self.wefts) & self.results.times(case.name).keys():
            if unmatched := self.results.unmatched(case.name, weft):
                names += [weft, *unmatched]
        return names

    def run(self, rounds: int) -> Results:
        for turn in range(rounds):
            self.take_turns(turn, {case: self.wanted_in_round(turn, case) for case in self.cases})
        for turn in range(MAKE_UP_ROUNDS):
            self.take_turns(turn, {case: self.wanted_to_make_up(case) for case in self.cases})
        return self.results


def print_cases(results: Results, cases: list[Case], wefts: list[str], worst: int | None) -> None:
    rows = []
    for case in cases:
        found = [results.against_best(case.name, name) for name in wefts]
        row = [case.name]
        for name, like in zip(wefts, found, strict=True):
            times = [batch.value for batch in results.times(case.name).get(name, [])]
            alone = f"{median(times):.4g}" if times else "failed"
            row += [f"{like.own:.4g}", f"{like.ratio:.2f}"] if like else [alone, "-"]
        best = next(filter(None, found), None)
        row += [f"{best.other:.4g}", best.peer, f"{best.distance:.2f}"] if best else ["-"] * 3
        rows.append((max((like.ratio for like in found if like), default=0), row))
    if worst is not None:
        rows = sorted(rows, reverse=True)[:worst]
    heading = ["Case", *(word for name in wefts for word in (name, "Ratio"))]
    heading += ["Best peer", "Which", "Distance"]
    print_table("Microseconds a step", [heading, *(row for _, row in rows)])


def print_failures(results: Results, cases: list[Case]) -> bool:
    """Returns whether Weft had any."""
    failed: dict[str, list[tuple[str, str]]] = {}
    for case in cases:
        for name, outcome in results.outcomes[case.name].items():
            if outcome.failure:
                failed.setdefault(name, []).append((case.name, outcome.failure))
    for name, failures in failed.items():
        print(f"\n{name} failed in {len(failures)}:")
        for case_name, why in failures if is_weft(name) else failures[:3]:
            print(f"  {case_name}: {why}")
    return any(map(is_weft, failed))


def main(arguments: list[str]) -> None:
    options = parse_options(arguments)
    cases = choose_cases(options)
    if not cases:
        sys.exit("bench: no case matches; --list names them all")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        return
    if options.load:
        results = Results.load(options.load)
        cases = [case for case in cases if case.name in results.outcomes]
    else:
        results = Contest(options, cases).run(options.rounds)
    if options.save:
        results.save(options.save)
    wefts = sorted({name for own in results.outcomes.values() for name in own if is_weft(name)})
    print_cases(results, cases, wefts, options.worst)
    for name in wefts:
        found = (results.against_best(case.name, name) for case in cases)
        if ratios := [like.ratio for like in found if like]:
            print(
                f"{name}: median {median(ratios):.2f}, geometric mean {geometric_mean(ratios):.2f},"
                f" {sum(ratio > 1.1 for ratio in ratios)} of {len(ratios)} above 1.1"
            )
    if print_failures(results, cases):
        sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1:])
