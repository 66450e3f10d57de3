"""`weft replay`, and the pages that --html writes."""

import csv
import gzip
import os
import random
import statistics
from datetime import UTC, datetime, timedelta

import pytest
from pytest import approx

TREE = "fat-tree:leaves=4,hosts=8,spines=2"
QUIET = ("--share", 0, "--policy", "first-fit")
SITE_COLUMNS = (
    "JobID,JobName,User,Partition,NodeList,NNodes,NCPUs,NTasks,State,Submit,Start,End,"
    "Timelimit,Elapsed"
)


def swf_line(number, submit, run, hosts, estimate=-1, status=1):
    return f"{number} {submit} -1 {run} {hosts} -1 -1 -1 {estimate} -1 {status}" + " -1" * 7 + "\n"


def swf(jobs):
    return "".join(swf_line(number, *job) for number, job in enumerate(jobs, 1))


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "log").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "log"

    return save


@pytest.fixture
def replay(weft_json, tmp_path):
    """Returns the result, and the rows that --csv writes."""

    def call(*words):
        result = weft_json("replay", *words, "--csv", tmp_path / "jobs.csv")
        with (tmp_path / "jobs.csv").open() as file:
            return result, list(csv.DictReader(file))

    return call


def column(rows, name):
    return [float(row[name]) for row in rows]


def reference(jobs, hosts, backfill):
    """The starts of (submit, run, hosts, estimate), from the definitions and with plain lists."""
    starts, coming, waiting, running = {}, list(range(len(jobs))), [], []
    while coming or waiting:
        now = min([jobs[j][0] for j in coming[:1]] + [starts[j] + jobs[j][1] for j in running])
        running = [j for j in running if starts[j] + jobs[j][1] > now]
        while coming and jobs[coming[0]][0] <= now:
            waiting.append(coming.pop(0))
        for job in list(waiting):
            if sum(jobs[j][2] for j in running) + jobs[job][2] > hosts:
                if backfill:
                    continue
                break
            if job != waiting[0]:
                plan = [(starts[j] + jobs[j][3], jobs[j][2]) for j in running]
                room = hosts - jobs[waiting[0]][2]
                if earliest([*plan, (now + jobs[job][3], jobs[job][2])], room) > earliest(
                    plan, room
                ):
                    continue
            starts[job] = now
            waiting.remove(job)
            running.append(job)
    return [starts[j] for j in range(len(jobs))]


def earliest(plan, room):
    """When the jobs of a plan of (end, hosts) first hold no more than `room` hosts."""
    return min(t for t, _ in plan if sum(hosts for end, hosts in plan if end > t) <= room)


@pytest.mark.parametrize("queue", ["fcfs", "easy"])
@pytest.mark.parametrize("seed", range(6))
def test_without_communication_it_equals_the_reference(replay, saved, queue, seed):
    draw, jobs, clock = random.Random(seed), [], 0
    for _ in range(200):
        run = draw.randint(1, 30)  # small numbers, for many ties
        jobs.append((clock, run, draw.randint(1, draw.choice([3, 32])), run + draw.randint(0, 20)))
        clock += draw.randint(0, 4 + 2 * seed)
    result, rows = replay(TREE, saved(swf(jobs)), *QUIET, "--queue", queue)
    starts = reference(jobs, 32, queue == "easy")
    assert column(rows, "start") == starts
    waits = [start - job[0] for start, job in zip(starts, jobs, strict=True)]
    runs = [job[1] for job in jobs]
    makespan = max(map(sum, zip(starts, runs, strict=True)))
    slowdowns = [max(1, (w + r) / max(r, 10)) for w, r in zip(waits, runs, strict=True)]
    expected = {
        "jobs": 200,
        "makespan": makespan,
        "mean_wait": statistics.mean(waits),
        "max_wait": max(waits),
        "mean_turnaround": statistics.mean(waits) + statistics.mean(runs),
        "bounded_slowdown": statistics.mean(slowdowns),
        "utilization": sum(job[1] * job[2] for job in jobs) / 32 / makespan,
        "fragmentation": 0,
        "stretch": 1,
        "variability": 0,
    }
    assert {key: result["policies"][0][key] for key in expected} == approx(expected)


def test_a_job_slows_while_a_neighbour_shares_its_link(replay, saved):
    # Three leaves of two hosts. Both rings cross the middle leaf's one uplink with one message, and
    # keep it busy half the time: so each takes 1 + 0.5 * 0.5 times as long while the other runs.
    log = saved(swf([(0, 1000, 3), (100, 400, 3)]))
    words = ("--policy", "first-fit", "--pattern", "ring", "--sensitive", 1, "--share", 0.5)
    result, rows = replay("fat-tree:leaves=3,hosts=2,spines=1", log, *words, "--latency", 0)
    assert column(rows, "end") == approx([1100, 600])
    measures = result["policies"][0]
    assert measures["stretch"] == measures["sensitive_stretch"] == approx(1.175)
    assert measures["variability"] == approx(0.075 / 1.175)
    assert measures["utilization"] == approx(1600 * 3 / 6600)
    assert measures["useful_utilization"] == approx(1400 * 3 / 6600)


def test_a_job_alone_slows_as_the_flow_model_says(weft_json, saved):
    thin, log = "fat-tree:leaves=2,hosts=8,spines=1", saved(swf([(0, 100, 16)]))
    for pattern in ("alltoall", "stencil3d", "stencil2d", "ring"):
        ours, best = (
            weft_json("simulate", fabric, f"{pattern}:1MiB")["seconds"]
            for fabric in (thin, "fat-tree:leaves=1,hosts=16,spines=1")
        )
        words = ("--pattern", pattern, "--sensitive", 1, "--small", 0)
        result = weft_json("replay", thin, log, *words)
        assert result["policies"][0]["makespan"] == approx(70 + 30 * ours / best)


def test_backfill_does_not_starve_a_job_that_the_policy_refuses(replay, saved):
    # On a line of eight, jobs 2 and 4 leave four free hosts that are not side by side.
    jobs = [(0, 10, 2), (0, 100, 2), (0, 10, 2), (0, 500, 2), (20, 10, 4), (30, 900, 2), (30, 9, 2)]
    result, rows = replay("mesh:8", saved(swf(jobs)), "--share", 0, "--policy", "contiguous")
    assert column(rows, "start") == [0, 0, 0, 0, 100, 100, 30]
    assert result["policies"][0]["fragmentation"] == approx(4 * (80 - 9) / (8 * 1000))


def test_every_policy_runs_every_job_and_the_seed_decides(replay):
    words = (TREE, "torus:6x6", "synthetic:jobs=120,largest=32", "--policy", "all")
    result, rows = replay(*words, "--threads", 4)
    assert (result, rows) == replay(*words, "--threads", 1)
    assert result["policies"] != replay(*words, "--seed", 2)[0]["policies"]
    assert result["load"] == approx(0.8, rel=1e-3)
    assert len(rows) == 120 * len(result["policies"]) and len(result["policies"]) >= 18
    for row in rows:
        submit, run, start, end = (float(row[key]) for key in ("submit", "run", "start", "end"))
        assert submit <= start <= end - run + 1e-6
    for measures in result["policies"]:
        assert 0 < measures["useful_utilization"] <= measures["utilization"] <= 1
        assert measures["mean_hops"] >= 2


def test_hosts_and_load_can_be_chosen(replay, saved):
    log = saved(swf([(50, 100, 2), (60, 100, 2), (70, 1, 3)]))
    result, rows = replay(TREE, log, *QUIET, "--hosts", "h[7-8]", "--load", 4)
    assert column(rows, "submit") == [0, 50] and column(rows, "start") == [0, 100]
    assert result["skipped"] == {"too_large": 1} and result["policies"][0]["mean_hops"] == 4


def test_a_leaf_is_whole_without_the_hosts_left_out(replay, saved):
    words = ("--share", 0, "--policy", "contiguous", "--hosts", "h[1-7,9-15,17-23,25-31]")
    assert column(replay(TREE, saved(swf([(0, 10, 14)] * 2)), *words)[1], "start") == [0, 0]


@pytest.mark.parametrize("policy", ["contiguous", "random-connected", "min-aspl-connected"])
def test_a_job_that_the_policy_never_accepts_runs_alone(replay, saved, policy):
    words = ("--share", 0, "--policy", policy, "--hosts", "h[0-2,4-7]")
    log = saved(swf([(0, 10, 1), (1, 10, 5), (2, 50, 1), (2, 5, 1)]))
    assert column(replay("mesh:8", log, *words)[1], "start") == [0, 10, 10, 2]


def test_a_network_in_parts_uses_the_largest(run, tmp_path):
    (tmp_path / "net").write_text("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-8]\n")
    result = run("weft", "replay", tmp_path / "net", "synthetic:jobs=20,largest=6")
    assert "is in 2 parts" in result.stderr and "(6 hosts)" in result.stdout


def test_skipped_jobs_are_counted_by_reason(replay, saved):
    jobs = [(9, 2.5, 5), (0, -1, 4, -1, 5), (0, 0, 4), (0, 9, 129), (0, 9, -1), (-1, 9, 4)]
    jobs += [(0, 9, 4, -1, 2), (4, 7, 128, -1, 5)]
    result, rows = replay(TREE, saved("; MaxNodes: 8\n; MaxProcs: 32\n" + swf(jobs)), *QUIET)
    reasons = ["cancelled", "no_run_time", "too_large", "no_size", "no_submit_time", "step"]
    assert result["skipped"] == dict.fromkeys(reasons, 1) and result["records"] == 8
    assert [(r["job"], r["hosts"], r["run"]) for r in rows] == [("8", "32", "7"), ("1", "2", "2.5")]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: gzip.compress(text.encode()),
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: "Jobs of last year\n" + text.replace(" ", "\t"),
        lambda text: text.replace(" ", ","),
        lambda text: text.replace(" ", ";").replace(".", ","),
    ],
)
def test_swf_as_people_save_it(replay, saved, change):
    text = swf([(0, 10.5, 20), (3, 7, 20, 60)])
    assert column(replay(TREE, saved(change(text)), *QUIET)[1], "end") == [10.5, 17.5]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text,
        lambda text: text.replace("\n", "|\n"),
        lambda text: text.replace("|", "\u2603").lower().replace("1t1", "1T1"),
        lambda text: text.replace("|", "\t"),
        lambda text: text.replace("|", ",").replace("ocean", '"sea, ice"').replace("1T1", "1 1"),
        lambda text: text.replace("ocean", "a|4|b").replace("wind", '"wind'),
        lambda text: text.replace("Elapsed", "CPUTime"),
        lambda text: "Jobs by start and end time\n\n" + text + "||||\n" + text.split("\n")[0],
    ],
)
def test_sacct_as_people_save_it(replay, saved, root, change):
    log = saved(change((root / "tests/fuzz/trace/sacct").read_text()))
    result, rows = replay(TREE, log, *QUIET)
    assert result["skipped"] == {"cancelled": 1, "step": 1}
    assert [[r[key] for key in ("job", "hosts", "submit", "run", "estimate")] for r in rows] == [
        ["101", "12", "0", "3600", "86400"],
        ["102_1", "16", "600", "1800", "1800"],
        ["104", "4", "1800", "300", "600"],
    ]


def test_renaming_jobs_changes_nothing(replay, saved, root):
    text = (root / "tests/fuzz/trace/sacct").read_text()
    renamed = text.replace("ocean", "a").replace("wind", "b").replace("snow", "c")
    assert replay(TREE, saved(text)) == replay(TREE, saved(f"```\n{renamed}```\n"))


def test_sacct_in_columns_or_without_a_header(replay, saved, root):
    rows = replay(TREE, root / "tests/fuzz/trace/columns", *QUIET)[1]
    assert column(rows, "run") == [3600, 88200] and column(rows, "hosts") == [12, 16]
    log, names = saved("7|1700000000|90|1.50K|x\n"), "JobIDRaw,Submit,ElapsedRaw,NCPUS"
    rows = replay(TREE, log, *QUIET, "--columns", names, "--cores-per-host", 64)[1]
    assert column(rows, "run") == [90] and column(rows, "hosts") == [24]


HEADER = "JobID|Submit|Elapsed|NNodes\n"


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %H:%M:%S",
        "%-m/%-d/%Y %-I:%M %p",
        "%d-%m-%Y %H:%M",
        "%d.%m.%Y %H:%M:%S",
        "%Y/%m/%d %H:%M",
        "%d-%b-%Y %H:%M",
        "%B %-d, %Y %I:%M:%S %p",
        "%Y-%m-%dT%H:%M:%S.000Z",
    ],
)
def test_spellings_of_dates(replay, saved, form):
    # Only the last date shows whether the day or the month comes first.
    first = datetime(2025, 2, 1, 0, 30, tzinfo=UTC)
    later = [0, 86400 + 12 * 3600, 12 * 86400 + 13 * 3600]
    lines = [f"1|{first + timedelta(seconds=seconds):{form}}|10:00|2\n" for seconds in later]
    assert column(replay(TREE, saved(HEADER + "".join(lines)), *QUIET)[1], "submit") == later


def test_dates_with_offsets(replay, saved):
    log = HEADER + "1|2025-03-30T01:59:00+01:00|10:00|2\n2|2025-03-30T03:00:00+02:00|10:00|2\n"
    assert column(replay(TREE, saved(log), *QUIET)[1], "submit") == [0, 60]


@pytest.mark.parametrize(
    "content, message",
    [
        ("", "has no jobs"),
        (swf([(0, 1, 1)]) + "2 0 0 5\n", "log:2: a job in SWF has 18 fields"),
        (swf([(0, "nan", 1)]), "log:1: field 4, 'nan', is not a number"),
        (swf([(0, 1e300, 1)]), "log:1: a time is outside the limits"),
        (swf([(0, 1, 33)]), "no job that can be replayed on 32 hosts"),
        (gzip.compress(swf([(0, 1, 1)] * 99).encode(), mtime=0)[:-9], "cut short"),
        ("JobID|JobName|State\n1|a|FAILED\n", "log:1: there is no column Submit"),
        ("1|2025-01-31T10:00:00|00:10:00|2\n", "--columns"),
        (HEADER + "1|01/02/2025 10:00|00:10:00|2\n", "log:2: Submit is '01/02/2025 10:00'"),
        (HEADER + "1|01/02/2025 10:00|00:10:00|2\n", "whether the day or the month is first"),
        (HEADER + "1|13/02/2025 1:00|1:00|2\n2|02/14/2025 1:00|1:00|2\n", "the other way round"),
        (HEADER + "1|31/01/25 10:00|00:10:00|2\n", "its year in full"),
        (HEADER + "1|2025-02-30T10:00:00|00:10:00|2\n", "log:2: Submit is"),
        (HEADER + "1|2025-01-31T10:00:00|600|2\n", "log:2: Elapsed is '600'"),
        (HEADER + "=1|2025-01-31T10:00:00|10:00|2\n", "log:2: '=1' is not the number of a job"),
        (HEADER + "12345678_10+|2025-01-31T10:00:00|10:00|2\n", "log:2: the JobID 12345678_10+ is"),
        (HEADER + "#N/A|2025-01-31T10:00:00|10:00|2\n", "log:2: '#N/A' is not the number of a job"),
        (swf([(0, 1, 1)]) + swf_line("#REF!", 0, 1, 1), "log:2: field 1, '#REF!', is not a number"),
        (HEADER + "Total|||2\n", "log:2: 'Total' is not the number of a job"),
        (HEADER + "1|2025-01-31T10:00:00\n", "log:2: this has 2 columns"),
    ],
)
def test_bad_logs_are_refused(run, saved, content, message):
    assert message in run("weft", "replay", TREE, saved(content), status=2).stderr


@pytest.mark.parametrize(
    "words, message",
    [
        (["synthetic:jobs=99999999999"], "must be a whole number"),
        (["synthetic", "--policy", "best"], "first-fit"),
        (["synthetic", "--policy", "group,group"], "twice"),
        (["synthetic", "--queue", "lifo"], "fcfs"),
        (["absent.swf"], "cannot open absent.swf"),
    ],
)
def test_bad_usage_is_refused(run, words, message):
    assert message in run("weft", "replay", TREE, *words, status=2).stderr


def test_a_terminal_sees_progress(run):
    ours, theirs = os.openpty()
    run("weft", "replay", TREE, "synthetic:jobs=10", stderr=theirs)
    os.close(theirs)
    assert b"weft: replayed" in os.read(ours, 1000)
    os.close(ours)


def test_real_logs(replay, shared_data):
    with (shared_data / "FACTS.tsv").open() as file:
        facts = {(row[0], row[1]): row[2] for row in csv.reader(file, delimiter="\t")}
    logs = [name for name, fact in facts if fact == "proc_seconds"]
    assert logs
    for name in logs:
        hosts = int(facts[name, "max_allocated_procs"])
        result, rows = replay(f"mesh:{hosts}", shared_data / name, *QUIET)
        assert result["records"] == int(facts[name, "jobs"])
        assert sum(result["skipped"].values()) == int(facts[name, "jobs_runtime_le_0"])
        assert result["host_seconds"] == int(facts[name, "proc_seconds"])
        assert max(column(rows, "hosts")) == hosts
        lines = (shared_data / name).read_text().splitlines()
        first = next(int(line.split()[1]) for line in lines if not line.startswith(";"))
        assert first + float(rows[-1]["submit"]) == int(facts[name, "last_submit"])
        keys = ("submit", "run", "hosts", "estimate")
        jobs = [[float(row[key]) for key in keys] for row in rows]
        assert column(rows, "start") == reference(jobs, hosts, backfill=True)

    name = "sacct/rug-snowman.txt"
    result, _ = replay(TREE, shared_data / name, "--columns", SITE_COLUMNS)
    assert result["records"] == int(facts[name, "records"])
    assert result["skipped"].pop("step") == int(facts[name, "step_records"])
    assert result["jobs"] + sum(result["skipped"].values()) == int(facts[name, "job_records"])
    assert result["skipped"] == {"unfinished": 17, "duplicate": 10}
