"""The results of the suite of calls, and how two contestants' are compared."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from compare import Sample, like_medians

from suite.runner import Outcome


@dataclass(frozen=True)
class Comparison:
    """Two contestants' microseconds in one case, at like distances."""

    own: float
    other: float
    peer: str
    distance: float

    @property
    def ratio(self) -> float:
        return self.own / self.other


def is_weft(name: str) -> bool:
    return name.startswith("Weft")


class Results:
    """Outcomes by case and then by contestant, for one transport and seed."""

    def __init__(self) -> None:
        self.outcomes: dict[str, dict[str, Outcome]] = defaultdict(dict)

    def add(self, case: str, name: str, outcome: Outcome) -> None:
        kept = self.outcomes[case].setdefault(name, Outcome())
        kept.batches += outcome.batches
        kept.failure = kept.failure or outcome.failure

    def wefts(self) -> list[str]:
        return sorted({name for own in self.outcomes.values() for name in own if is_weft(name)})

    def times(self, case: str) -> dict[str, list[Sample]]:
        """The batches of the contestants that never failed in a case."""
        outcomes = self.outcomes[case].items()
        return {name: own.batches for name, own in outcomes if own.batches and not own.failure}

    def compare(self, case: str, name: str, peer: str) -> Comparison | None:
        times = self.times(case)
        if name not in times or peer not in times:
            return None
        distance, medians = like_medians({name: times[name], peer: times[peer]})
        if len(medians) < 2:
            return None
        return Comparison(medians[name], medians[peer], peer, distance)

    def contenders(self, case: str, margin: float) -> list[str]:
        """The peers that may be the best: none other is `margin` times as fast at like distances.

        Without a like distance, it takes a margin that no change of distance explains.
        """
        times = {name: own for name, own in self.times(case).items() if not is_weft(name)}
        typical = {name: median(batch.value for batch in own) for name, own in times.items()}

        def beats(winner: str, loser: str) -> bool:
            if like := self.compare(case, loser, winner):
                return like.ratio > margin
            return typical[loser] > 5 * margin * typical[winner]

        return [name for name in times if not any(beats(other, name) for other in times)]

    def unmatched(self, case: str, name: str) -> list[str]:
        """The peers that may be the best, but never ran at a distance at which `name` did."""
        return [peer for peer in self.contenders(case, 1) if not self.compare(case, name, peer)]

    def against_best(self, case: str, name: str) -> Comparison | None:
        """The least favourable comparison with any peer, unless the best one may be missing."""
        if self.unmatched(case, name):
            return None
        found = (self.compare(case, name, peer) for peer in self.times(case) if not is_weft(peer))
        likes = [like for like in found if like]
        return max(likes, key=lambda like: like.ratio) if likes else None

    def save(self, path: Path) -> None:
        def plain(outcome: Outcome) -> dict[str, object]:
            batches = [[batch.value, *batch.floors] for batch in outcome.batches]
            return {"batches": batches, "failure": outcome.failure}

        cases = {
            case: {name: plain(outcome) for name, outcome in outcomes.items()}
            for case, outcomes in self.outcomes.items()
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(cases))
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> Results:
        results = Results()
        for case, outcomes in json.loads(path.read_text()).items():
            for name, plain in outcomes.items():
                batches = [Sample(case, time, (a, b)) for time, a, b in plain["batches"]]
                results.add(case, name, Outcome(batches, plain["failure"]))
        return results
