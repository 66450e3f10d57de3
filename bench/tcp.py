"""Weft beside the other MPIs, with two ranks that may use nothing but TCP on loopback."""

from __future__ import annotations

from statistics import median

import peers
from compare import judge, line_up, parse_options, program_trial, report, take_turns
from host import PAIR


def main() -> None:
    options = parse_options(__doc__)
    weft = peers.weft(options.build).variant("Weft", WEFT_TRANSPORT="tcp")
    contestants = line_up(options, weft, peers.over_tcp())
    trial = program_trial(options.build, "cases.c", 2, "--floor", *(options.cases or PAIR))
    names = [contestant.name for contestant in contestants]
    results = take_turns(contestants, [trial], options.rounds)
    ratios = report("TCP on loopback, microseconds", results, names)
    if options.cases or "stream:8" not in ratios:
        return
    print()
    judge("Median ratio", median(ratios.values()), 1.0)
    judge("Worst ratio", max(ratios.values()), 1.25)
    judge("Ratio for a stream of 8-byte messages", ratios["stream:8"], 0.2)

    trial = program_trial(options.build, "burst.c", 2)
    results = take_turns(contestants, [trial], options.rounds)
    report("Delivery of a burst whose sender then computes, microseconds", results, names)


if __name__ == "__main__":
    main()
