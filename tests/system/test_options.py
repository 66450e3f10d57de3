"""mpiexec's options for hosts, binding and output, and the files and variables that they read."""

import os
import re
import socket

import pytest

PROCESSORS = sorted(os.sched_getaffinity(0))
SHOW_AFFINITY = ["sh", "-c", "echo $PMI_RANK $(grep Cpus_allowed_list /proc/$$/status | cut -f2)"]
TWO_SOCKETS = "pack:2 core:512 pu:2"  # larger than any real host, and so simulated

# Every host is this one. A file with a host's name holds the machine that it is to see.
RSH = """#!/bin/sh
export THERE=$1
echo "$1" >>"${0%/*}/logins"
[ ! -e "${0%/*}/$1" ] || export HWLOC_SYNTHETIC="$(cat "${0%/*}/$1")"
shift
exec sh -c "$*"
"""


@pytest.fixture
def mpiexec(run, tmp_path):
    """Runs in the test's folder, and reaches hosts through RSH."""
    (tmp_path / "rsh").write_text(RSH)
    (tmp_path / "rsh").chmod(0o755)

    def launch(options, *command, env=None, **more):
        env = {"WEFT_RSH": tmp_path / "rsh", "WEFT_INTERFACE": "lo", **(env or {})}
        return run("mpiexec", *options.split(), *command, env=env, cwd=tmp_path, **more)

    return launch


@pytest.fixture
def hosts_of(mpiexec):
    """The host of each rank, without starting any."""

    def ask(options="", **more):
        rows = mpiexec(f"--do-not-launch {options} true", **more).stdout.splitlines()[1:]
        return " ".join(row.split()[1].replace(socket.gethostname(), "here") for row in rows)

    return ask


def lines(result):
    return sorted(result.stdout.splitlines())


def complaint(result):
    assert result.returncode == 2 and len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


# ---- Mapping and binding


def test_one_rank_for_each_node(mpiexec):
    assert lines(mpiexec("--map-by ppr:1:node echo rank")) == ["rank"]
    assert lines(mpiexec("-H a:4,b:4 --map-by ppr:1:node printenv THERE")) == ["a", "b"]


def test_ranks_are_really_bound(mpiexec, tmp_path):
    if len(PROCESSORS) < 2:
        pytest.skip("needs two processors")
    first, second = PROCESSORS[:2]
    assert lines(mpiexec("-n 1 --map-by slot:PE=2 --bind-to hwthread nproc")) == ["2"]
    assert lines(mpiexec("-n 1 --map-by slot:PE=1 --bind-to hwthread nproc")) == ["1"]
    swapped = [f"0 {second}", f"1 {first}"]
    assert lines(mpiexec(f"-n 2 -bind-to user:{second},{first}", *SHOW_AFFINITY)) == swapped
    (tmp_path / "ranks").write_text(f"rank 0=far slot={second}\nrank 1=localhost slot={first}\n")
    options = "-rf ranks --use-hwthread-cpus --mca rmaps_rank_file_physical 1"
    assert lines(mpiexec(options, *SHOW_AFFINITY)) == swapped


def test_binding_stays_within_the_processors_that_mpiexec_may_use(run):
    last = PROCESSORS[-1]
    words = ["taskset", "-c", last, "mpiexec", "-n", 1]
    for options in "-bind-to core", "--map-by socket", "--cpu-set 0", "-bind-to rr":
        assert lines(run(*words, *options.split(), *SHOW_AFFINITY)) == [f"0 {last}"]
    result = run(*words, "-bind-to", f"user:{last + 1}", "true", status=None)
    assert f"the job may use {last} on" in complaint(result)


def test_hosts_that_differ_are_each_mapped_by_their_own_machine(mpiexec, tmp_path):
    (tmp_path / "big").write_text("pack:4 core:256 pu:1")
    (tmp_path / "small").write_text(TWO_SOCKETS)
    (tmp_path / "hosts").write_text("big\nsmall\n")
    options = "--hostfile hosts --map-by ppr:1:socket:PE=2 --display-map -report-bindings"
    result = mpiexec(options, "sh", "-c", "echo ran $PMI_RANK $THERE $WEFT_BINDING")
    expected = [("big", f"{n}-{n + 1}") for n in (0, 256, 512, 768)]
    expected += [("small", "0-3"), ("small", "1024-1027")]
    header, *rows = [line.split() for line in result.stdout.splitlines()]
    assert header == ["rank", "host", "processors", "program"]
    assert rows[:6] == [[str(rank), *place, "sh"] for rank, place in enumerate(expected)]
    assert sorted(rows[6:]) == [["ran", str(rank), *place] for rank, place in enumerate(expected)]
    assert result.stderr.splitlines() == [
        f"mpiexec: rank {rank} is bound to processors {cpus} of a simulated machine on host {host}"
        for rank, (host, cpus) in enumerate(expected)
    ]


@pytest.mark.parametrize(
    "options, hosts",
    [
        ("-n 5", "n1 n2"),
        ("-n 5 --map-by core", "n1 n2"),
        ("-n 3 --map-by node", "n1 n2 n3"),
        ("-n 4 --map-by ppr:2:node", "n1 n2"),
    ],
)
def test_only_hosts_that_can_get_ranks_are_logged_in_to(mpiexec, tmp_path, options, hosts):
    mpiexec(f"-H n[1-500]:4 {options} true")
    assert sorted((tmp_path / "logins").read_text().split()) == hosts.split()


def test_ranks_are_told_their_places_in_each_launchers_variables(mpiexec):
    groups = [
        "PMI_RANK PMI_SIZE MPI_LOCALRANKID MPI_LOCALNRANKS",
        *(
            " ".join(
                f"{mpi}_COMM_WORLD_{name}" for name in "RANK SIZE LOCAL_RANK LOCAL_SIZE".split()
            )
            for mpi in ("OMPI", "MV2")
        ),
        "SLURM_PROCID PMI_SIZE SLURM_LOCALID MPI_LOCALNRANKS",
    ]
    script = "; ".join("echo $" + group.replace(" ", " $") for group in groups)
    env = {"SLURM_JOB_ID": 1, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}
    result = mpiexec("-hosts localhost,b -n 3 sh -c", script, env=env)
    assert lines(result) == sorted(["0 3 0 2", "1 3 0 1", "2 3 1 2"] * len(groups))


@pytest.mark.parametrize(
    "options, message",
    [
        ("--map-by nonsense", "--map-by: 'nonsense' is not slot, node"),
        ("--map-by core:nonsense", "'nonsense' is not PE=N"),
        ("--map-by slot:PE=0", "'0' is not a whole number"),
        ("--map-by ppr:2", "write ppr:COUNT:OBJECT"),
        ("--map-by dist:span", "cannot map by distance"),
        ("--map-by rankfile", "needs a file"),
        ("--map-by core:PE=2", "PE=2 asks for more cores than the core"),
        ("--map-by l3cache", "hwloc finds no L3 cache"),
        ("--map-by socket --npersocket 2", "give one"),
        ("--map-by socket --cpu-set 0", "this is a mapping, and so is --map-by"),
        ("--map-by slot:PE=2 --cpus-per-proc 3", "the mapping has PE=2"),
        ("-n 1 --map-by core true : -n 1 --map-by socket", "holds for the whole job"),
        ("--rank-by nonsense", "--rank-by: 'nonsense' is not"),
        ("--bind-to core:nonsense", "'nonsense' is not OVERLOAD-ALLOWED"),
        ("--cpu-set 0-x", "not a list of CPUs"),
        ("--cpu-set 5000", "there is no core 5000"),
        ("--rank-by node -bind-to core:2", "'2' is not OVERLOAD-ALLOWED"),
        ("-bind-to core -map-by nonsense", "-map-by: 'nonsense' is not hwthread"),
        ("-bind-to gpu1", "cannot place ranks by devices"),
        ("-bind-to user:0,,1", "not a list like"),
        ("-membind interleave:0,1", "Weft binds no memory"),
        ("-gpus-per-proc 1", "cannot be obeyed"),
        ("-am file", "cannot be obeyed"),
        ("--max-vm-size 2", "there is no option"),
        ("--mca rmaps_dist_device mlx5_0", "rmaps_dist_device would change where ranks run"),
        ("--mca rmaps mindist", "no mapper 'mindist'"),
        ("-launcher fork -hosts far", "on this host alone"),
        ("-launcher manual", "'manual' is not"),
        ("-nolocal", "there is no other"),
        ("-hosts a,b -rankmap 0,2", "there is no host 2"),
        ("-hosts a -order-nodes sideways", "not ascending or descending"),
        ("-stdin all", "only one rank"),
        ("-prepend-pattern %x", "'%x' is not %r"),
        ("-outfile-pattern out%", "'%' is not %r"),
        ("--output xml", "'xml' is not tag"),
        ("-outfile-pattern /dev/null/out", "cannot create '/dev/null/out'"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(mpiexec, tmp_path, options, message):
    result = mpiexec(f"{options} touch ran", env={"HWLOC_SYNTHETIC": TWO_SOCKETS}, status=None)
    assert message in complaint(result) and not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "variables, message",
    [
        ("OMPI_MCA_rmaps_base_mapping_policy=moon", "OMPI_MCA_rmaps_base_mapping_policy: 'moon'"),
        ("OMPI_MCA_orte_set_default_slots=sockets", "would change where ranks run"),
        ("HYDRA_BINDING=moon", "HYDRA_BINDING: 'moon' is not"),
        ("I_MPI_PIN_ORDER=scatter", "I_MPI_PIN_ORDER=scatter cannot be obeyed"),
        ("I_MPI_PIN_DOMAIN=[3,f0]", "cannot be obeyed"),
        ("I_MPI_PIN_PROCESSOR_LIST=allcores", "cannot be obeyed"),
        ("I_MPI_PERHOST=allcores", "I_MPI_PERHOST: 'allcores' is not"),
        ("I_MPI_PIN_DOMAIN=core HYDRA_BINDING=core", "the variables of two launchers"),
    ],
)
def test_variables_that_cannot_be_obeyed_are_refused(mpiexec, variables, message):
    env = dict(setting.split("=") for setting in variables.split())
    assert message in complaint(mpiexec("true", env=env, status=None))


# ---- Files


@pytest.mark.parametrize(
    "text",
    [
        "a slots=2\nb slots=1\n",
        "a  SLOTS = 2   max-slots = 4 # the first\r\n\r\n// gone\r\nc slots=0\r\nb\r\n",
        "a : 2\nb#last\n",
        "a\u00a0cpu=2 ifhn=a-ib\nb max_slots=1\n",
        "a 2 all.q@a.example UNDEFINED\nb 1 long.q@b 0,0:0,1\n",
        "a 2 short <NULL>\nb 1 all.q\n",
        "a 2 b 1\n",
    ],
)
def test_host_files_as_they_are_typed(hosts_of, tmp_path, text):
    (tmp_path / "hosts").write_text(text, newline="")
    assert hosts_of("-hostfile hosts") == "a a b"


def test_a_host_file_names_the_user(hosts_of, tmp_path):
    (tmp_path / "hosts").write_text("a user=ann\n")
    assert hosts_of("-f hosts") == "ann@a"


@pytest.mark.parametrize(
    "text",
    [
        "rank 0=a slot=1:0-1\nrank 1=b slot=2,3\n",
        "\ufeff# ranks\r\n\r\nRANK\t1 = b  Slot = 2, 3 # last\r\n  rank 0=a slots=1 : 0 - 1",
    ],
)
def test_rank_files_as_they_are_typed(mpiexec, tmp_path, text):
    (tmp_path / "ranks").write_text(text, newline="")
    result = mpiexec("--do-not-launch -rf ranks true", env={"HWLOC_SYNTHETIC": TWO_SOCKETS})
    rows = [line.split()[:3] for line in result.stdout.splitlines()[1:]]
    assert rows == [["0", "a", "1024-1027"], ["1", "b", "4-7"]]


@pytest.mark.parametrize(
    "options, text, message",
    [
        ("-f file", "a\nb slotz=2", "file:2: 'slotz=2' cannot be obeyed"),
        ("-f file", "a port=2222", "file:1: 'port=2222' cannot be obeyed"),
        ("-f file", "a binding=moon", "file:1: 'moon' is not"),
        ("-f file", "a user=-oProxy", "file:1: '-oProxy@a' is not a host name"),
        ("-f file", "a slots=4 max_slots=2", "a has more slots than its max_slots"),
        ("-f file", "# nothing", "file names no host"),
        ("-f file -H c", "a\nb", "c is in the list of hosts, and not in the host file"),
        ("-f file --map-by seq -n 3", "a\nb", "places 2 ranks, and the job has 3"),
        ("-rf file", "rank 0=a slot=0\n1=a slot=1", "file:2: this is not a line like"),
        ("-rf file", "rank 0=a slot=0\nrank 0=b slot=1", "file:2: rank 0 has a line already"),
        ("-rf file", "rank 0=a slot=3-1", "file:1: '3-1' is not a list of cores"),
        ("-rf file", "rank 0=a slot=0:1:1", "file:1: '0:1:1' is not a list of cores"),
        ("-rf file", "rank 0=a slot=0\nrank 2=a slot=1", "file has no line for rank 1"),
        ("-rf file", "rank 0=a slot=2:0", "file: rank 0 on a: there is no socket 2"),
        ("-rf file -H a", "rank 0=+n1 slot=0", "the job's hosts end at +n0"),
        ("-rf file -n 2", "rank 0=a slot=0", "file places 1 ranks, and the job has 2"),
        ("--app file :", "-n 1 true\n-n x true", "file:2: -n: 'x' is not"),
        ("--app file :", "-n 1 'true", "file:1: a quotation is not closed"),
        ("--app file :", "\n-n 2", "file:2: no program"),
    ],
)
def test_errors_in_files(mpiexec, tmp_path, options, text, message):
    (tmp_path / "file").write_text(text)
    env = {"HWLOC_SYNTHETIC": TWO_SOCKETS}
    assert message in complaint(mpiexec(f"--do-not-launch {options} true", env=env, status=None))


def test_options_beside_a_file_of_programs_hold_for_each(mpiexec, tmp_path):
    show = "sh -c 'echo $THERE $A $B'"
    (tmp_path / "job").write_text(f"-genv B all\n-n 1 \\\n  {show}\n-n 2 -env A own {show}\n")
    result = mpiexec("-hosts a,b,c -env A outer -configfile job")
    assert lines(result) == ["a outer all", "b own all", "c own all"]


# ---- Allocations

ALLOCATIONS = {
    "slurm": {"SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "n[1-3]", "SLURM_TASKS_PER_NODE": "2(x2),1"},
    "slurm-step": {
        "SLURM_JOB_ID": 7,
        "SLURM_JOB_NODELIST": "n[1-3]",
        "SLURM_STEP_NUM_TASKS": 1,
        "SLURM_TASKS_PER_NODE": 1,
        "SLURM_JOB_CPUS_PER_NODE": "8(x2),4",
        "SLURM_CPUS_PER_TASK": 4,
    },
    "pbs": {"PBS_NODEFILE": "per-slot"},
    "lsf": {"LSB_MCPU_HOSTS": "n1 2 n2 2 n3 1 ", "LSB_HOSTS": "n1"},
    "lsf-file": {"LSB_DJOB_HOSTFILE": "per-slot"},
    "lsf-list": {"LSB_HOSTS": "n1 n1 n2 n2 n3"},
    "grid-engine": {"PE_HOSTFILE": "queues"},
}


@pytest.fixture(params=ALLOCATIONS)
def allocation(request, tmp_path):
    (tmp_path / "per-slot").write_text("n1\nn1\nn2\nn2\nn3\n")
    queues = ["n1 2 all.q@n1 UNDEFINED", "n2 1 all.q@n2 <NULL>", "n2 1 big 0,1", "n3 1 q@n3 0,0"]
    (tmp_path / "queues").write_text("\n".join(queues))
    return ALLOCATIONS[request.param]


def test_ranks_run_on_the_allocated_hosts(mpiexec, hosts_of, allocation):
    result = mpiexec("sh -c", "echo $PMI_RANK $THERE $OMPI_UNIVERSE_SIZE", env=allocation)
    assert lines(result) == ["0 n1 5", "1 n1 5", "2 n2 5", "3 n2 5", "4 n3 5"]
    for options, hosts in {
        "-n 3": "n1 n1 n2",
        "-ppn 1": "n1 n2 n3",
        "--map-by ppr:1:node": "n1 n2 n3",
        "--map-by node": "n1 n2 n3 n1 n2",
        "-hosts n3,n1": "n3 n1",
        "-rmk user -n 1": "here",
    }.items():
        assert hosts_of(options, env=allocation) == hosts
    shown = mpiexec("--display-allocation true", env=allocation).stdout
    assert shown == "n1 slots=2\nn2 slots=2\nn3 slots=1\n"


def test_an_allocation_of_one_other_node(hosts_of):
    """As after `salloc -N1`, on the login node."""
    env = {"SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "n1", "SLURM_JOB_NUM_NODES": 1}
    assert hosts_of("-n 2", env=env) == "n1 n1"


def test_this_host_is_known_by_the_batch_systems_name(mpiexec, tmp_path):
    slurm = {"SLURM_JOB_ID": 7, "SLURM_JOB_NODELIST": "alias", "SLURMD_NODENAME": "alias"}
    for env in slurm, {"LSB_HOSTS": f"{socket.gethostname()}.cluster.example"}:
        assert lines(mpiexec("echo ran", env=env)) == ["ran"]
    assert not (tmp_path / "logins").exists()


def test_hosts_that_a_script_names_are_matched_with_the_allocations(mpiexec, hosts_of):
    """As when a host file comes from `srun hostname`."""
    slurm = ALLOCATIONS["slurm"] | {"WEFT_RSH": None}
    assert hosts_of("-hosts n2.example,N1", env=slurm) == "n2 n1"
    assert hosts_of("-hosts n1,n2", env={"LSB_HOSTS": "n1.a n2.a n2.b"}) == "n1.a n2"
    result = mpiexec("--do-not-launch -hosts n1,n9 true", env=slurm, status=None)
    assert "n9 is not one of the Slurm job's nodes, n[1-3]" in complaint(result)


def test_a_task_among_others_keeps_to_its_host(hosts_of):
    env = ALLOCATIONS["slurm"] | {"SLURM_STEP_NUM_TASKS": 5}
    assert hosts_of("-n 3", env=env) == "here here here"


@pytest.mark.parametrize(
    "env, message",
    [
        ({"PBS_NODEFILE": "absent"}, "PBS_NODEFILE: cannot read absent"),
        ({"PE_HOSTFILE": "rsh"}, "PE_HOSTFILE: rsh:2: "),
        ({"LSB_MCPU_HOSTS": "n1 2 n2"}, "LSB_MCPU_HOSTS: n2: "),
    ],
)
def test_an_allocation_that_cannot_be_read_is_an_error(mpiexec, env, message):
    assert message in complaint(mpiexec("true", env=env, status=None))


# ---- Output

SPEAK = ["sh", "-c", "echo out $PMI_RANK; echo err $PMI_RANK >&2"]
DATE = r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \d{4}"


@pytest.mark.parametrize(
    "options, label",
    [
        ("-l", r"\[RANK\] "),
        ("-prepend-pattern %h/%r/%p/%g/%t%%:", r"[ab]/RANK/RANK/0/\d+%:"),
        ("--tag-output", r"\[1,RANK\]<STREAM>:"),
        ("--timestamp-output", DATE + "<STREAM>:"),
        ("--tag-output --timestamp-output", DATE + r"\[1,RANK\]<STREAM>:"),
        ("--output tag", r"\[1,RANK\]<STREAM>: "),
    ],
)
def test_labels(mpiexec, options, label):
    result = mpiexec(f"-hosts a,b {options}", *SPEAK)
    for stream, text in {"out": result.stdout, "err": result.stderr}.items():
        by_rank = sorted(text.splitlines(), key=lambda line: line[-1])
        assert len(by_rank) == 2
        for rank, line in enumerate(by_rank):
            pattern = label.replace("RANK", str(rank)).replace("STREAM", f"std{stream}")
            assert re.fullmatch(f"{pattern}{stream} {rank}", line)


@pytest.mark.parametrize(
    "options, files, shown",
    [
        (
            "--output-filename o/100%",
            {"100%/1/rank.0/stdout": "out 0", "100%/1/rank.0/stderr": "err 0"}
            | {"100%/1/rank.1/stdout": "out 1", "100%/1/rank.1/stderr": "err 1"},
            "err 0,err 1,out 0,out 1",
        ),
        (
            "--output-filename o:nojobid,nocopy --merge-stderr-to-stdout",
            {"rank.0/stdout": "err 0,out 0", "rank.1/stdout": "err 1,out 1"},
            "",
        ),
        (
            "--output file=o/f:nocopy",
            {
                "f.1.0.out": "out 0",
                "f.1.0.err": "err 0",
                "f.1.1.out": "out 1",
                "f.1.1.err": "err 1",
            },
            "",
        ),
        ("-outfile-pattern o/%h.%r", {"a.0": "out 0", "b.1": "out 1"}, "err 0,err 1"),
        (
            "-l -outfile-pattern o/all -errfile-pattern o/all",
            {"all": "[0] err 0,[0] out 0,[1] err 1,[1] out 1"},
            "",
        ),
    ],
)
def test_output_files(mpiexec, tmp_path, options, files, shown):
    def joined(text):
        return ",".join(sorted(text.splitlines()))

    for _ in range(2):  # the second run replaces the first one's files
        result = mpiexec(f"-hosts a,b {options}", *SPEAK)
    folder = tmp_path / "o"
    paths = [path for path in folder.rglob("*") if path.is_file()]
    assert {str(path.relative_to(folder)): joined(path.read_text()) for path in paths} == files
    assert joined(result.stdout + result.stderr) == shown


def test_more_output_files_than_are_held_open(mpiexec, tmp_path):
    mpiexec("-n 140 --output-filename o:nocopy", *SPEAK)
    for rank in range(140):
        folder = tmp_path / f"o/1/rank.{rank:03}"
        assert (folder / "stdout").read_text() == f"out {rank}\n"
        assert (folder / "stderr").read_text() == f"err {rank}\n"


def test_output_that_cannot_be_saved_fails_the_job(mpiexec):
    assert "No space left" in mpiexec("-n 1 -outfile-pattern /dev/full echo x", status=1).stderr
