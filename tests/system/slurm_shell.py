"""A shell on the first host of the testbed, with Slurm running."""

import shlex


def start_slurm(testbed, need, start):
    """Returns shell(COMMAND, status=0), which runs a command there and returns what it printed."""
    need("slurmctld", "slurmd", "sbatch", "munged")
    process = start(testbed, "--slurm", "--", "sh", timeout=400, stderr=None)

    def run_there(command, status=0):
        print(f"timeout 50 sh -c {shlex.quote(command)} </dev/null 2>&1", file=process.stdin)
        print(r"printf '\nstatus %d\n' $?", file=process.stdin, flush=True)
        output = ""
        while not (line := process.stdout.readline()).startswith("status "):
            assert line, "the testbed has ended"
            output += line
        assert status is None or int(line.split()[1]) == status, output
        return output.strip()

    # A job that is cancelled as it starts misses the first signal.
    run_there("echo KillWait=1 >>$SLURM_CONF && scontrol reconfigure")
    return run_there
