"""Weft beside the other MPIs, with ranks that may use nothing but TCP on loopback."""

from __future__ import annotations

from statistics import median

import calls
from compare import judge, program_trial, report, take_turns


def main() -> None:
    options = calls.parse_options(__doc__, transport="tcp", rounds=2, worst=20)
    ratios = calls.run(options)["Weft"]
    if not calls.is_whole_run(options):
        return
    print()
    judge("Median ratio", median(ratios), 0.75)
    judge("Worst ratio", max(ratios), 1.1)

    contestants = calls.choose_contestants(options)
    results = take_turns(contestants, [program_trial(options.build, "burst.c", 2)], options.rounds)
    names = [contestant.name for contestant in contestants]
    report("Delivery of a burst whose sender then computes, microseconds", results, names)


if __name__ == "__main__":
    main()
