"""`weft place --slurm`, `weft submit` and the host file of `weft map`, under a real Slurm."""

import json
import re
import shlex

import pytest
from slurm_shell import start_slurm

HOLD = "--output=/dev/null --wrap='sleep 60'"


@pytest.fixture(scope="module")
def shell(testbed, need, start_for_module):
    return start_slurm(testbed, need, start_for_module)


@pytest.fixture
def slurm(shell, eventually):
    """The shell, with all nodes idle."""
    shell("scancel --signal=KILL --user=root")
    eventually(lambda: shell("sinfo --noheader --format='%t %D'") == "idle 8", 40)
    return shell


def ask(slurm, command):
    return json.loads(slurm(re.sub(r"(weft \w+)", r"\1 --json", command, count=1)))


def hold(slurm, hosts, comment=""):
    slurm(f"salloc --no-shell --exclusive --nodelist={hosts} --comment={shlex.quote(comment)}")


@pytest.mark.parametrize("taken", ["h[0,4-6]", "h[1-2,7]"])
def test_slurm_tree_chooses_as_slurm_does(slurm, taken):
    hold(slurm, taken)
    for nodes in range(1, int(slurm("sinfo --noheader --states=idle --format=%D")) + 1):
        ours = ask(slurm, f"weft place --slurm --policy slurm-tree --nodes {nodes}")
        job = re.search(r"allocation (\d+)", slurm(f"salloc --no-shell --exclusive -N {nodes}"))[1]
        assert ours["hostlist"] == slurm(f"squeue --noheader --jobs={job} --format=%N")
        slurm(f'scancel {job}; until [ -z "$(squeue --noheader --jobs={job})" ]; do :; done')


def test_place_sees_jobs_classes_and_drained_nodes(slurm):
    hold(slurm, "h0", "weft:sensitive")
    hold(slurm, "h7", "\njob h[1-6]\njob-that-holds-nodes h[1-6]")
    slurm("scontrol update NodeName=h4 State=DRAIN Reason=test")
    try:
        place = "SQUEUE_USERS=nobody SINFO_PARTITION=none weft place --slurm"
        assert ask(slurm, f"{place} --nodes 3")["hostlist"] == "h[1-3]"
        apart = f"{place} --policy group --class sensitive"
        assert ask(slurm, f"{apart} --nodes 2")["hostlist"] == "h[5-6]"
        assert "group accepts no set" in slurm(f"{apart} --nodes 3", 2)
        assert "5 of 8 are free: h[1-3,5-6]" in slurm(f"{place} --nodes 6", 2)
        assert "no partition gpu" in slurm(f"{place} --nodes 1 --partition gpu", 2)
        assert ask(slurm, f"{place} mesh:8x1 --nodes 4")["hostlist"] == "h[1-3,5]"
    finally:
        slurm("scontrol update NodeName=h4 State=RESUME")


def test_submit_runs_on_the_chosen_hosts(slurm):
    hold(slurm, "h[0-2]")
    result = ask(slurm, f"weft submit --nodes 2 --policy isolate --class sensitive -- {HOLD}")
    assert (result["placed_by"], result["hosts"]) == ("weft", ["h4", "h5"])
    listing = slurm(f"squeue --noheader --jobs={result['job']} --format='%N %k'")
    assert listing == "h[4-5] weft:sensitive"


def test_submit_falls_back_when_its_hosts_are_taken(slurm, eventually, tmp_path):
    rival = tmp_path / "sbatch"  # gets in between the choice and the submission
    rival.write_text(
        "#!/bin/sh\nsalloc --quiet --no-shell --exclusive --nodelist=h0\n"
        'PATH=${PATH#*:} exec sbatch "$@"\n'
    )
    rival.chmod(0o755)
    result = ask(slurm, f"PATH={tmp_path}:$PATH weft submit --nodes 4 -- {HOLD}")
    assert result["placed_by"] == "slurm" and "taken" in result["reason"]
    hosts = eventually(lambda: slurm(f"squeue --noheader --jobs={result['job']} --format=%N"), 40)
    assert hosts == "h[4-7]"


@pytest.mark.parametrize(
    "words, reason",
    [
        ("--nodes 8 -- --hold", "7 of 8 are free"),
        ("--nodes 2 --patience 0 -- --hold", "did not start in time"),
        ("--nodes 2 -- --hold --exclude=h[1-6]", "1 of 8 are free"),
    ],
)
def test_submit_leaves_the_choice_to_slurm(slurm, words, reason):
    hold(slurm, "h0")
    result = ask(slurm, f"weft submit {words} {HOLD}")
    assert result["placed_by"] == "slurm" and reason in result["reason"]
    assert slurm("squeue --noheader --states=PENDING --format=%i:%n") == f"{result['job']}:"


@pytest.mark.parametrize("option, directive", [("--array=0-2", ""), ("", "#SBATCH -J x -a 0-2")])
def test_the_tasks_of_an_array_are_not_tied_to_one_set(slurm, tmp_path, option, directive):
    (tmp_path / "job").write_text(f"#!/bin/sh\n{directive}\n")
    result = ask(slurm, f"weft submit --nodes 2 -- --hold {option} {tmp_path}/job")
    assert result["placed_by"] == "slurm" and "array" in result["reason"]
    assert slurm("squeue --noheader --states=PENDING --format=%i:%n") == f"{result['job']}_[0-2]:"


SCRIPT = """#!/bin/sh
#SBATCH -J x --comment="the script's # own"   # -p all
# A remark.
#SBATCH -Qp far --nodes 2
#SBATCH --exclude=h4 -o /dev/null
sleep 60
#SBATCH -p all --array=0-3
"""


@pytest.mark.parametrize(
    "command, expected",
    [
        ("weft submit {job} --comment=no", "far h[5-6] weft:insensitive the script's # own"),
        ("weft submit --class sensitive -- --comment=x {job}", "far h[5-6] weft:sensitive x"),
        ("weft submit --nodes 3 -- --comm 'a weft:sensitive' {job}", "far h[5-7] a weft:sensitive"),
        ("weft submit -- --part=all -N4 --comment= <{job}", "all h[0-3] weft:insensitive"),
        ("SBATCH_PARTITION=all weft submit -- -N4 --comment= {job}", "all h[0-3] weft:insensitive"),
    ],
)
def test_the_class_the_comment_and_the_directives_all_hold(slurm, tmp_path, command, expected):
    (tmp_path / "job").write_text(SCRIPT)
    slurm("scontrol create PartitionName=far Nodes=h[4-7]", None)
    result = ask(slurm, command.format(job=tmp_path / "job"))
    assert result["placed_by"] == "weft"
    assert slurm("squeue --noheader --format='%P %N %k'") == expected


def test_a_class_counts_beside_a_comment(slurm):
    hold(slurm, "h[0,4]", "weft:sensitive run 7")
    assert "accepts no set" in slurm("weft place --slurm --policy isolate --nodes 5", 2)


def test_a_job_keeps_the_hosts_that_it_names(slurm):
    result = ask(slurm, f"weft submit --nodes 2 -- --hold -w h[3-4] {HOLD}")
    assert result["placed_by"] == "slurm" and "own hosts" in result["reason"]
    assert slurm("squeue --noheader --format=%n") == "h[3-4]"


def test_an_interrupted_submission_frees_its_job(slurm):
    waiting = (
        'until [ -n "$(squeue -ho %n)" ] && grep -q "SigBlk.*[1-9]" /proc/$!/status; do :; done'
    )
    output = slurm(f"weft submit --nodes 2 -- --hold {HOLD} & {waiting}; kill $!; wait $!")
    assert "interrupted" in output and not slurm("squeue --noheader --format=%n")


def test_submit_passes_on_a_refusal(slurm):
    assert "missing.sh" in slurm("weft submit --nodes 2 missing.sh", 1)
    assert not slurm("squeue --noheader")


def test_srun_follows_the_host_file(slurm, tmp_path):
    words = "fat-tree:leaves=2,hosts=4,spines=1 shift:1MiB"
    hosts = ask(slurm, f"weft map {words} --hostfile {tmp_path}/hosts")["hosts"]
    assert hosts != sorted(hosts)
    lines = slurm(f"SLURM_HOSTFILE={tmp_path}/hosts srun -n 8 -m arbitrary --label hostname")
    assert sorted(lines.splitlines()) == [f"{rank}: {host}" for rank, host in enumerate(hosts)]
