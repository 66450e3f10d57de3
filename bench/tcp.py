"""Weft beside the other MPIs, with two ranks that may use nothing but TCP on loopback."""

from __future__ import annotations

from statistics import median

import peers
from compare import judge, line_up, parse_options, program_trial, report, take_turns
from host import PAIR
from peers import Contestant

# Whichever of libfabric and UCX a peer was built on.
LOOPBACK = {
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "lo",
}


def over_tcp() -> list[Contestant]:
    # Open MPI's other components for windows use shared memory whatever the transport.
    apart = "--mca osc ucx --mca coll ^sm,xhc,han".split()
    apart += "--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any".split()
    own = "--mca pml ob1 --mca btl tcp,self --mca btl_tcp_if_include lo".split()
    ucx = "--mca pml ucx --mca btl self".split()
    remote = {"MPIR_CVAR_NOLOCAL": "1", **LOOPBACK}
    return [
        peers.mpich().variant("MPICH 5, UCX", MPIR_CVAR_CH4_NETMOD="ucx", **remote),
        peers.mpich().variant("MPICH 5, OFI", MPIR_CVAR_CH4_NETMOD="ofi", **remote),
        peers.debian_mpich().variant("MPICH (Debian)", **remote),
        peers.open_mpi().variant("Open MPI", *apart, *own, **LOOPBACK),
        peers.open_mpi().variant("Open MPI, UCX", *apart, *ucx, **LOOPBACK),
        peers.intel_mpi().variant(
            "Intel MPI", I_MPI_FABRICS="ofi", I_MPI_COLL_INTRANODE="pt2pt", **LOOPBACK
        ),
    ]


def main() -> None:
    options = parse_options(__doc__)
    weft = peers.weft(options.build).variant("Weft", WEFT_TRANSPORT="tcp")
    contestants = line_up(options, weft, over_tcp())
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
