"""Times every family of calls under Weft and the other MPIs (see docs/performance.md)."""

from __future__ import annotations

import argparse
import math
import re
import sys
from dataclasses import replace
from pathlib import Path

import peers
from peers import Contestant
from suite import chart, report
from suite.cases import Case, all_cases, rank_counts, uses_network
from suite.contest import Contest
from suite.results import Results
from suite.runner import Runner


def parse_options(description: str | None, **defaults: object) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("patterns", nargs="*", help="only the cases that match one of these regular expressions")
    add("--list", action="store_true", help="name the cases and stop")
    add("--build", type=Path, default=Path("build"), help="Weft's build tree")
    add("--abi", choices=["mpich", "standard", "openmpi"], default="mpich", help="Weft's")
    add("--transport", choices=["shm", "tcp"], default="shm")
    add("--ranks", type=int, action="append", help="an even number; may be given again")
    add("--seed", type=int, default=1, help="for sizes and offsets")
    add("--peers", default="", help="only those whose names match this regular expression")
    add("--heap", action=argparse.BooleanOptionalAction, help="also time WEFT_HEAP=shared")
    add("--rounds", type=int, default=3, help="turns for each contestant")
    add("--seconds", type=float, default=math.inf, help="start no further round after so long")
    add("--reuse", type=Path, help="a folder that keeps the peers' results from run to run")
    add("--save", type=Path, help="write every batch to this JSON file")
    add("--load", type=Path, help="report on such a file, and run nothing")
    add("--worst", type=int, help="list only so many cases, the worst first")
    add("--chart", type=Path, help="draw the results in this SVG file")
    parser.set_defaults(**defaults)
    options = parser.parse_args()
    if any(ranks < 2 or ranks % 2 for ranks in options.ranks or []):
        parser.error("--ranks takes an even number, since some cases pair the ranks")
    return options


def choose_cases(options: argparse.Namespace) -> list[Case]:
    cases = all_cases(options.ranks or rank_counts())
    if options.transport == "tcp":
        cases = list(filter(uses_network, cases))
    pattern = re.compile("|".join(options.patterns))
    return [case for case in cases if pattern.search(case.name)]


def choose_contestants(options: argparse.Namespace) -> list[Contestant]:
    weft = replace(peers.weft(options.build), abi=options.abi)
    if options.transport == "tcp":
        weft, others = weft.variant("Weft", WEFT_TRANSPORT="tcp"), peers.over_tcp()
    else:
        others = peers.on_one_host()
    wefts = [weft, peers.with_heap(weft)] if options.heap else [weft]
    return wefts + [peer for peer in others if re.search(options.peers, peer.name)]


def measure(options: argparse.Namespace, cases: list[Case]) -> Results:
    runner = Runner(options.build, options.seed, over_tcp=options.transport == "tcp")
    store = options.reuse and options.reuse / f"{options.transport}-{options.seed}.json"
    contest = Contest(choose_contestants(options), cases, runner, store)
    return contest.run(options.rounds, options.seconds)


def run(options: argparse.Namespace) -> dict[str, list[float]]:
    """Prints the tables, and returns the ratios of each Weft. Exits if Weft fails in any case."""
    cases = choose_cases(options)
    if not cases:
        sys.exit("bench: no case matches; --list names them all")
    if options.list:
        print(*(case.name for case in cases), sep="\n")
        sys.exit()
    results = Results.load(options.load) if options.load else measure(options, cases)
    cases = [case for case in cases if results.outcomes[case.name]]
    if options.save:
        results.save(options.save)
    if options.chart:
        options.chart.write_text(chart.draw(results, cases))
    report.print_cases(results, cases, options.worst)
    for name in results.wefts():
        report.print_summary(results, cases, name)
    if report.print_failures(results, cases):
        sys.exit(1)
    return {name: report.ratios(results, cases, name) for name in results.wefts()}


def is_whole_run(options: argparse.Namespace) -> bool:
    return not (options.patterns or options.ranks or options.peers or options.load)


if __name__ == "__main__":
    run(parse_options(__doc__))
