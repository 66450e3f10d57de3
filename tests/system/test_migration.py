"""Ranks are moved between the hosts of a testbed, by the real CRIU, under checked traffic.

WEFT_TEST_MOVES sets the length of the random test; `make moves` runs it with 50.
"""

import json
import os
import random
import re
import shutil
import signal
import struct
from pathlib import Path

import pytest

HOSTS = [f"h{number}" for number in range(4)]

# Stands in for CRIU. A file named after its verb holds what it does instead, or beforehand.
FAULTY_CRIU = """#!/bin/sh
[ ! -f "{folder}/$1" ] || . "{folder}/$1"
exec "{criu}" "$@"
"""


@pytest.fixture(scope="module")
def criu(build, cluster, need, unsanitized):
    path = build / "libexec/weft/criu"
    need(path)
    return path


def terminate(run, process):
    """Signals the launcher, which is the child of the process that entered the testbed."""
    run("kill", "-TERM", run("pgrep", "--parent", process.pid).stdout.split()[0])
    return process.wait(20)


class Job:
    def __init__(self, process, folder, weft):
        self.process, self.folder, self.weft = process, folder, weft
        assert process.stdout.readline() == "running\n", process.stderr.read()

    def move(self, ranks, host, *words, **options):
        return self.weft("migrate", "wander", "--rank", ranks, "--to", host, *words, **options)

    def status(self):
        return json.loads(self.weft("status", "wander", "--json").stdout)

    def hosts(self):
        return [rank["host"] for rank in self.status()["ranks"]]

    def stop(self):
        (self.folder / "stop").touch()
        errors = self.process.communicate()[1]
        assert (self.process.returncode, errors) == (0, "")

    def finish(self, hosts, moves, text="", network="tcp"):
        """Checks the program's own view of where it has come to be."""
        (self.folder / "stop").touch()
        output, errors = self.process.communicate(text)
        assert self.process.returncode == 0, errors
        reports = sorted(map(json.loads, output.splitlines()), key=lambda report: report["rank"])
        assert [report["host"] for report in reports] == hosts
        for report, following in zip(reports, [*hosts[1:], hosts[0]], strict=True):
            assert report["epoch"] == moves
            assert report["neighbours"] == hosts.count(report["host"])
            if network:
                assert report["next"] == ("shm" if following == report["host"] else network)
                assert (report["allreduce"] == "direct") == (len(set(hosts)) == 1)
        return errors


@pytest.fixture
def launch(start, run, cluster, program, criu, tmp_path):
    started = []

    def launch_job(hosts, *mode, settings=(), within=(), timeout=120, name="wander", rules=""):
        wrapper = tmp_path / "criu"
        wrapper.write_text(FAULTY_CRIU.format(folder=tmp_path, criu=criu))
        wrapper.chmod(0o755)
        words = ["env", "WEFT_MIGRATE=1", "WEFT_JOB=wander", f"WEFT_CRIU={wrapper}", *settings]
        if rules:
            (tmp_path / "policy").write_text(rules + "\n")
            words.append(f"WEFT_POLICY={tmp_path}/policy")
        words += ["mpiexec", "-n", len(hosts), "-hosts", ",".join(hosts), *within]
        process = start(*cluster, *words, program(name), tmp_path, *mode, timeout=timeout)
        started.append(process)
        return Job(process, tmp_path, lambda *w, **o: run(*cluster, "weft", *w, **o))

    yield launch_job
    for name in ("pause", "linger"):
        (tmp_path / name).unlink(missing_ok=True)
    (tmp_path / "stop").touch()
    for process in started:
        if process.poll() is None:
            print(process.communicate(timeout=20))


def test_random_moves(launch):
    moves = int(os.environ.get("WEFT_TEST_MOVES", "6"))
    hosts, chance = ["h0", "h0", "h1", "h2"], random.Random(7)
    job = launch(hosts, "threads,across,file", timeout=60 + 5 * moves)
    typed = ""
    for number in range(moves):
        typed += f"line {number}\n"
        job.process.stdin.write(f"line {number}\n")
        job.process.stdin.flush()
        ranks = chance.sample(range(4), chance.choice([1, 1, 2]))
        host = chance.choice([name for name in HOSTS if name != hosts[ranks[0]]])
        result = json.loads(job.move(",".join(map(str, ranks)), host, "--json").stdout)
        assert result["pause_seconds"] > result["moves"][0]["dump_seconds"] > 0
        for rank in ranks:
            hosts[rank] = host
    assert job.hosts() == hosts
    assert job.finish(hosts, moves) == typed


def test_a_trial_may_end_while_a_peer_is_parked(launch):
    job = launch(["h0", "h1", "h2"], name="trial_in_move", rules="protocol = auto")
    stall = f'until [ -f "{job.folder}/sent" ] || [ -f "{job.folder}/stop" ]; do sleep 0.01; done'
    (job.folder / "dump").write_text(f'touch "{job.folder}/parked"; {stall}')
    job.move(2, "h3")
    job.stop()


@pytest.mark.parametrize(
    ("transport", "fails"), [("tcp", False), ("tcp", True), ("udp", False), ("ofi", False)]
)
def test_ranks_that_do_not_talk_to_a_mover_run_on(
    launch, start, cluster, eventually, transport, fails
):
    """One pair is on the mover's old host, and the other has a rank on its new one."""
    policy = f"transport = {transport} when locality > host"
    hosts = ["h0", "h0", "h0", "h1", "h0", "h2", "h1", "h0"]
    job = launch(hosts, name="onlookers", rules=policy, settings=["FI_PROVIDER=tcp;ofi_rxm"])
    folder = job.folder

    def rounds(rank):
        path = folder / f"rounds-{rank}"
        return path.stat().st_size if path.exists() else 0

    def see_running(*ranks):
        goals = {rank: rounds(rank) + 20 for rank in ranks}
        eventually(lambda: all(rounds(rank) >= goal for rank, goal in goals.items()), 30)

    def appears(name):
        eventually((folder / name).exists, 30)

    for verb in ("dump", "restore"):
        stall = f'while [ -f "{folder}/in-{verb}" ]; do sleep 0.01; done'
        end = "exit 1" if fails and verb == "restore" else ""
        (folder / verb).write_text(f'touch "{folder}/in-{verb}"; {stall}; {end}')
    see_running(0, 2, 7)
    command = start(*cluster, "weft", "migrate", "wander", "--rank", 7, "--to", "h1", timeout=120)
    appears("in-dump")
    held = rounds(7)
    see_running(0, 2)
    (folder / "introduce").touch()
    appears("introduced")
    (folder / "compute").touch()  # nor does a rank that computes keep the mover waiting
    appears("computing")
    (folder / "in-dump").unlink()
    appears("in-restore")
    see_running(0, 2)
    assert rounds(7) == held and not (folder / "answered").exists()
    (folder / "in-restore").unlink()
    assert command.wait(60) == int(fails), command.stderr.read()
    see_running(0, 2, 4, 7)
    appears("answered")
    (folder / "compute").unlink()
    assert job.hosts()[7] == ("h0" if fails else "h1")
    job.stop()


def test_channels_switch_while_ranks_move(launch):
    """Its host has so many ranks that they begin without rings, and some moves fail."""
    hosts, chance = ["h0"] * 17 + ["h1"], random.Random(5)
    job = launch(hosts, name="switcher", settings=["WEFT_WAIT=sleep"])
    for number in range(int(os.environ.get("WEFT_TEST_MOVES", "3"))):
        rank = chance.randrange(4)
        host = "h1" if hosts[rank] == "h0" else "h0"
        if number % 3 == 2:
            (job.folder / "dump").write_text("exit 1")
            job.move(rank, host, status=1)
            (job.folder / "dump").unlink()
        else:
            job.move(rank, host)
            hosts[rank] = host
    job.stop()


def test_a_job_moves_once_it_has_parted_from_another(launch, eventually):
    job = launch(["h0", "h0"], name="reunion")
    assert "processes of another job" in job.move(1, "h1", status=1).stderr
    (job.folder / "part").touch()
    eventually((job.folder / "parted").exists)
    job.move(1, "h1")
    # The rank that spawned has a socket to its child's launcher for as long as that runs.
    eventually(lambda: not job.move(0, "h2", status=None).returncode, 30)
    assert job.hosts() == ["h2", "h1"]
    job.stop()


def test_collectives_follow_the_ranks(launch, eventually):
    job = launch(["h0", "h0", "h0"])

    def allreduce():
        comms = job.status()["communicators"]
        return next(comm["allreduce"] for comm in comms if comm["name"] == "MPI_COMM_WORLD")

    together = allreduce()
    job.move(1, "h1")
    eventually(lambda: allreduce() != together)
    job.weft("drain", "wander", "h0")
    eventually(lambda: allreduce() == together)
    job.finish(["h1"] * 3, 2)


def test_rebalance_joins_neighbours_in_the_ring(launch, eventually):
    job = launch(["h0", "h1", "h0", "h1"])

    def rebalance(*words):
        return json.loads(job.weft("rebalance", "wander", "--json", *words).stdout)

    # The messages have random sizes, so at first the ring's links have carried unequal amounts.
    fabric = ("--fabric", "fat-tree:leaves=2,hosts=4,spines=2")
    eventually(lambda: rebalance(*fabric)["predicted_seconds"] > 0.001, 60)
    proposed = rebalance(*fabric)
    assert len(proposed["proposals"]) == 2
    assert 0.3 < proposed["gain"] < 0.6  # two of the ring's four links leave the network
    assert job.hosts() == ["h0", "h1", "h0", "h1"]
    assert rebalance("--ranks-per-host", 4)["predicted_seconds"] == 0
    assert len(rebalance("--apply")["moves"]) == 2
    hosts = job.hosts()
    assert sum(hosts[rank] == hosts[rank - 1] for rank in range(4)) == 2
    assert not rebalance()["proposals"]
    job.finish(hosts, 2)


@pytest.mark.parametrize("transport", ["udp", "ofi"])
def test_other_transports(launch, transport):
    job = launch(["h0", "h1"], settings=[f"WEFT_TRANSPORT={transport}", "FI_PROVIDER=tcp;ofi_rxm"])
    job.move(1, "h2")
    job.finish(["h0", "h2"], 1, network=None)


def test_a_transport_that_cannot_close_one_peer(launch, program):
    plugin = program("older_transport", "-shared", "-fPIC")
    rules = "transport = older when locality > host"
    job = launch(["h0", "h0", "h1"], settings=[f"WEFT_PLUGINS={plugin}"], rules=rules)
    job.move(1, "h1")
    job.move(0, "h2")
    job.finish(["h2", "h1", "h1"], 2, network="older")


def test_batches_that_are_being_paced(launch):
    """At this rate a batch takes over 100 s, unless its ranks come to share a host."""
    fabric = ["WEFT_FABRIC=fat-tree:leaves=2,hosts=4,spines=2", "WEFT_BANDWIDTH=10kbit"]
    job = launch(["h0", "h1", "h4"], "batch", settings=fabric, timeout=30)
    job.move(0, "h5")
    job.move("0-2", "h2")
    job.finish(["h2"] * 3, 2)


def test_what_was_set_outlasts_a_move(launch):
    job = launch(["h0", "h0", "h1"], "across")
    rules = ["transport=udp when locality > host", "filter=checksum", "bcast=binomial"]
    job.weft("set", "wander", *rules)
    job.move(1, "h2", "--host", "h1")  # where the job is found through another rank than 0
    job.move(2, "h2")
    job.weft("set", "wander", "allreduce=ring when bytes > 1K")
    comms = job.status()["communicators"]
    assert {c["bcast"] for c in comms if c["name"] == "MPI_COMM_WORLD"} == {"binomial"}
    job.finish(["h0", "h2", "h2"], 2, network="udp")


def test_a_prebuilt_program(start, run, cluster, need, eventually, criu, tmp_path):
    """ScaLAPACK's tester prints the residual of each solution, given a low enough threshold. It has
    more problems than it needs here, and is ended once it has solved some in each layout."""
    tester = next(Path("/usr/lib").glob("*/scalapack/mpich-tests/xdlu"), "xdlu")
    need(tester)
    sizes, blocks = (" ".join(map(str, range(least, least + 20))) for least in (300, 32))
    lines = ["''", "''", "'unused'", 6, 20, sizes, sizes, 20, blocks]
    lines += [1, 3, 1, 3, 1, 1, 2, 1e-9, "F"]  # three right-hand sides, on a grid of 1 x 2
    (tmp_path / "LU.dat").write_text("".join(f"{line}\n" for line in lines))
    output = tmp_path / "output"

    def residuals():
        return re.findall(r"\|\|.*= +(\S+)\n", output.read_text())

    def solve(count, moves, *settings):
        words = ["env", "-C", tmp_path, "GFORTRAN_UNBUFFERED_ALL=1", *settings]
        with output.open("w") as file:
            process = start(*cluster, *words, "mpiexec", "-n", 2, tester, stdout=file)
        eventually(residuals, 30)
        for rank, host in moves:
            run(*cluster, "weft", "migrate", "xdlu", "--rank", rank, "--to", host)
            count = len(residuals()) + 3
            eventually(lambda count=count: len(residuals()) >= count, 30)
        eventually(lambda: len(residuals()) >= count, 30)
        terminate(run, process)
        return residuals()[:count]

    moved = solve(0, [(1, "h1"), (0, "h1")], "WEFT_MIGRATE=1")
    assert len(set(moved)) > 1 and max(map(float, moved)) < 1
    assert moved == solve(len(moved), [])


def test_a_rank_whose_processes_form_several_groups(launch, run, cluster, eventually):
    """`timeout` makes a group of its own. Under nohup, a copy that was left would stay."""
    job = launch(["h0", "h0"], within=["sh", "-c", 'timeout 100 nohup "$@"; exit', "sh"])
    job.move(1, "h1", timeout=20)
    eventually(lambda: run(*cluster, "pgrep", "--count", "--exact", "wander").stdout == "2\n")
    job.finish(["h0", "h1"], 1)


def test_a_job_that_comes_to_its_end_during_a_move(launch):
    job = launch(["h0", "h0", "h1"])
    for name in ("linger", "stop"):
        (job.folder / name).touch()
    job.process.stdin.close()
    assert all(job.process.stdout.readline() for _ in range(3))
    (job.folder / "--version").write_text(f'(sleep 0.2; rm "{job.folder}/linger") &')
    (job.folder / "restore").write_text(f'touch "{job.folder}/restored"')
    job.move(1, "h2", status=None)
    assert (job.process.wait(20), job.process.stderr.read()) == (0, "")
    assert (job.folder / "restored").exists()


def test_rebalance_says_when_it_has_got_half_way(launch):
    job = launch(["h0", "h1", "h0", "h1"])
    (job.folder / "restore").write_text(f'mkdir "{job.folder}/once" || exit 1')
    assert "after the earlier moves" in job.weft("rebalance", "wander", "--apply", status=1).stderr
    job.finish(job.hosts(), 1)


def test_a_program_moves_itself(launch):
    launch(["h0"] * 3, "call").finish(["h5", "h0", "h5"], 2)


def test_a_shared_window_moves_whole_or_not_at_all(launch):
    job = launch(["h0", "h0", "h1"], "shared")
    assert "MPI_Win_allocate_shared" in job.move(1, "h2", "--force", status=1).stderr
    job.move("0-1", "h1")
    job.finish(["h1"] * 3, 1)


def test_parting_a_hosts_communicator_needs_force(launch):
    job = launch(["h0", "h0"], "split")
    assert "--force" in job.move(1, "h2", status=1).stderr
    job.move(1, "h2", "--force")
    job.finish(["h0", "h2"], 1)


def test_a_failure_at_any_step_leaves_the_job_where_it_was(launch, run, cluster, criu):
    hosts = ["h0", "h0", "h1"]
    job = launch(hosts)

    def refused(ranks, host, reason, *words):
        errors = job.move(ranks, host, *words, status=1).stderr
        assert reason in errors
        assert "The job goes on where it was" in errors

    refused(1, "nowhere", "cannot reach it by WEFT_RSH")
    run(*cluster, "ip", "-n", "h7", "link", "set", "eth0", "down")
    refused(1, "h7", "h7", "--timeout", 2)
    (job.folder / "pause").touch()
    refused(1, "h2", "rank 0", "--timeout", 1)
    (job.folder / "pause").unlink()
    faults = [
        ("--version", "exit 127", "--version` failed"),
        ("dump", "echo Error: no room; exit 1", "dump` failed: Error: no room"),
        ("dump", f'"{criu}" "$@"; exit 1', "dump` failed"),  # which leaves the rank stopped
        ("restore", "echo Error: no room; exit 1", "restore` failed: Error: no room"),
        ("restore", f'"{criu}" "$@"; exit 1', "restore` failed"),  # with a second copy made
        ("restore", f'mkdir "{job.folder}/once" && exit 1', "restore` failed"),  # one of the two
    ]
    for verb, fault, reason in faults:
        (job.folder / verb).write_text(fault)
        refused("1,2", "h2", reason)
        (job.folder / verb).unlink()
    (job.folder / "dump").write_text("ip -n leaf1 link set to-h6 down")
    refused(1, "h6", "host h6", "--timeout", 2)
    (job.folder / "dump").unlink()
    assert job.hosts() == hosts
    job.move(1, "h1")
    job.finish(["h0", "h1", "h1"], 1)
    assert not run(*cluster, "sh", "-c", "ls /run/disk/*/run | grep weft-image", status=1).stdout


def test_wrong_requests(launch):
    job = launch(["h0", "h0"])
    for ranks, host, reason in [
        (2, "h1", "no rank 2"),
        ("1-", "h1", "--rank"),
        (1, "a;b", "host name"),
    ]:
        assert reason in job.move(ranks, host, status=2).stderr
    assert "--to" in job.weft("drain", "wander", "h0", status=2).stderr
    assert "no rank on 'h3'" in job.weft("drain", "wander", "h3", status=2).stderr
    assert json.loads(job.move(1, "h0", "--json").stdout)["pause_seconds"] == 0
    job.finish(["h0", "h0"], 0)


def test_a_job_must_opt_in(launch, run, program):
    job = launch(["h0", "h0"], settings=["WEFT_MIGRATE=0"])
    assert "WEFT_MIGRATE=1" in job.move(1, "h1", status=1).stderr
    job.finish(["h0", "h0"], 0)
    alone = run(program("wander"), job.folder, env={"WEFT_MIGRATE": 1}, status=None)
    assert alone.returncode and "weft exec" in alone.stderr


def test_a_job_goes_on_without_criu(start, run, cluster, program, tmp_path):
    """This runs under the sanitizers too. Its second move fails after the links have closed."""
    criu = tmp_path / "criu"
    words = ["env", "WEFT_MIGRATE=1", f"WEFT_CRIU={criu}", "mpiexec", "-n", 3, "-hosts", "h0:2,h1"]
    process = start(*cluster, *words, program("wander"), tmp_path, "across,file")
    job = Job(process, tmp_path, lambda *words, **options: run(*cluster, "weft", *words, **options))
    assert "install CRIU" in job.move(1, "h2", status=1).stderr
    criu.write_text('#!/bin/sh\n[ "$1" = --version ]\n')
    criu.chmod(0o755)
    assert "dump` failed" in job.move(1, "h2", status=1).stderr
    job.finish(["h0", "h0", "h1"], 0)


def test_status_and_signals_reach_a_moved_rank(start, run, cluster, program, criu, tmp_path):
    script = f"trap 'exit 42' TERM; {program('wander')} {tmp_path} & wait"
    process = start(*cluster, "env", "WEFT_MIGRATE=1", "mpiexec", "-n", 1, "sh", "-c", script)
    job = Job(process, tmp_path, lambda *words, **options: run(*cluster, "weft", *words, **options))
    job.move(0, "h3")
    assert job.hosts() == ["h3"]
    assert terminate(run, process) in (42, 143)
    assert "wander" not in run(*cluster, "weft", "ps", "--host", "h3").stdout


def test_under_slurm(run, testbed, need, program, criu, tmp_path, system_libraries):
    need("slurmctld", "munged")
    moved = shutil.copy(program("wander"), tmp_path)
    script = f"""for kind in pmix pmi2; do
        WEFT_MIGRATE=1 srun --mpi=$kind -N2 -n2 weft exec {moved} {tmp_path} </dev/null | {{
            read -r _; weft migrate wander --rank 1 --to h2 >&2; touch {tmp_path}/stop; cat; }}
        rm {tmp_path}/stop
    done"""
    words = ["env", "-u", "WEFT_RSH", "salloc", "-Q", "-w", "h[0-2]", "sh", "-c", script]
    result = run(testbed, "--slurm", "--", *words, timeout=120)
    hosts = sorted(json.loads(line)["host"] for line in result.stdout.splitlines())
    assert hosts == ["h0", "h0", "h2", "h2"], result.stderr


@pytest.mark.parametrize("to", ["h0", "h2"])
def test_a_rank_moves_during_a_paced_batch(run, cluster, program, criu, to):
    settings = ["WEFT_MIGRATE=1", "WEFT_BATCH=local", "WEFT_BANDWIDTH=2Mbit", "WEFT_PROTOCOL=eager"]
    job = ["mpiexec", "-n", 2, "-hosts", "h0,h1", program("move_in_batch"), to]
    run(*cluster, "env", *settings, "timeout", 50, *job)


def processes(run, cluster, *pattern):
    """Those of the testbed that pgrep finds, by their ids there."""
    return [int(word) for word in run(*cluster, "pgrep", *pattern, status=None).stdout.split()]


def on_host(run, cluster, host):
    return run(*cluster, "ip", "netns", "pids", host).stdout.split()


def process_of(run, cluster, rank, *pattern):
    def variables(process):
        return run(*cluster, "cat", f"/proc/{process}/environ").stdout.split("\0")

    return next(p for p in processes(run, cluster, *pattern) if f"PMI_RANK={rank}" in variables(p))


def test_output_and_status_go_by_the_new_host(launch, run, cluster, tmp_path):
    """One login serves both movers, and nothing on their old host runs afterwards."""
    rsh = tmp_path / "rsh"
    rsh.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/logins; exec /run/rsh "$@"\n')
    rsh.chmod(0o755)
    job = launch(["h0", "h1", "h1"], settings=[f"WEFT_RSH={rsh}"])
    job.move("1-2", "h2")
    assert [line.split()[0] for line in (tmp_path / "logins").read_text().splitlines()] == [
        "h1",
        "h2",
    ]
    mover = process_of(run, cluster, 2, "--exact", "wander")
    run(*cluster, "kill", "-STOP", *on_host(run, cluster, "h1"), status=None)
    run(*cluster, "sh", "-c", f"echo last words >/proc/{mover}/fd/1")
    assert job.process.stdout.readline() == "last words\n"
    run(*cluster, "kill", "-KILL", mover)
    errors = job.process.communicate(timeout=60)[1]
    assert "rank 2 was killed by signal 9 (Killed), on host h2" in errors
    assert job.process.returncode == 137


@pytest.mark.parametrize("verb", ["dump", "restore"])
def test_a_shim_that_is_killed_in_a_move_leaves_nothing(
    launch, start, run, cluster, criu, eventually, verb
):
    """The job ends with the old copy, and goes on without the new."""
    job = launch(["h0", "h1"])
    if verb == "dump":
        (job.folder / verb).write_text(f'"{criu}" "$@"; kill -KILL $PPID; sleep 777')
    else:
        (job.folder / verb).write_text(f'"{criu}" "$@"; touch {job.folder}/restored; sleep 777')
    command = start(*cluster, "weft", "migrate", "wander", "--rank", 1, "--to", "h2")
    if verb == "restore":
        eventually((job.folder / "restored").exists, 30)
        run(*cluster, "kill", "-KILL", *processes(run, cluster, "--oldest", "--full", "weft ward"))
    assert command.wait(60) == 1
    if verb == "dump":
        assert "rank 1" in job.process.communicate(timeout=60)[1] and job.process.returncode
    else:
        eventually(lambda: not on_host(run, cluster, "h2"), 30)
        job.finish(["h0", "h1"], 0)
    eventually(lambda: not processes(run, cluster, "--exact", "wander|sleep"), 30)
    eventually(lambda: not run(*cluster, "find", "/run/disk", "-name", "weft-image*").stdout, 30)


def test_no_thread_handler_or_system_call_notices(launch, criu, tmp_path):
    """The other hosts have been up for a day longer, which is past every thread's deadline."""
    rsh = tmp_path / "rsh"
    rsh.write_text('#!/bin/sh\nexec unshare --time --monotonic=86400 --fork /run/rsh "$@"\n')
    rsh.chmod(0o755)
    job = launch(["h0", "h0", "h0"], name="bystander", settings=[f"WEFT_RSH={rsh}"])
    job.move(2, "h1", timeout=30)
    job.move("0-1", "h1", timeout=30)
    for verb in ("dump", "restore"):
        (job.folder / verb).write_text(f'"{criu}" "$@"; exit 1')
        job.move("0-2", "h2", status=1, timeout=30)
        (job.folder / verb).unlink()
    job.move("0-2", "h2", timeout=30)
    job.stop()


def test_a_rank_is_not_parted_from_what_it_shares(launch, run, cluster):
    job = launch(["h0", "h0"], name="sharer")

    def take_up(line):
        job.process.stdin.write(line + "\n")
        job.process.stdin.flush()
        assert job.process.stdout.readline() == "done\n"

    def refused(line, reason, ranks=1):
        take_up(line)
        assert reason in job.move(ranks, "h1", status=1).stderr

    scratch = job.folder / "scratch"
    refused("scratch shared unlinked", f"shares {scratch} (deleted)")
    refused("scratch shared unlinked", f"shares {scratch} (deleted)", "0-1")
    refused("scratch shared unlinked mapped", f"shares {scratch} (deleted)")
    refused("/dev/shm/posix shared unlinked mapped", "shares /dev/shm/posix (deleted)")
    refused("memfd shared", "shares /memfd:data")
    refused("pipe shared", "shares pipe:")
    refused("fifo shared", f"shares {job.folder}/fifo")
    refused("forked", "was forked after MPI_Init")
    refused("traced", "is a debugger attached?")
    refused("sysv", "System V shared memory")
    refused("scratch locked", f"lock on {scratch}")
    refused("/dev/shm/local shared mapped", "/dev/shm/local open, which that host cannot find")
    run(*cluster, "/run/rsh", "h1", "umask 77; truncate --size=4096 /dev/shm/local")
    refused("/dev/shm/local", "/dev/shm/local open, which is another file")
    refused("/dev/shm/local read-only", "/dev/shm/local open, which is another file")
    run(*cluster, "/run/rsh", "h1", "printf mark 1<>/dev/shm/local")
    job.move(1, "h1")

    # These are the rank's alone, or have a name that leads to them on every host.
    lines = ["scratch shared", "scratch unlinked locked", "/dev/shm/own unlinked", "memfd", "pipe"]
    for number, line in enumerate(lines):
        take_up(line)
        job.move(1, f"h{2 - number % 2}")

    # A rank that has moved still sees the processes outside its namespace.
    take_up("/dev/shm/late")
    holder = "exec 3<>/dev/shm/late; rm /dev/shm/late; weft migrate wander --rank 1 --to h3"
    errors = run(*cluster, "/run/rsh", "h2", holder, status=1).stderr
    assert "shares /dev/shm/late (deleted)" in errors
    job.stop()


def test_the_time_out_bounds_a_step_that_stalls(launch, run, cluster, eventually):
    job = launch(["h0", "h0"])
    for verb, reason in [
        ("--version", "did not answer in time"),
        ("dump", "did not finish in time"),
        ("restore", "not restored in time"),
    ]:
        (job.folder / verb).write_text(f'touch "{job.folder}/stalled"; sleep 777')
        timeout = 1
        while not (job.folder / "stalled").exists():  # a loaded machine may not get that far
            errors = job.move(1, "h1", "--timeout", timeout, status=1, timeout=30).stderr
            timeout *= 2
        assert reason in errors and "The job goes on where it was" in errors
        eventually(lambda: not on_host(run, cluster, "h1"))
        eventually(lambda: not processes(run, cluster, "--full", "^sleep 777"))
        for name in (verb, "stalled"):
            (job.folder / name).unlink()
    assert not run(*cluster, "sh", "-c", "ls /run/disk/*/run | grep weft-image", status=1).stdout
    job.move(1, "h1")
    job.finish(["h0", "h1"], 1)


def test_an_interrupted_command_says_what_happened(launch, start, run, cluster, eventually):
    job = launch(["h0", "h0", "h1"])
    reached, release = job.folder / "reached", job.folder / "release"
    command = ["weft", "migrate", "wander", "--rank", 2, "--to", "h2"]

    def interrupt(number, victim="^weft migrate"):
        (process,) = processes(run, cluster, "--full", victim)
        run(*cluster, "kill", f"-{int(number)}", process)

    def has_asked():
        return on_host(run, cluster, "h2")

    for verb, number, victim in [
        ("--version", signal.SIGINT, "^weft migrate"),
        ("dump", signal.SIGTERM, "^weft migrate"),
        ("restore", signal.SIGHUP, "^weft migrate"),
        ("restore", signal.SIGKILL, "weft relay proxy"),
        ("restore", signal.SIGKILL, "^weft migrate"),
    ]:
        stall = f'touch "{reached}"; until [ -e "{release}" ]; do sleep 0.01; done'
        (job.folder / verb).write_text(stall)
        process = start(*cluster, "env", "--default-signal", *command)
        eventually(reached.exists, 30)
        interrupt(number, victim)
        if verb == "dump":  # which is left to finish; the restore must not win the race
            (job.folder / "restore").write_text("sleep 777")
            release.touch()
        errors = process.communicate(timeout=30)[1]
        if (number, victim) != (signal.SIGKILL, "^weft migrate"):
            assert process.returncode == 1
            assert "interrupted or cut off. The job goes on where it was" in errors
        eventually(lambda: not has_asked())
        for path in (job.folder / verb, job.folder / "restore", reached, release):
            path.unlink(missing_ok=True)

    # While a rank makes no MPI call.
    (job.folder / "pause").touch()
    process = start(*cluster, *command)
    eventually(has_asked, 30)
    interrupt(signal.SIGTERM)
    assert "The job goes on where it was" in process.communicate(timeout=30)[1]
    (job.folder / "pause").unlink()
    assert job.hosts() == ["h0", "h0", "h1"]

    # Too late: a stopped rank holds the move up after its commit, which ends the old copy.
    stayer, old = (process_of(run, cluster, rank, "--exact", "wander") for rank in (1, 2))
    (job.folder / "restore").write_text(f'touch "{reached}"; until [ -e "{release}" ]; do :; done')
    process = start(*cluster, *command)
    eventually(reached.exists, 30)
    run(*cluster, "kill", "-STOP", stayer)
    release.touch()
    eventually(lambda: old not in processes(run, cluster, "--exact", "wander"), 30)
    interrupt(signal.SIGTERM)
    run(*cluster, "kill", "-CONT", stayer)
    assert "pause" in process.communicate(timeout=30)[0] and process.returncode == 0
    job.finish(["h0", "h0", "h2"], 1)


def test_a_command_that_is_interrupted_at_any_moment(launch, run, cluster):
    hosts, chance, moves = ["h0", "h0", "h1"], random.Random(5), 0
    job = launch(hosts)
    for _ in range(int(os.environ.get("WEFT_TEST_MOVES", "6"))):
        host = "h2" if hosts[1] == "h0" else "h0"
        limit = ["timeout", "--preserve-status", f"{chance.uniform(0.01, 0.5):.3f}"]
        command = ["weft", "migrate", "wander", "--rank", 1, "--to", host]
        result = run(*cluster, *limit, *command, status=None)
        assert result.returncode in (0, 1, 128 + signal.SIGTERM)
        assert (result.returncode == 1) == ("The job goes on where it was" in result.stderr)
        if result.returncode == 0:
            hosts[1] = host
            moves += 1
        assert job.hosts() == hosts
    job.finish(hosts, moves)


def test_a_command_does_not_wait_for_a_stopped_proxy(launch, run, cluster):
    job = launch(["h0", "h0"])
    proxy = process_of(run, cluster, 1, "--full", "weft keep")
    run(*cluster, "kill", "-STOP", proxy)
    errors = job.move(0, "h1", "--timeout", 2, status=1, timeout=30).stderr
    run(*cluster, "kill", "-CONT", proxy)
    assert "the job goes on where it was" in errors.lower()
    job.move(1, "h2")
    job.finish(["h0", "h2"], 1)


def encodings(secret):
    """Its 8-byte words as memory holds them, and as CRIU writes registers of 64 and 32 bits."""

    def varint(number):
        return (
            bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)
        )

    for (word,) in struct.iter_unpack("<Q", secret):
        yield re.escape(struct.pack("<Q", word))
        yield re.escape(varint(word))
        yield re.escape(varint(word % 2**32)) + b".{0,2}" + re.escape(varint(word >> 32))


# Prints the start of weft_self in the processes that match $2, given its place in libweft in $1.
READ_IDENTITIES = """for p in $(pgrep --full "$2"); do
    base=$(grep -m1 '/libweft[.]' /proc/$p/maps | cut -d- -f1)
    dd if=/proc/$p/mem bs=128 count=1 iflag=skip_bytes skip=$((0x$base + 0x$1)) | od -An -vtx1
done"""


@pytest.mark.parametrize("transport", ["tcp", "udp"])
def test_an_image_holds_no_secret(launch, run, cluster, build, criu, transport):
    job = launch(["h0", "h1"], name="sharer", settings=[f"WEFT_TRANSPORT={transport}"])
    symbols = run("nm", next((build / "lib").rglob("libweft.so*"))).stdout
    place = re.search(r"(\w+) \w weft_self\n", symbols)[1]
    name = struct.pack("<Q", int(job.status()["id"], 16))

    def secrets(pattern):
        """Two places for secrets come just before the job's id."""
        text = run(*cluster, "sh", "-c", READ_IDENTITIES, "sh", place, pattern).stdout
        places = [before[-64:] for before in bytes.fromhex(text).split(name)[:-1]]
        return {key for both in places for key in (both[:32], both[32:]) if any(key)}

    (secret,) = secrets("^[^ ]*/weft keep")
    keys = secrets("^[^ ]*/sharer ")
    copy = f'cat "${{2#*=}}"/* >>"{job.folder}/images"'
    (job.folder / "dump").write_text(f'"{criu}" "$@" && {copy}; exit')
    for ranks, host in [("0-1", "h2"), ("0", "h3")]:
        job.move(ranks, host)
        keys |= secrets("^[^ ]*/sharer ")
    assert len(keys | {secret}) == 4  # the ranks get another key at each move
    images = (job.folder / "images").read_bytes()
    assert name in images
    for pattern in encodings(secret + b"".join(keys)):
        assert not re.search(pattern, images, re.DOTALL)
    job.stop()


def test_moves_leak_nothing(launch, run, cluster, eventually):
    job = launch(["h0", "h0", "h0"], name="bystander")
    stayer = process_of(run, cluster, 0, "--exact", "bystander")
    each = "for p in $(pgrep --exact 'bystander|weft'); do {}; done"

    def numbers(script, base=10):
        words = run(*cluster, "sh", "-c", script, status=None).stdout.split()
        return [int(word, base) for word in words]

    def usage():
        offsets = numbers(f"awk '/memfd:weft/ {{print $3}}' /proc/{stayer}/maps", 16)
        host_file = f"$(find /proc/{stayer}/fd -lname '/memfd:weft *')"
        resident = numbers(each.format("awk '/^RssAnon/ {print $2}' /proc/$p/status"))
        return {
            "threads": len(numbers(each.format("ls /proc/$p/task"))),
            "descriptors": len(numbers(each.format("ls /proc/$p/fd"))),
            "mappings": len(offsets),
            "private KiB": sum(resident),
            "file KiB": numbers(f"stat -Lc %b {host_file}")[0] // 2,
            "furthest MiB": max(offsets) >> 20,
        }

    def there_and_back(rounds):
        for host in ["h1", "h0"] * rounds:
            job.move(2, host)

    there_and_back(2)
    before = usage()
    there_and_back(7)
    # Rings and blocks are mapped on first use, so their number varies from one look to the next.
    slack = {"mappings": 5, "private KiB": 1024, "file KiB": 512, "furthest MiB": 12}

    def is_flat():
        now = usage()
        print(before, now)
        return all(now[kind] <= before[kind] + slack.get(kind, 0) for kind in now)

    eventually(is_flat)
    job.stop()
