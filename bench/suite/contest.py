"""Decides who runs which cases, and when."""

from __future__ import annotations

import sys
import time
from pathlib import Path

from peers import Contestant

from suite.cases import Case
from suite.results import Results, is_weft
from suite.runner import Runner, is_crowded

# After the first round, a peer runs only the cases in which it is within this factor of the best.
CONTENDING = 1.5
# A peer that is this many times slower than another in each of a few crowded cases runs no more.
HOPELESS, PILOTS = 10, 3
MAKE_UP_ROUNDS = 3
MANY_CASES = 100  # a turn at more is worth a line of progress


class Contest:
    """Lets the contestants take turns, and spends the later turns where they can matter."""

    def __init__(
        self, contestants: list[Contestant], cases: list[Case], runner: Runner, store: Path | None
    ) -> None:
        """`store` is a file that keeps the peers' results from one contest to the next."""
        self.contestants, self.cases, self.runner, self.store = contestants, cases, runner, store
        self.wefts = [each.name for each in contestants if is_weft(each.name)]
        self.results = Results()
        self.excused: set[tuple[str, str]] = set()  # cases and peers
        if store and store.exists():
            self.reuse(Results.load(store))

    def reuse(self, stored: Results) -> None:
        names = {each.name for each in self.contestants if not is_weft(each.name)}
        for case in self.cases:
            for name in names & stored.outcomes[case.name].keys():
                self.results.add(case.name, name, stored.outcomes[case.name][name])
                self.excused.add((case.name, name))

    def keep_peers(self, store: Path) -> None:
        stored = Results.load(store) if store.exists() else Results()
        for case, outcomes in self.results.outcomes.items():
            stored.outcomes[case] |= {n: own for n, own in outcomes.items() if not is_weft(n)}
        stored.save(store)

    def take_turns(self, turn: int, wanted: dict[Case, list[str]]) -> None:
        """The order rotates, so that no contestant always follows the same one."""
        first = turn % len(self.contestants)
        for contestant in self.contestants[first:] + self.contestants[:first]:
            cases = [case for case, names in wanted.items() if contestant.name in names]
            start = time.monotonic()
            for case, outcome in self.runner.run(contestant, cases).items():
                self.results.add(case.name, contestant.name, outcome)
            if len(cases) > MANY_CASES:
                seconds = time.monotonic() - start
                print(f"{contestant.name}: {len(cases)} cases, {seconds:.0f} s", file=sys.stderr)
            if cases and self.store and not is_weft(contestant.name):
                self.keep_peers(self.store)

    def wanted_in_round(self, turn: int, case: Case) -> list[str]:
        if turn == 0:
            names = [each.name for each in self.contestants]
        else:
            names = self.wefts + self.results.contenders(case.name, CONTENDING)
        return [name for name in names if (case.name, name) not in self.excused]

    def wanted_to_make_up(self, case: Case) -> list[str]:
        """Those that still lack batches at a like distance."""
        names = []
        for weft in set(self.wefts) & self.results.times(case.name).keys():
            if unmatched := self.results.unmatched(case.name, weft):
                names += [weft, *unmatched]
        return names

    def excuse_from_crowds(self) -> None:
        """A peer that spins on a shared core takes a time slice for each message, and would take
        minutes to lose every such case. A few cases show which peers those are."""
        for ranks in {case.ranks for case in self.cases if is_crowded(case)}:
            crowd = [case for case in self.cases if case.ranks == ranks and is_crowded(case)]
            pilots = sorted(crowd, key=lambda case: case.nominal_bytes)[: 3 * PILOTS : 3]
            if len(pilots) < PILOTS:
                continue
            self.take_turns(0, {case: self.wanted_in_round(0, case) for case in pilots})
            hopeful = {n for case in pilots for n in self.results.contenders(case.name, HOPELESS)}
            timed = {name for case in pilots for name in self.results.times(case.name)}
            for name in timed - hopeful - set(self.wefts):
                self.excused.update((case.name, name) for case in crowd)

    def run(self, rounds: int, seconds: float) -> Results:
        """No round but the first, and one to make up, starts once `seconds` have passed."""
        end = time.monotonic() + seconds
        self.excuse_from_crowds()
        for turn in range(rounds):
            if turn == 0 or time.monotonic() < end:
                self.take_turns(turn, {c: self.wanted_in_round(turn, c) for c in self.cases})
        for turn in range(MAKE_UP_ROUNDS):
            if turn == 0 or time.monotonic() < end:
                self.take_turns(turn, {case: self.wanted_to_make_up(case) for case in self.cases})
        return self.results
