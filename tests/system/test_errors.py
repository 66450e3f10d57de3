"""A program's mistakes give the standard's class, and name the rank, the call and the cause."""

import re

import pytest

HANDLE = r"MPI_(Comm|Datatype|Errhandler|File|Group|Info|Message|Op|Request|Session|Win)\b"
CLASSES = {"Datatype": "TYPE", "Message": "REQUEST"}
COUNT = r"\w*counts?|\w*blocklengths?"
AMOUNT = r"n|length|partitions|\w*(size|dims|nodes|degree|max\w+|unit)"
CONSUMES = r"_(free|close|finalize|disconnect|commit|Wait|Test|Start|Cancel|Mrecv|Imrecv)(_c)?$"

# These cannot fail, or return no error code.
SKIPPED = r"MPI_(T_\w+|\w+_(toint|fromint|c2f|f2c)|Abort|Pcontrol|Init|Init_thread|Info_create_env)"

# Values that are allowed, or whose fault is not the first that the call would find.
PASSED_OVER = r"""
    .*:(extra_state|attribute_val|location):ARG   MPI_(I?[Ee]xscan).*:recvbuf:.*   .*_end:buf:.*
    MPI_Status_set_(source:source|tag:tag):.*     MPI_(Free_mem|Win_detach):base:.*
    MPI_(Comm_remote_.*|Intercomm_merge):.*:ARG   MPI_Imrecv.*:request:REQUEST
    MPI_Dist_graph_neighbors:.*weights:ARG        MPI_Type_get_contents_c:.*:COUNT
    .*:(array_of_errcodes|argv|array_of_argv):ARG MPI_Comm_spawn_multiple:array_of_info:INFO
""".split()

NULL_CLASSES = {r"\w*buf|buffer|(origin|result|compare)_addr": "BUFFER", "base": "BASE"}
NULL_CLASSES |= {"key": "INFO_KEY", "value": "INFO_VALUE"}


def good(function, declaration, name, place):
    handle, indirect = re.search(HANDLE, declaration), re.search(r"[*[]", declaration)
    if name == "comm" and "raph" in function:
        return "distributed" if "Dist" in function else "graph"
    if handle:
        live = f"live_{handle[1]}"
        return f"({handle[0]}[]){{{live}, {live}}}" if indirect else live
    if "_function" in declaration:
        return "(void *)unused"
    if re.fullmatch(r"const char (\*\w+|datarep..)", declaration):
        return '"external32"' if name == "datarep" else '"mpi://SELF"'
    if indirect and re.fullmatch(COUNT + r"|\w*len|index|degrees", name):
        return f"({re.sub(r'[*]?[a-z_]+(..)?$', '', declaration)}[]){{1, 1}}"
    if indirect:
        return f"memset(room[{place}], 0, 64)"
    if name in ("insize", "outsize"):
        return "64"
    return "1" if re.fullmatch(COUNT + "|" + AMOUNT, name) else "0"


def bad(function, declaration, name):
    """Values for the parameter, each with the class of error that it deserves."""
    handle, indirect = re.search(HANDLE, declaration), re.search(r"[*[]", declaration)
    if handle:
        stale, kind = f"stale_{handle[1]}", CLASSES.get(handle[1], handle[1].upper())
        if not indirect:
            yield stale, kind
        elif re.search(CONSUMES, function) or re.match(r"const|MPI_Request \w+\[", declaration):
            yield f"({handle[0]}[]){{{stale}, {stale}}}", kind
    if re.fullmatch(COUNT, name) and "*" not in declaration:
        yield good(function, declaration, name, 0).replace("1", "-1"), "COUNT"
    if indirect and "_function" not in declaration:
        special = (kind for names, kind in NULL_CLASSES.items() if re.fullmatch(names, name))
        yield (
            "NULL",
            "ARG" if re.match(r"char \*(key|value)", declaration) else next(special, "ARG"),
        )
    if not indirect and re.fullmatch(r"dest|source|\w*rank|\w+_leader|root", name):
        yield "99", "ROOT" if name == "root" else "RANK"
    if not indirect and re.fullmatch(r"(send|recv)?tag", name):
        yield "-99", "TAG"
    if not indirect and name.endswith("keyval"):
        yield "12345", "KEYVAL"


def cases(header):
    for function, signature in re.findall(r"(?m)^int (MPI_\w+)\((.*)\);", header):
        if re.fullmatch(SKIPPED, function):
            continue
        declarations = signature.split(", ")
        names = [re.search(r"(\w+)(\[.*)?$", declaration)[1] for declaration in declarations]
        arguments = [good(function, declarations[place], n, place) for place, n in enumerate(names)]
        for place, name in enumerate(names):
            for value, kind in bad(function, declarations[place], name):
                if not re.fullmatch("|".join(PASSED_OVER), f"{function}:{name}:{kind}"):
                    changed = ", ".join([*arguments[:place], value, *arguments[place + 1 :]])
                    yield function, name, kind, f"{function}({changed})"


@pytest.mark.parametrize("compiler", ["mpicc", "mpicc_abi"])
def test_every_bad_argument(run, root, tmp_path, compiler):
    """Gives every function each bad argument that its prototype suggests, one at a time."""
    header = run(compiler, "-E", "-P", "-xc", "-", input="#include <mpi.h>\n").stdout
    tried = list(cases(header))
    if compiler == "mpicc_abi":  # where MPI_STATUS_IGNORE is NULL
        tried = [case for case in tried if not re.fullmatch("status|array_of_statuses", case[1])]
    calls = "".join(f"report({call});\n" for *_, call in tried)
    source = f'#include "objects.h"\nint main(void) {{\nmake_objects();\n{calls}_Exit(0);\n}}\n'
    folders = [f"-I{root}/tests", f"-I{root}/tests/system/programs"]
    run(compiler, "-w", *folders, "-xc", "-", input=source, cwd=tmp_path)
    lines = run(tmp_path / "a.out", cwd=tmp_path).stdout.splitlines()
    assert len(lines) == len(tried) > 2500
    wrong = [
        f"{function}:{name}:{kind} gave {line}"
        for (function, name, kind, _), line in zip(tried, lines, strict=True)
        if not re.fullmatch(rf".*\(MPI_ERR_{kind}\)\trank 0: {function}: (?!NULL is)\S.*", line)
    ]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("count", [2, 1 << 20])
@pytest.mark.parametrize("call", "Recv Sendrecv_replace Mrecv Wait Waitall Bcast Gather".split())
def test_truncation_ends_the_job(run, program, call, count):
    result = run("mpiexec", "-n", 2, program("faults"), call, count, status=None)
    sizes = rf".*\b{count * 4} bytes.*\b{count * 2}\b.*"
    assert re.search(rf"rank 1: MPI_{call}: {sizes}MPI_ERR_(TRUNCATE|IN_STATUS)", result.stderr)
    assert result.returncode


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("rank", r"rank 1: MPI_Send: dest is 2, but the ranks are 0 to 1 \(MPI_ERR_RANK\)"),
        ("stale", r"rank 1: MPI_Barrier: the communicator \w+ has been freed \(MPI_ERR_COMM\)"),
        ("early", r"MPI_Comm_rank: called before MPI_Init"),
        ("late", r"rank 1: MPI_Barrier: .* after MPI_Finalize"),
    ],
)
def test_mistake_ends_the_job(run, program, mistake, message):
    result = run("mpiexec", "-n", 2, program("faults"), mistake, status=None)
    assert result.returncode and re.search(message, result.stderr)
