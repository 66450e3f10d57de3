"""The logs that `weft replay` reads, the hosts that their jobs share, and the noise of seeds."""

# ruff: noqa: F811

import csv
import io
import json
import random
import statistics
import textwrap

import pytest
from pytest import approx
from test_replay import QUIET, TREE, column, replay, saved, swf  # noqa: F401

DAY = "2025-01-01T"


@pytest.fixture
def jobs_of(replay, saved):
    def read(content, *words, keys=("job", "hosts", "run")):
        rows = replay(TREE, saved(content), *QUIET, "--seed", 1, *words)[1]
        return [" ".join(row[key] for key in keys) for row in rows]

    return read


@pytest.fixture
def sample(root):
    return lambda name: (root / "tests/fuzz/trace" / name).read_text()


def test_a_delimiter_in_the_last_column_shifts_nothing(jobs_of):
    log = "JobID|Submit|Elapsed|JobName|NNodes|ReqCPUS|Constraints\n"
    log += f"1|{DAY}00:00:00|10:00|w|2|16|a|b\n"
    assert jobs_of(log) == ["1 2 600"]


@pytest.mark.parametrize("seed", range(24))
def test_free_text_may_hold_delimiters_and_line_ends(jobs_of, seed):
    draw = random.Random(seed)
    delimiter, ending = draw.choice(["|", "|", ",", ";", "\t", "^|^"]), draw.random() < 0.3
    free = ["JobName", "Comment", "SubmitLine", "Constraints", "WorkDir"]
    names = ["JobID", "Submit", "Elapsed", "NNodes", "State", "User", *draw.sample(free, 3)]
    draw.shuffle(names)
    pieces = [delimiter, delimiter, "\n", "\n\n", "ab", "c d", "#x", "-e", "'"]
    lines, expected = [delimiter.join(names + [""] * ending)], []
    for number in range(1, 40):
        hosts = draw.randint(1, 32)
        cells = {"JobID": number + 100, "Submit": f"{DAY}00:{number:02}:00", "NNodes": hosts}
        cells |= {"Elapsed": f"00:{number:02}:00", "State": "COMPLETED", "User": "ann"}
        cells |= {name: "x" + "".join(draw.choices(pieces, k=draw.randint(0, 4))) for name in free}
        lines.append(delimiter.join([str(cells[name]) for name in names] + [""] * ending))
        expected.append(f"{number + 100} {hosts} {60 * number}")
    assert jobs_of("\n".join(lines) + "\n") == expected


def test_fixed_widths_that_overflow_or_are_cut(jobs_of):
    def line(*cells):
        return "{:<12} {:>10} {:>19} {:>10} {:>10} {:>8} {:<12} \n".format(*cells)

    log = line("JobID", "JobName", "Submit", "Elapsed", "Timelimit", "NNodes", "JobIDRaw")
    log += line(*("-" * width for width in (12, 10, 19, 10, 10, 8, 12)))
    log += line(1, "long name+", f"{DAY}00:00:00", "10-00:00:01", "14-00:00:+", 12, 1)
    log += line("1.batch", "batch", f"{DAY}00:00:00", "10-00:00:01", "", 1, "1.batch")
    log += line("12345678_10+", "a\nb", f"{DAY}00:01:00", "00:10:00", "Partition+", 3, 77)
    keys = ("job", "hosts", "run", "estimate")
    assert jobs_of(log, keys=keys) == ["1 12 864001 1209600", "77 3 600 600"]
    assert jobs_of(textwrap.indent(log.replace("a\nb", "a b"), "    ")) == jobs_of(log)


def test_what_pandas_or_a_spreadsheet_saves(jobs_of):
    rows = [
        ["", "JobID", "JobName", "Submit", "Elapsed", "Timelimit", "AllocTRES"],
        [0, "7.0", 'a,"b"\nc', "2025-01-01", "1 days 02:00:00", "NaT", "cpu=8,mem=4G,node=2"],
        [1, "7.0", "step", "2025-01-01", "0 days 00:01:00", "", "cpu=8,node=2"],
        [2, "8.0", "", "2025-01-02", "12:30:00 AM", "48:00:00", "cpu=12,node=3"],
    ]
    for delimiter in ",;\t|":
        for quoting in csv.QUOTE_MINIMAL, csv.QUOTE_ALL:
            text = io.StringIO()
            csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
            assert jobs_of(text.getvalue()) == ["7 2 93600", "8 3 1800"]


def test_joined_queries_may_differ_in_their_columns(jobs_of):
    log = "$ sacct -P -o JobID,Submit,Elapsed,NNodes\n"
    log += f"JobID|Submit|Elapsed|NNodes\n1|{DAY}00:00:00|10:00|2\n"
    log += f"sacct: warning: slow\nNodeList|JobID|Submit|ElapsedRaw\nn[1-3]|2|{DAY}00:00:09|5\n"
    assert jobs_of(log) == ["1 2 600", "2 3 5"]


def test_headings_in_words_under_a_title(jobs_of):
    log = "Start: 2025-01-01, End: 2025-02-01\n"
    log += f"Job ID,Submit,elapsed_raw,N Nodes\n1,{DAY}00:00:00,9,2\n"
    assert jobs_of(log) == ["1 2 9"]


def test_swf_with_further_fields(jobs_of):
    assert jobs_of(swf([(0, 60, 2)]).strip() + " {" + "1," * 40 + "2} q;1\n") == ["1 2 60"]


KEYS = ("job", "hosts", "submit", "run", "estimate", "logged_wait")


def test_sacct_in_json_and_yaml(jobs_of, sample, replay, saved):
    text, expected = sample("json"), ["101 2 0 3600 86400 5", "102_1 1 600 1800 1800 3005"]
    whole = json.loads(text)
    for form in text, text + text, json.dumps(whole), json.dumps(whole["jobs"], indent=1):
        assert jobs_of(form, keys=KEYS) == expected
    assert replay(TREE, saved(text))[0]["skipped"] == {"cancelled": 1, "unfinished": 1}
    assert jobs_of(sample("yaml"), keys=KEYS) == ["7 2 0 540 1200 60"]


def test_pbs_and_torque(jobs_of, sample, replay, saved):
    assert jobs_of(sample("pbs"), keys=KEYS) == [
        "101 2 0 3600 86400 5",
        "102_1 1 600 1800 1800 3005",
        "104_2 3 1800 300 300 3600",
    ]
    result = replay(TREE, saved(sample("pbs")))[0]
    assert result["skipped"] == {"cancelled": 1, "unfinished": 1, "step": 1}
    assert (result["format"], result["cores_per_host"]) == ("pbs", 4)


NAMED = "JobID|Submit|Elapsed|JobName|NNodes|Comment\n"


@pytest.mark.parametrize(
    "content, message",
    [
        (f"{NAMED}1|{DAY}00:00:00|10:00|a|4|2|b\n", "log:2: this is ambiguous"),
        (f"{NAMED}1|{DAY}00:00:00|10:00|a|4|2|b\n", "NNodes is '4' or '2'"),
        (f"{NAMED}1|{DAY}00:00:00|10:00|a\n2|{DAY}00:00:00|10:00|a|2|\n", "log:2: this has 4"),
        (f"{NAMED}1|{DAY}00:00:00|10:00|a\nb|2|\n2|{DAY}00:00:00|x|a|2|\n", "log:4: Elapsed is"),
        ('{"jobs": [\n{"job_id": 1, "submit_time": 5}]}', "log:2: this job has no time.submission"),
        ('{"meta": {},\n"jobs": [\n{"job_id": ', "log:3: bad JSON"),
        ('{"nodes": []}', "has no list `jobs`"),
        ("jobs:\n- {}\njobs:\n- {}\n", "several queries"),
        ("01/31/2025 10:00:00;E;1.a;start=soon\n", "log:1: 'soon' is neither"),
        ("01/31/2025 10:00:00;Q;1.a;queue=q\nhello\n", "log:2: this is not like"),
    ],
)
def test_bad_logs_name_their_cause(run, saved, content, message):
    assert message in run("weft", "replay", TREE, saved(content), status=2).stderr


def placed(jobs):
    """A log of (start, run, cores, hosts as a list), with no waits."""
    lines = [
        f"{number}|{start}|{start}|{run}|{len(hosts)}|{cores}|{','.join(hosts)}\n"
        for number, (start, run, cores, hosts) in enumerate(jobs, 1)
    ]
    return "JobID|Submit|Start|ElapsedRaw|NNodes|NCPUS|NodeList\n" + "".join(lines)


@pytest.mark.parametrize("hosts", [["a"], ["a", "b"]])
def test_jobs_share_hosts_as_they_did_in_the_log(replay, saved, hosts):
    log = saved(placed([(0, 100, len(hosts), hosts)] * 8))
    result = replay("mesh:2", log, *QUIET)[0]
    assert (result["cores_per_host"], result["sharing_jobs"]) == (8, 8)
    for measures in result["logged"], result["policies"][0]:
        assert (measures["mean_wait"], measures["utilization"]) == (0, len(hosts) / 2)
    for words, each in (["--cores-per-host", 2], 2), (["--whole-hosts"], 1):
        at_once = each * 2 // len(hosts)
        starts = column(replay("mesh:2", log, *QUIET, *words)[1], "start")
        assert starts == [i // at_once * 100 for i in range(8)]


def test_small_hosts_and_rare_overlaps_are_not_sharing(replay, saved):
    jobs = [(0, 1000, 4, ["small"]), (999, 1000, 4, ["small"]), (0, 1000, 64, ["large"])]
    result = replay(TREE, saved(placed(jobs)), *QUIET)[0]
    assert (result["cores_per_host"], result["sharing_jobs"]) == (64, 0)


def test_small_jobs_pass_a_wide_one_only_if_it_loses_nothing(replay, saved):
    log = saved(swf([(0, 100, 1), (1, 10, 8), (2, 500, 1), (3, 50, 1)]))
    assert column(replay("mesh:2", log, *QUIET, "--cores-per-host", 4)[1], "start") == [
        0,
        100,
        110,
        3,
    ]


def test_no_more_cores_are_used_than_there_are(replay, saved):
    draw = random.Random(1)
    sizes = [(draw.randint(1, 8), draw.choice([1, 1, 2, 5])) for _ in range(150)]
    lines = [
        f"{i + 1}|{i}|{draw.randint(1, 200)}|{hosts}|{cores * hosts}\n"
        for i, (cores, hosts) in enumerate(sizes)
    ]
    log = saved("JobID|Submit|ElapsedRaw|NNodes|NCPUS\n" + "".join(lines))
    words = ("--cores-per-host", 8, "--policy", "all", "--seed", 1)
    result, rows = replay("fat-tree:leaves=3,hosts=2,spines=1", log, *words)
    assert result["sharing_jobs"] == sum(cores < 8 for cores, _ in sizes)
    for first in range(0, len(rows), 150):
        events = []
        for row, (cores, hosts) in zip(rows[first:], sizes, strict=False):
            events += [(float(row["start"]), cores * hosts), (float(row["end"]), -cores * hosts)]
        used = [0]
        for _, cores in sorted(events):
            used.append(used[-1] + cores)
        assert 40 < max(used) <= 48


def test_the_logs_own_figures_stand_beside_the_prediction(run, replay, saved, sample):
    result, rows = replay(TREE, saved(sample("sacct")), *QUIET)
    assert column(rows, "logged_wait") == [5, 3005, 0]
    assert result["logged"]["mean_wait"] == approx(3010 / 3)
    assert result["logged"]["utilization"] == approx((12 * 3600 + 16 * 1800 + 4 * 300) / 32 / 5405)
    table = run("weft", "replay", TREE, saved(sample("sacct")), *QUIET).stdout
    assert ["max_wait", "3005", "0"] in [line.split() for line in table.splitlines()]
    assert replay(TREE, saved(swf([(0, 9, 1)])))[0]["logged"]["mean_wait"] is None
    compared = run("weft", "compare", TREE, "mesh:32", saved(sample("sacct")), "--json").stdout
    assert json.loads(compared)["logged_mean_wait"] == approx(3010 / 3)
    assert "logged" not in replay(TREE, "synthetic:jobs=5")[0]


def test_the_spread_is_that_of_the_single_seeds(run, replay):
    words = (TREE, "synthetic:jobs=150,largest=24", "--policy", "first-fit,slurm-tree")
    singles = [replay(*words, "--seed", seed) for seed in (4, 5, 6)]
    result, rows = replay(*words, "--seed", 4, "--seeds", 3)
    assert rows == [row for _, some in singles for row in some]
    base, own = ([one["policies"][i]["mean_wait"] for one, _ in singles] for i in (0, 1))
    changes = [ours / theirs - 1 for ours, theirs in zip(own, base, strict=True)]
    assert result["policies"][1]["mean_wait"] == own[0]
    assert result["policies"][1]["over_seeds"]["mean_wait"] == approx(
        {
            "mean": statistics.mean(own),
            "least": min(own),
            "greatest": max(own),
            "change": sum(own) / sum(base) - 1,
            "least_change": min(changes),
            "greatest_change": max(changes),
        }
    )
    table = run("weft", "replay", *words, "--seed", 4, "--seeds", 3).stdout
    assert f"({100 * min(changes):+.1f} to {100 * max(changes):+.1f})" in table
    assert replay(*words)[0]["seeds"] == 5


def test_a_replay_says_once_what_it_assumed_of_trunks(replay, saved, tmp_path):
    net = tmp_path / "topology.conf"
    net.write_text(
        "SwitchName=a Nodes=n[1-8]\nSwitchName=b Nodes=n[9-16]\nSwitchName=c Switches=a,b\n"
    )
    result = replay(net, net, saved(swf([(0, 60, 16)])), "--sensitive", 1, "--pattern", "alltoall")[
        0
    ]
    assert sum("never to block" in sentence for sentence in result["assumed"]) == 1
    assert result["policies"][0]["stretch"] == approx(1, abs=0.1)
