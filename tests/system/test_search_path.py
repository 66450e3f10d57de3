"""Weft's commands and libraries load nothing from the working folder."""


def test_libraries_in_the_working_folder_are_ignored(run, program, tmp_path):
    for name in ["libc.so.6", "libm.so.6"]:
        (tmp_path / name).write_text("not a library")
    assert run("weft", "--version", cwd=tmp_path).stderr == ""
    assert run("mpiexec", "-n", 2, program("hello"), cwd=tmp_path).stdout.count("Weft") == 2
