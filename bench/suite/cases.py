"""The cases of the suite of calls. bench/programs/calls says what the words of a name mean."""

from __future__ import annotations

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, product

UNITS = {"K": 1 << 10, "M": 1 << 20}
LARGEST = 16 << 20
LADDER = "8 128 1K 4K 16K 64K 256K 1M 4M 16M"


@dataclass(frozen=True)
class Case:
    kind: str  # words joined by dots, the first of which is the family
    size: str  # such as 64K, or empty
    ranks: int

    @property
    def name(self) -> str:
        return f"{self.kind}{':' if self.size else ''}{self.size}@{self.ranks}"

    @property
    def family(self) -> str:
        return self.kind.partition(".")[0]

    @property
    def nominal_bytes(self) -> int:
        return int(self.size.rstrip("KM") or 8) * UNITS.get(self.size[-1:], 1)

    @property
    def threads(self) -> int:
        return 4 if "four" in self.kind.split(".") else 1

    @property
    def least_traffic(self) -> float:
        """Bytes that a step must send between ranks, with room for the drawing of its size."""
        if self.family == "object":
            return 0
        return self.nominal_bytes / 8

    def plan_line(self, seed: int) -> str:
        """The size is drawn from the octave round the nominal one. The program draws offsets."""
        generator = random.Random(f"{seed} {self.name}")
        drawn = min(self.nominal_bytes * 2 ** generator.uniform(-0.5, 0.5), LARGEST)
        return f"{self.kind} {max(8, int(drawn) // 8 * 8)} {generator.getrandbits(31)}\n"


Kinds = Iterator[tuple[str, str]]  # kinds, each with its sizes


def each(pattern: str, words: str, *sizes: str) -> Kinds:
    """A kind for each word. If there are several lists of sizes, the kinds take them in turn."""
    return zip(map(pattern.format, words.split()), cycle(sizes or [""]), strict=False)


COMPLETIONS = "wait waitany waitsome test testall testany testsome get-status"
REDUCTIONS = "reduce allreduce reduce-scatter-block reduce-scatter scan exscan"
MOVEMENTS = "gather gatherv scatter scatterv allgather allgatherv alltoall alltoallv alltoallw"
NEIGHBOURLY = " ".join(
    f"neighbor.{name}" for name in "allgather allgatherv alltoall alltoallv alltoallw".split()
)
COLLECTIVES = f"bcast {REDUCTIONS} {MOVEMENTS} {NEIGHBOURLY}"
SHAPES = "face-x face-y cells column transpose transpose.complex particles indices atoms ragged"
SHAPES += " block-cyclic"
COMMUNICATORS = "comm-dup comm-dup-unused comm-idup comm-split comm-split-type comm-create"
COMMUNICATORS += " comm-create-group intercomm cartesian graph"
WINDOWS = "win-create win-allocate win-shared win-dynamic"
OPERATIONS = "sum-double sum-float sum-int max-double min-int64 bor-uint8 land-int prod-complex"


def messages() -> Kinds:
    yield from each("p2p.{}", "pingpong exchange", LADDER)
    yield from each("p2p.{}", "halo sendrecv", "8 2K 32K 512K")
    yield from each("p2p.pingpong.{}", "ssend bsend preposted.rsend", "8 8K 512K")
    yield from each("p2p.pingpong.{}", "wildcards probe iprobe mprobe improbe", "8 64K", "8 2K")
    yield from each("p2p.halo.{}", "ssend bsend rsend", "8 32K")
    yield from each("p2p.halo.{}", COMPLETIONS, "8 8K", "256 128K")
    yield "p2p.halo.persistent", "8 2K 32K 512K"
    yield from each("p2p.halo.persistent.{}", "ssend bsend rsend", "1K")
    yield from each("p2p.{}", "isendrecv sendrecv-replace isendrecv-replace self", "8 128K")
    yield "p2p.burst.stream", "8 512 16K 256K"
    yield "p2p.burst.unexpected", "8 4K"
    yield "p2p.burst.reverse", "8"
    yield from each("p2p.partitioned.{}", "pready range list", "8 4K 256K", "64 32K", "1K")
    yield "p2p.exchange.alloc-mem", "32K 1M"


def collectives() -> Kinds:
    yield from each("coll.barrier{}", ". .nonblocking .persistent")
    yield from each("coll.{}", COLLECTIVES, "8 1K 32K 1M")
    yield from each("coll.{}", "bcast allreduce alltoall", "128 8K 256K 16M")
    yield from each("coll.{}.nonblocking", COLLECTIVES, "8 64K", "512 512K")
    yield from each("coll.{}.persistent", COLLECTIVES, "512 512K", "8 64K")
    yield from each("coll.{}.in-place", f"{REDUCTIONS} {MOVEMENTS}", "8 128K", "2K 2M")
    yield from each("coll.{}.user-op", REDUCTIONS, "8 256K")
    yield from each("coll.allreduce.{}", "nonblocking.in-place persistent.in-place", "16K")
    yield from each("coll.allreduce.{}", "user-op.ordered nonblocking.user-op", "16K")
    yield from each("coll.{}.fixed-root", "bcast reduce gather scatter", "8 64K")


def windows() -> Kinds:
    flavours = "create allocate shared dynamic".split()
    sizes = cycle(["8 64K", "8 1M", "8 4K", "512 256K", "8 16K"])
    for flavour, synchronisation in product(flavours, "fence pscw lock flush".split()):
        kind = f"rma.{flavour}.{synchronisation}"
        if flavour in ("create", "allocate"):
            yield from ((f"{kind}.{name}", next(sizes)) for name in ("put", "get", "accumulate"))
        else:
            yield from each(kind + ".{}", "put get accumulate", *next(sizes).split())
    for flavour in flavours[:2]:
        kind = f"rma.{flavour}"
        yield from each(kind + ".flush.{}", "fetch-and-op compare-and-swap", "8")
        yield f"{kind}.flush.get-accumulate", "8 16K"
        yield from each(kind + ".{}", "lock-shared.get flush-all.put flush-local.accumulate", "128")
        requests = "put get accumulate get-accumulate"
        yield from each(kind + ".flush.{}.request", requests, "2K", "8")
    yield "rma.create.fence.put", "16M"
    yield "rma.shared.load-store", "8 64K"


def datatypes() -> Kinds:
    yield from each("type.{}.exchange", SHAPES, "2K 64K 1M")
    yield from each("type.{}.pack", SHAPES, "32K")
    yield from each("type.{}.make", SHAPES, "32K")
    yield from each("type.{}.use-once", "face-x particles indices", "8K")
    yield from each("type.{}", "face-y.bcast particles.bcast face-x.put atoms.put", "64K")
    yield from each("op.{}", f"{OPERATIONS} maxloc", "16K")
    yield "op.sum-double", "64 1M"


def objects() -> Kinds:
    yield from each("object.{}", f"{COMMUNICATORS} group info attribute inquiries wtime")
    yield from each("object.{}", f"{WINDOWS} memory", "4K 1M")
    yield from each("object.persistent-{}", "allreduce exchange", "64")


def threads_and_languages() -> Kinds:
    yield from each("threads.{}.one", "exchange allreduce", "8 32K")
    lanes = "exchange.four exchange.four.own-comm allreduce.four.own-comm"
    yield from each("threads.{}", lanes, "8 32K")
    yield from each("fortran.{}", "pingpong exchange allreduce bcast alltoall", "8 64K")
    patterns = "pingpong exchange allreduce pickled-sendrecv pickled-allgather"
    yield from each("python.{}", patterns, "8 256K")


def for_many_ranks() -> Kinds:
    yield from each("p2p.{}", "halo sendrecv workers", "8 8K 256K")
    yield from each("p2p.halo.{}", "persistent testall waitany ssend", "1K")
    yield from each("coll.barrier{}", ". .nonblocking .persistent")
    yield from each("coll.{}", COLLECTIVES, "8 64K")
    yield from each("coll.{}", "bcast allreduce allgather alltoall", "2K")
    yield from each("coll.{}", "bcast reduce allreduce", "1M")
    common = "bcast reduce allreduce allgather alltoallv neighbor.alltoall"
    yield from each("coll.{}.nonblocking", common, "8", "16K")
    yield from each("coll.{}.persistent", common, "16K", "8")
    yield from each("coll.{}.in-place", "allreduce allgather alltoall", "16K")
    yield "coll.allreduce.user-op", "8 256K"
    one_sided = "create.fence.put allocate.pscw.get allocate.lock.accumulate create.flush.get"
    yield from each("rma.{}", one_sided, "8 32K")
    yield from each("type.{}.exchange", "face-x particles", "32K")
    yield from each("object.{}", "comm-dup comm-split cartesian")
    yield from each("object.{}", "win-create win-allocate", "64K")


def expand(kinds: Kinds, ranks: int) -> list[Case]:
    return [
        Case(kind.rstrip("."), size, ranks) for kind, sizes in kinds for size in sizes.split(" ")
    ]


def rank_counts() -> list[int]:
    """Two ranks, eight, and one for each core."""
    cores = len(os.sched_getaffinity(0))
    return sorted({2, 8, max(2, cores - cores % 2)})


def all_cases(rank_counts: list[int]) -> list[Case]:
    """Two ranks run everything, and more ranks the cases in which their number matters."""
    cases = []
    for ranks in rank_counts:
        if ranks > 2:
            cases += expand(for_many_ranks(), ranks)
            continue
        for family in messages, collectives, windows, datatypes, objects, threads_and_languages:
            cases += expand(family(), ranks)
    return cases


def uses_network(case: Case) -> bool:
    """Whether the case says anything about a transport between hosts."""
    local = "op pack make self shared win-shared comm-split-type alloc-mem memory group info"
    local += " attribute inquiries wtime"
    return set(case.kind.split(".")).isdisjoint(local.split())
