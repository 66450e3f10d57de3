"""The network transports among strangers, dead hosts and misleading interfaces.

Jobs on one machine use loopback. Everything else happens inside a testbed.
"""

import os
import random
import re
import signal
import socket

import pytest

SOCKETS = ("tcp", "udp")
TRANSPORTS = (*SOCKETS, "ofi")
TIMEOUT = 3


@pytest.fixture(scope="module")
def talk(program):
    return program("talk")


def process_ids(job, ranks=2):
    """By rank, from the lines of `say`."""
    return dict(map(int, job.stdout.readline().split()) for _ in range(ranks))


def sockets(run, pid, *options):
    """The local and remote addresses of a process's sockets."""
    lines = run("ss", "-Hnp", *options).stdout.splitlines()
    return [re.findall(r"\S+:[\d*]+", line)[:2] for line in lines if f"pid={pid}," in line]


def finish(job):
    errors = job.communicate()[1]
    assert job.returncode == 0, errors


def test_ranks_that_dial_each_other_share_one_connection(run, start, talk, eventually, tmp_path):
    steps = ["ring", "say", f"await={tmp_path}/go"]
    job = start("mpiexec", "-n", 2, talk, *steps, env={"WEFT_TRANSPORT": "tcp"})
    for pid in process_ids(job).values():
        eventually(lambda pid=pid: len(sockets(run, pid, "-t")) == 1)
    (tmp_path / "go").touch()
    finish(job)


@pytest.mark.parametrize("transport", SOCKETS)
def test_strangers_disturb_nothing(run, start, talk, tmp_path, transport):
    steps = [talk, "say", f"await={tmp_path}/go", "ring", "flood", "drain"]
    job = start(
        *("mpiexec", "-env", "WEFT_HOST", "a", *steps, ":", "-env", "WEFT_HOST", "b", *steps),
        env={"WEFT_TRANSPORT": transport},
    )
    kind = socket.SOCK_STREAM if transport == "tcp" else socket.SOCK_DGRAM
    noise = random.Random(1)
    strangers = []
    for pid in process_ids(job).values():
        [(local, _)] = sockets(run, pid, "-l", f"--{transport}")
        host, port = local.split(":")
        assert host == "127.0.0.1"
        for size in [0] * 100 + [1, 23, 56, 100, 327, 328, 329, 5000] * 3:
            stranger = socket.socket(type=kind)
            stranger.connect((host, int(port)))
            stranger.send(noise.choice([bytes, noise.randbytes])(size))
            strangers.append(stranger)
    for stranger in strangers[::5]:
        stranger.close()
    (tmp_path / "go").touch()
    finish(job)
    for stranger in strangers:
        stranger.close()


def test_a_rank_that_computes_is_not_taken_for_dead(start, talk):
    pause = f"sleep={TIMEOUT + 1.5}"
    plots = [
        [f"1:{pause}", "ring"],  # before it has been dialled
        ["ring", f"1:{pause}", "ring"],
        ["ring", "0:flood", f"1:{pause}", "1:flood", "drain"],  # with full buffers
        ["ring", "flood", pause, "drain"],  # both ways
    ]
    settings = {"WEFT_TIMEOUT": TIMEOUT, "WEFT_FLOW": "none"}
    jobs = [
        start("mpiexec", "-n", 2, talk, *plot, env={"WEFT_TRANSPORT": transport, **settings})
        for transport in TRANSPORTS
        for plot in plots
    ]
    for job in jobs:
        finish(job)


def test_a_dead_rank_is_named_even_if_the_launcher_sees_nothing(start, talk):
    shell = ["sh", "-c", f"{talk} ring say hang; exec sleep 30"]
    jobs = [
        start("mpiexec", "-n", 2, *shell, env={"WEFT_TRANSPORT": name, "WEFT_TIMEOUT": TIMEOUT})
        for name in TRANSPORTS
    ]
    for job in jobs:
        os.kill(process_ids(job)[1], signal.SIGKILL)
    for job in jobs:
        assert "rank 1 on host" in job.communicate(timeout=TIMEOUT + 5)[1]
        assert job.returncode


def test_a_dead_rank_is_named_by_one_that_waits_in_finalize(start, talk):
    jobs = []
    for name in SOCKETS:
        for steps in (["say"], ["ring", "say"]):
            shell = ["sh", "-c", f"WEFT_HOST=h$PMI_RANK {talk} {' '.join(steps)} 1:hang; sleep 30"]
            settings = {"WEFT_TRANSPORT": name, "WEFT_TIMEOUT": TIMEOUT}
            jobs.append(start("mpiexec", "-n", 2, *shell, env=settings))
            os.kill(process_ids(jobs[-1])[1], signal.SIGKILL)
    for job in jobs:
        assert "rank 1 on host h1" in job.communicate(timeout=TIMEOUT + 5)[1]
        assert job.returncode


def test_an_unreachable_host_ends_the_job(run, start, talk, cluster):
    plots = [["say"], ["ring", "say"], ["ring", "0:flood", "say", "1:sleep=30"]]
    settings = {"WEFT_TIMEOUT": 30, "WEFT_FLOW": "none"}
    # Neither the agents nor rank 1 must give up before rank 0 does.
    hasty = ["sh", "-c", f'[ "$PMI_RANK" = 0 ] && WEFT_TIMEOUT={TIMEOUT}; exec "$@"', "sh"]
    jobs = [
        start(
            *(*cluster, "mpiexec", "-n", 2, "-hosts", "h0,h7", *hasty, talk, *plot, "hang"),
            env={"WEFT_TRANSPORT": transport, **settings},
        )
        for transport in TRANSPORTS
        for plot in plots
    ]
    for job in jobs:
        process_ids(job)
    run(*cluster, "ip", "-n", "leaf1", "route", "add", "blackhole", "10.78.7.2")
    for job in jobs:
        assert "rank 1 on host h7 has not answered within 3 s" in job.stderr.readline()
        assert job.wait(60)


MISLEADING = """
for h in 1 2; do
    for net in docker0=172.17.0.1/16 dead0=10.99.0.$h/24; do
        ip -n h$h link add name ${net%=*} type veth peer name ${net%=*}-end
        ip -n h$h address add ${net#*=} dev ${net%=*}
        ip -n h$h link set dev ${net%=*} up
        ip -n h$h link set dev ${net%=*}-end up
    done
done
ip -n h3 link add name six0 type veth peer name six0 netns h4
for h in 3 4; do
    ip netns exec h$h sysctl -qw net.ipv6.conf.six0.disable_ipv6=0
    ip -n h$h address add fd77::$h/64 dev six0 nodad
    ip -n h$h link set dev six0 up
done
"""


def test_the_working_interface_is_found_or_can_be_named(run, start, talk, cluster):
    run(*cluster, "sh", "-ec", MISLEADING)

    def job(hosts, transport, interface=None):
        settings = {"WEFT_TRANSPORT": transport, "WEFT_INTERFACE": interface, "WEFT_TIMEOUT": 3}
        return start(*cluster, "mpiexec", "-n", 2, "-hosts", hosts, talk, "ring", env=settings)

    complaints = {
        job("h1,h2", "tcp", "dead0"): "tried 10.99.0.",
        job("h1,h2", "tcp", "docker0"): "has no address that can be reached",
        job("h1,h2", "udp", "ib*"): "has no interface or address 'ib*'",
    }
    finish(job("h1,h2", "ofi", "eth0"))
    for transport in SOCKETS:
        finish(job("h1,h2", transport))
        finish(job("h1,h2", transport, "ib0, ETH*"))
        finish(job("h3,h4", transport, "fd77::/64"))
        finish(job("h2,h3", transport, "10.78.0.0/16,six0"))  # only one of them has IPv6
    for failing, complaint in complaints.items():
        assert complaint in failing.communicate()[1]
        assert failing.returncode


def test_more_peers_than_the_soft_limit_on_files(run, talk):
    limited = f"ulimit -Sn $(($(ls /proc/$$/fd | wc -l) + 16)); exec {talk} everyone"
    run("mpiexec", "-n", 20, "sh", "-c", limited, env={"WEFT_TRANSPORT": "tcp"})


def test_a_bad_timeout_is_refused(run, talk):
    settings = {"WEFT_TRANSPORT": "tcp", "WEFT_TIMEOUT": "0.1"}
    result = run("mpiexec", "-n", 2, talk, "ring", env=settings, status=None)
    assert result.returncode
    assert "WEFT_TIMEOUT" in result.stderr


def test_a_reset_that_loses_messages_ends_a_job_without_retransmit(run, build):
    settings = {"WEFT_TRANSPORT": "tcp", "FAULT": "reset"}
    result = run("mpiexec", "-n", 3, build / "tests/mpi_transport", env=settings, status=None)
    assert result.returncode
    assert "WEFT_RELIABILITY=retransmit" in result.stderr


# By rank: its host, Slurm's address for it, and how far it is from rank 0.
PLACES = [
    ("a", "top.leaf0.a", "self"),
    ("a", "top.leaf0.a", "host"),
    ("b", "top.leaf0.b", "switch"),
    ("c", "top.leaf0.c.example.org", "switch"),
    ("d", "top.leaf1.d", "remote"),
    ("e", "top.leaf01.e", "remote"),
    ("f", "top.leaf0.a", "remote"),  # inherited from the shell that started the job
    ("g", "g", "remote"),
    ("h", "", "remote"),
]


def test_slurms_topology_says_who_shares_a_switch(run, program, root, build):
    locality = program("locality", "-fPIC", f"-I{root}/src", f"-L{build}/lib", "-lweft")
    words = []
    for host, address, _ in PLACES:
        pattern = "switch.switch.node" if "." in address else "node"
        words += [":", "env", f"WEFT_HOST={host}", f"SLURM_TOPOLOGY_ADDR={address}"]
        words += [f"SLURM_TOPOLOGY_ADDR_PATTERN={pattern}", locality]
    assert run("mpiexec", *words[1:]).stdout.split() == [place[2] for place in PLACES]


@pytest.mark.parametrize("transport", ["shm", "tcp", "tcp+retransmit", "udp", "ofi"])
def test_every_module_works_over(start, talk, transport):
    transport, _, reliability = transport.partition("+")
    stack = {"WEFT_TRANSPORT": transport, "WEFT_RELIABILITY": reliability}
    jobs = []
    for protocol, flow, filters, match, wait in [
        ("eager", "none", "checksum", "linear", "spin"),
        ("rendezvous", "credit", "compress+checksum", "hash", "sleep"),
        ("single-copy", "none", "none", "hash", "adaptive"),
        ("rdma", "credit", "none", "linear", "adaptive"),
    ]:
        modules = {
            "PROTOCOL": protocol,
            "FLOW": flow,
            "FILTER": filters,
            "MATCH": match,
            "WAIT": wait,
        }
        settings = {f"WEFT_{slot}": module for slot, module in modules.items()}
        jobs.append(start("mpiexec", "-n", 2, talk, "sizes", "window", env=stack | settings))
    for job in jobs:
        finish(job)
