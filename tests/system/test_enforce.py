"""`weft enforce` under a real Slurm, which is set up as docs/slurm.md says.

Jobs run until a test cancels them, so nothing here depends on how long anything takes. The
testbed has h0-h3 under one leaf and h4-h7 under the other.
"""

import json
import random
import re

import pytest
from slurm_shell import start_slurm

SETTINGS = """
JobSubmitPlugins=lua
Licenses=weft:10000000,weft_pin:10000000,weft_sensitive:10000000,solver:1
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval={backfill}
"""
SENSITIVE = "--comment='weft:sensitive run'"


def expand(hostlist):
    ranges = re.findall(r"(\d+)(?:-(\d+))?", hostlist)
    return {host for low, high in ranges for host in range(int(low), int(high or low) + 1)}


def links(hosts):
    """Those of the hosts, and of the leaves if the job is under both."""
    return set(hosts) | ({"trunks"} if {host // 4 for host in hosts} == {0, 1} else set())


class Cluster:
    def __init__(self, shell, eventually):
        self.shell, self.wait, self.process = shell, lambda test: eventually(test, 60), None
        self.settings = shell("grep -v SchedulerParameters $SLURM_CONF")

    def configure(self, backfill):
        text = self.settings + SETTINGS.format(backfill=backfill)
        self.shell(f"cat >/run/new.conf <<END\n{text}\nEND")
        self.shell("mv /run/new.conf $SLURM_CONF && scontrol reconfigure")

    def enforce(self, options=""):
        command = f"weft enforce --policy isolate --interval 50ms {options}"
        self.shell(": >/run/enforce.log")
        self.process = self.shell(f"{command} >/run/enforce.log 2>&1 & echo $!")
        self.wait(lambda: "in force" in self.shell("cat /run/enforce.log"))

    def stop(self, signal):
        self.shell(f"kill -{signal} {self.process}")
        self.wait(lambda: not self.shell(f"readlink /proc/{self.process}/exe", None))
        self.process = None

    def submit(self, options):
        words = "--parsable --output=/dev/null --wrap='exec sleep 300'"
        return self.shell(f"sbatch {words} {options}")

    def running(self):
        rows = self.shell("squeue --noheader --states=RUNNING --format='%i %N'").splitlines()
        return {job: expand(hosts) for job, hosts in map(str.split, rows)}

    def hosts_once_running(self, job):
        return self.wait(lambda: self.running().get(job))

    def field(self, job, letter):
        return self.shell(f"squeue --noheader --jobs={job} --format=%{letter}")

    def wait_for_pin(self, job):
        self.wait(lambda: "weft_pin" in self.field(job, "W"))


@pytest.fixture(scope="module")
def started(testbed, need, start_for_module, eventually, root):
    shell = start_slurm(testbed, need, start_for_module)
    assert "Licenses=weft:" in shell("weft enforce --policy isolate", 2)
    shell(f"cp {root}/packaging/slurm/job_submit.lua /run/slurm/")
    cluster = Cluster(shell, eventually)
    cluster.configure(backfill=1)
    shell("scontrol shutdown slurmctld; while pgrep -x slurmctld; do sleep 0.05; done; slurmctld")
    cluster.wait(lambda: "is UP" in shell("scontrol ping", None))
    return cluster


@pytest.fixture
def cluster(started):
    yield started
    print(
        started.shell("cat /run/enforce.log; squeue -o '%i %T %r %W %N %x'; tail /run/slurm/con*g")
    )
    started.shell("scancel --signal=KILL --user=root")
    if started.process:
        started.stop("TERM")
    started.wait(lambda: not started.shell("squeue --noheader"))


def test_slurm_backfills_and_keeps_its_limits(cluster):
    cluster.enforce()
    cluster.hosts_once_running(cluster.submit("-N4 --exclusive --time=60 --licenses=solver"))
    unlicensed = cluster.submit("-N2 --time=5 --licenses=solver")
    large = cluster.submit(f"-N8 --time=60 {SENSITIVE}")
    cluster.wait_for_pin(large)
    long = cluster.submit("-N2 --exclusive --time=120")
    short = cluster.submit("-N2 --exclusive --time=10")
    cluster.hosts_once_running(short)
    assert f"backfill: _start_job: Started JobId={short}" in cluster.shell("cat /run/slurm/con*g")
    assert not {unlicensed, large, long} & set(cluster.running())


def test_a_full_queue_is_isolated_and_starts_by_priority(cluster):
    cluster.configure(backfill=-1)  # so that no job may pass another
    cluster.enforce()
    first = cluster.submit("-N8 --exclusive")
    cluster.hosts_once_running(first)
    draw = random.Random(1)
    sizes = [(3, True), (3, False), (2, True), (5, True), (3, False), (3, False), (2, False)]
    sizes += [(1, False), (6, True), (1, False), (2, True)]
    queue, sensitive = [], set()
    for size, minds in reversed(sizes):  # so that the order of priority is not that of submission
        nice = 100 * (len(sizes) - len(queue))
        queue.insert(0, cluster.submit(f"-N{size} --exclusive --nice={nice} {SENSITIVE * minds}"))
        sensitive |= {queue[0]} if minds else set()
    cluster.wait_for_pin(queue[0])

    seen, most_at_once = set(), 0

    def check():
        running = cluster.running()
        for job in sensitive & set(running):
            others = [links(hosts) for other, hosts in running.items() if other != job]
            assert not any(links(running[job]) & used for used in others), running
        seen.update(set(running) - {first})
        assert seen == set(queue[: len(seen)])
        return running

    while len(seen) < len(queue):
        running = cluster.wait(check)
        most_at_once = max(most_at_once, len(running))
        ending = draw.choice(sorted(running))  # not the one that Slurm expects
        cluster.shell(f"scancel --signal=KILL {ending}")
        cluster.wait(lambda: ending not in check())  # noqa: B023
    assert most_at_once > 1


def test_slurm_alone_would_share_the_trunks_and_goes_on_when_weft_stops(cluster):
    cluster.enforce()
    assert "another" in cluster.shell("weft enforce --policy isolate", 1)
    isolated = cluster.submit(f"-N2 -w h[3-4] {SENSITIVE}")
    spanning = cluster.submit("-N5 --licenses=solver")
    cluster.hosts_once_running(isolated)
    cluster.wait_for_pin(spanning)
    assert cluster.field(spanning, "x") and list(cluster.running()) == [isolated]
    cluster.stop("TERM")
    assert "trunks" in links(cluster.hosts_once_running(spanning))
    assert cluster.field(spanning, "x") == "" and "solver" in cluster.field(spanning, "W")


def test_slurm_goes_on_when_weft_is_killed(cluster):
    cluster.enforce("--lease 3")
    isolated = cluster.submit(f"-N2 -w h[3-4] {SENSITIVE}")
    pinned = cluster.submit("-N5")
    cluster.hosts_once_running(isolated)
    cluster.wait_for_pin(pinned)
    cluster.stop("KILL")
    gated = cluster.submit("-N1")
    assert len(cluster.hosts_once_running(pinned)) == 5 and cluster.hosts_once_running(gated)
    assert isolated in cluster.running()
    cluster.wait(lambda: not cluster.shell("strigger --get --noheader"))


def test_a_pin_that_slurm_refuses_is_undone(cluster):
    cluster.enforce()
    middle = cluster.submit("--exclusive -w h1")
    for job in middle, cluster.submit("--exclusive -w h[3-7]"):
        cluster.hosts_once_running(job)
    job = cluster.submit("-N2 --contiguous")  # which h0 and h2 are not
    cluster.wait(lambda: cluster.field(job, "W") == "weft_pin:3")
    assert cluster.field(job, "x") == "" and cluster.field(job, "Q") != "0"
    cluster.shell(f"scancel --signal=KILL {middle}")
    assert cluster.hosts_once_running(job) in ({0, 1}, {1, 2})


def test_a_pin_that_slurm_never_uses_is_undone(cluster):
    cluster.enforce("--lease 2")
    cluster.hosts_once_running(cluster.submit("--exclusive -w h[0-2,5-7]"))
    job = cluster.submit("-N2 --switches=1@60")  # and h3 and h4 are under two
    cluster.wait(lambda: cluster.field(job, "W") == "weft_pin:3")
    assert cluster.field(job, "x") == ""


def test_features_and_reservations_decide_among_hosts(cluster):
    for hosts, features in ("h1", "old"), ("h2", "fast"), ("h3", "fast,old"), ("h6", "new,fast"):
        cluster.shell(f"scontrol update NodeName={hosts} AvailableFeatures={features}")
    course = "ReservationName=course Nodes=h[0-1] Users=root StartTime=now Duration=60"
    cluster.shell(f"scontrol create reservation {course}")
    cluster.enforce()
    options = ["-C 'fast&(old|new)'", "", "--reservation=course --time=5"]
    jobs = [cluster.submit(f"-N2 --exclusive {option}") for option in options]
    assert [cluster.hosts_once_running(job) for job in jobs[::2]] == [{3, 6}, {0, 1}]
    assert cluster.hosts_once_running(jobs[1]) < {2, 4, 5, 7}
    assert [cluster.field(job, "W") for job in jobs] == ["weft_pin:1"] * 3
    cluster.shell("scancel --signal=KILL --user=root")
    cluster.wait(lambda: not cluster.shell("scontrol delete ReservationName=course", None))


def test_contention_of_running_jobs(cluster):
    jobs = [cluster.submit(f"--exclusive -w {hosts}") for hosts in ("h[0-1,4-5]", "h[2-3,6-7]")]
    for job in jobs:
        cluster.hosts_once_running(job)
    result = json.loads(cluster.shell("weft contention --trunks 1 --json"))
    assert [[row["job"], *row["slowed_by"]] for row in result["jobs"]] == [jobs, jobs[::-1]]


def test_jobs_of_other_forms_run(cluster):
    cluster.enforce()
    held = cluster.submit("-N2 --hold")
    isolated = cluster.submit(f"-N4 {SENSITIVE}")
    array = cluster.submit("-N2 --array=0-4:4")
    excluding = cluster.submit("-N2 --exclude=h[0-4]")  # these two fit only beside the array
    tasks = cluster.submit("-n6")
    jobs = [isolated, f"{array}_0", f"{array}_4", excluding, tasks]
    own, first, second, third, fourth = map(cluster.hosts_once_running, jobs)
    assert (own, first | second) == ({0, 1, 2, 3}, {4, 5, 6, 7})
    assert third < {5, 6, 7} and len(fourth) == 2
    assert cluster.field(excluding, "x") == "h[0-4]"
    assert cluster.field(held, "r") == "JobHeldUser"

    parts = cluster.submit("-N1 : -N2")  # its hosts cannot be chosen, so it waits until any will do
    later, brief = cluster.submit("-N1"), cluster.submit("-N1 --time=1")
    cluster.wait(lambda: "weft" not in cluster.field(brief, "W"))
    assert [cluster.field(job, "W").split() for job in (parts, later)] == [
        ["weft:2", "weft"],
        ["weft:2"],
    ]
    cluster.shell(f"scancel --signal=KILL {isolated}")
    cluster.wait(lambda: cluster.field(parts, "W").split() == ["weft_pin:3"] * 2)
    cluster.shell(f"scancel {parts}")  # only backfill starts such a job
    assert len(cluster.shell("srun -N2 -n2 --quiet hostname").split()) == 2
