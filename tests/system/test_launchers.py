"""Jobs across the testbed's hosts, under Hydra, a PMIx server and Slurm."""

import shlex

import pytest

OPEN_MPI = "mpiexec.openmpi --allow-run-as-root --bind-to none --mca plm_rsh_agent $WEFT_RSH"
ALLOCATION = "env -u WEFT_RSH salloc --quiet --nodelist=h[0-2]"
ON_A_TERMINAL = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)"

# How a job is started, and the host of each rank.
STARTS = {
    "mpiexec -hosts h1:2,h5 -n 5": "h1 h1 h5 h1 h1",
    "WEFT_RSH='sh /run/rsh -q' mpiexec -hosts h2,localhost -n 3": "h2 h0 h2",
    "mpiexec -hosts h3,h4 -ppn 2": "h3 h3 h4 h4",
    "mpiexec.hydra -launcher ssh -launcher-exec $WEFT_RSH -hosts h0,h4 -n 3 weft exec": "h0 h4 h0",
    f"{OPEN_MPI} -H h0:2,h1:1 -n 3 weft exec": "h0 h0 h1",
    "srun -Q --mpi=pmi2 -w h1,h6 -n 4 --ntasks-per-node=2 weft exec": "h1 h1 h6 h6",
    "srun -Q --mpi=pmix -w h1,h6 -n 4 --ntasks-per-node=2 weft exec": "h1 h1 h6 h6",
    f"{ALLOCATION} mpiexec -hosts h2:2,h0 -n 4": "h2 h2 h0 h2",
    f"{ALLOCATION} mpiexec": "h0 h1 h2",
    f"{ALLOCATION} mpiexec -ppn 2": "h0 h0 h1 h1 h2 h2",
}


@pytest.fixture(scope="module")
def cluster(testbed, need, start_for_module):
    """cluster(COMMAND) runs a shell command on h0, and returns its status and sorted output."""
    need("slurmctld", "slurmd", "srun", "munged", "mpiexec.hydra", "mpiexec.openmpi")
    shell = start_for_module(testbed, "--slurm", "--", "sh", timeout=300, stderr=None)

    def run_there(command):
        print(f"timeout 30 sh -c {shlex.quote(command)} </dev/null 2>&1", file=shell.stdin)
        print(r"printf '\nstatus %d\n' $?", file=shell.stdin, flush=True)
        output = []
        while not (text := shell.stdout.readline()).startswith("status "):
            assert text, "the testbed has ended"
            if "plm:rsh: Warning: setpgid" not in text:  # a harmless race within Open MPI
                output += filter(None, [text.strip()])
        return int(text.split()[1]), sorted(output)

    return run_there


@pytest.fixture(scope="module")
def hello(program):
    return program("hello")


@pytest.mark.parametrize("launch", STARTS)
def test_ranks_start_where_they_are_dealt(cluster, hello, launch):
    hosts = STARTS[launch].split()
    expected = [f"{rank}/{len(hosts)} {host} 0 Weft" for rank, host in enumerate(hosts)]
    assert cluster(f"{launch} {hello}") == (0, expected)


@pytest.mark.parametrize("launch", list(STARTS)[3:7])
def test_values_arrive_even_during_a_fence(cluster, build, launch):
    status, output = cluster(f"{launch} {build}/tests/system_boot")
    assert (status, len(output)) == (0, len(STARTS[launch].split())), output


@pytest.mark.parametrize("launch", list(STARTS)[3:8])
def test_an_abort_ends_the_job(cluster, hello, launch):
    status, output = cluster(f"{launch} {hello} abort 7")
    assert status not in (0, 124), output
    assert cluster("sleep 0.2; pgrep -x hello -r R,S,D")[1] == []


@pytest.mark.parametrize("launch", [list(STARTS)[n] for n in (3, 5)])
@pytest.mark.parametrize("given", [0, 7])
def test_an_exit_without_finalize_ends_the_job(cluster, hello, launch, given):
    status, output = cluster(f"{launch} {hello} exit {given}")
    last = len(STARTS[launch].split()) - 1
    assert f"weft: rank {last} exited with status {given} before MPI_Finalize" in output
    assert status not in (0, 124), output
    assert "srun" in launch or status == (given or 1)


def test_finalize_may_be_left_to_an_exit_handler(cluster, hello):
    job = f"HELLO_DEFERS=1 mpiexec -hosts h1,h2 -n 2 {hello}"
    assert cluster(job) == (0, ["0/2 h1 0 Weft", "1/2 h2 0 Weft"])


@pytest.mark.parametrize("launch", [list(STARTS)[n] for n in (3, 5)])
@pytest.mark.parametrize(
    "mishap",
    ["export WEFT_POLICY=/absent", "export WEFT_INTERFACE=absent", "exec weft exec /absent"],
)
def test_a_rank_that_cannot_start_ends_the_job(cluster, hello, launch, mishap):
    status, output = cluster(f"{launch} sh -c '[ $PMI_RANK != 1 ] || {mishap}; exec {hello}'")
    assert status not in (0, 124) and any("absent" in line for line in output), output


@pytest.mark.parametrize("name, expected", [("/absent", 2), ("absent", 127)])
def test_a_movable_rank_without_its_program_ends_the_job(cluster, hello, name, expected):
    choose = f"[ $PMI_RANK != 1 ] || exec weft exec {name}; exec weft exec {hello}"
    launch = list(STARTS)[3].removesuffix("weft exec")
    status, output = cluster(f"WEFT_MIGRATE=1 {launch} sh -c '{choose}'")
    assert status == expected and any(f"cannot run '{name}'" in line for line in output), output


def test_a_program_that_one_host_lacks_ends_the_job(cluster, hello):
    status, output = cluster(f"mpiexec -hosts h1,h2 -n 1 {hello} : -n 1 /absent")
    assert status == 127 and any("cannot run '/absent'" in line for line in output), output


def test_a_login_that_fails_ends_the_job(cluster, hello):
    status, output = cluster(f"mpiexec -hosts h1,absent -n 2 {hello}")
    assert status not in (0, 124) and any("login to host absent" in line for line in output), output


@pytest.mark.parametrize("prefix", ["", ALLOCATION])
def test_programs_keep_their_numbers_and_settings(cluster, hello, prefix):
    second = f"-n 1 -env WORD 'a b' -wdir /run sh -c 'echo $WORD $PWD; exec {hello}'"
    status, output = cluster(f"{prefix} mpiexec -hosts h1,h2 -n 1 {hello} : {second}")
    assert (status, output) == (0, ["0/2 h1 0 Weft", "1/2 h2 1 Weft", "a b /run"])


@pytest.mark.parametrize("launch", list(STARTS)[3:7])
def test_spawning_under_another_launcher(cluster, program, launch):
    hosts = STARTS[launch].split()
    status, output = cluster(f"{launch} {program('meet')} spawn greet -- greet")
    assert (status, output) == (0, sorted([f"met {hosts[0]} {hosts[0]}", f"met {STARTS[launch]}"]))


@pytest.mark.parametrize("prefix", ["", ALLOCATION])
def test_a_host_file_and_input(cluster, hello, prefix, tmp_path):
    (tmp_path / "hosts").write_text("h2 slots=2\nh1\n")
    job = f"mpiexec -hostfile {tmp_path}/hosts sh -c '[ $PMI_RANK != 0 ] || cat; exec {hello}'"
    expected = ["0/3 h2 0 Weft", "1/3 h2 0 Weft", "2/3 h1 0 Weft", "typed"]
    assert cluster(f"echo typed | {prefix} {job}") == (0, expected)


def test_ranks_leave_the_login_node(cluster):
    assert cluster("env -u WEFT_RSH salloc -Q -N1 -w h5 -n 2 mpiexec hostname") == (0, ["h5"] * 2)


@pytest.mark.parametrize(
    "command, hosts",
    [
        ("mpiexec hostname", "h1 h1 h2 h2"),
        ("mpiexec -ppn 1 mpiexec -n 1 hostname", "h1 h2"),
        ("srun -Q --overlap mpiexec -n 1 hostname", "h1 h1 h2 h2"),
    ],
)
def test_an_interactive_shell_has_the_whole_allocation(cluster, tmp_path, command, hosts):
    """Only the first task has the terminal, and a shell in any other would end at once."""
    shell = shlex.quote(f"[ $SLURM_PROCID != 0 ] || {command} </dev/null >{tmp_path}/hosts")
    srun = f"env -u WEFT_RSH srun -Q -w h1,h2 -n 4 --ntasks-per-node=2 --pty sh -c {shell}"
    status, output = cluster(f"python3 -c {shlex.quote(ON_A_TERMINAL)} {srun}")
    assert status == 0, output
    assert sorted((tmp_path / "hosts").read_text().split()) == hosts.split()


@pytest.mark.parametrize("setting", ["", "SRUN_CPUS_PER_TASK=2"])
def test_one_step_has_all_the_cpus_of_the_allocation(cluster, setting):
    step = "scontrol show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o 'CPUs=[0-9]* Tasks=[0-9]*'"
    show = shlex.quote(f"echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK $({step})")
    job = f"{ALLOCATION} --ntasks-per-node=2 -c 2 env {setting} mpiexec sh -c {show}"
    assert cluster(job) == (0, [f"h{rank // 2} 2 CPUs=12 Tasks=3" for rank in range(6)])


@pytest.mark.parametrize("launch", [list(STARTS)[n] for n in (3, 5, 6)])
@pytest.mark.parametrize("mishap", ["abort 7", "exit 7", "die"])
def test_a_movable_rank_that_fails_ends_the_job(cluster, hello, launch, mishap):
    status, output = cluster(f"WEFT_MIGRATE=1 {launch} {hello} {mishap}")
    assert status not in (0, 124) and any("is about to" in line for line in output), output


def test_srun_without_pmi_is_refused(cluster, hello):
    status, output = cluster(f"srun --mpi=none -n 2 {hello}")
    assert status and any("srun --mpi=pmi2" in line for line in output)
    assert not any(line.startswith("0/1") for line in output)


def test_doctor_tries_other_hosts(cluster):
    status, output = cluster("weft doctor --hosts h0,h3,h7")
    assert status == 0 and any("3 ranks" in line for line in output)


def test_a_signal_from_slurm_reaches_each_rank_once(cluster, program, tmp_path):
    """A busy host can hold up a copy for so long that it passes for a new signal."""
    script = f"""mpiexec {program("signalled")} $1 &
        until [ -e $1/0 ] && [ -e $1/1 ] && [ -e $1/2 ]; do sleep 0.1; done
        scancel --signal=USR1 $SLURM_JOB_ID
        wait $!"""
    counts = []
    for attempt in range(4):
        folder = tmp_path / str(attempt)
        folder.mkdir()
        status, output = cluster(f"{ALLOCATION} sh -c {shlex.quote(script)} sh {folder}")
        assert status == 0 and len(output) == 3, output
        counts += output
        if output == ["1"] * 3:
            return
    pytest.fail(f"ranks got {counts} signals")
