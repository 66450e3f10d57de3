"""pages.py TREE writes TREE/share/man/man1 from the help of the commands in TREE/bin.

Help is paragraphs: the usage, a summary, tables of options or commands, and any details, in which
an indented line is an example. A table may begin with a heading.
"""

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby, takewhile
from pathlib import Path
from typing import Iterator, List, Union

ROW = re.compile(r"^  (\S+(?: \S+)*)  +(.+)$", re.MULTILINE)


def output(*words: Union[str, Path]) -> str:
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def escape(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    return r"\&" + re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)


def prose(paragraph: str) -> Iterator[str]:
    for example, lines in groupby(paragraph.splitlines(), lambda line: line.startswith(" ")):
        text = "\n".join(map(escape, lines))
        yield f".PP\n.EX\n{text}\n.EE" if example else f".PP\n{text}"


def is_table(paragraph: str) -> bool:
    first, *others = paragraph.splitlines()
    return bool(
        ROW.match(first) or (first.endswith(":") and others and others[0].startswith("  -"))
    )


def table(paragraph: str) -> Iterator[str]:
    heading = paragraph.splitlines()[0]
    if not heading.startswith(" "):
        yield f".SS {escape(heading.rstrip(':'))}"
    for term, meaning in ROW.findall(paragraph):
        yield f".TP\n\\fB{escape(term)}\\fR\n{escape(meaning)}"


def page(name: str, text: str, release: str, related: List[str]) -> Iterator[str]:
    usage, summary, *rest = text.strip().split("\n\n")
    tables = list(takewhile(is_table, rest))
    details = rest[len(tables) :]
    yield f'.TH {name.upper()} 1 "" "{release}" "Weft manual"\n.nh\n.ad l'
    yield f".SH NAME\n{name} \\- {escape(summary)}"
    yield f".SH SYNOPSIS\n{escape(re.sub('^usage: ', '', usage))}"
    if tables:
        yield ".SH COMMANDS" if name == "weft" else ".SH OPTIONS"
    for paragraph in tables:
        yield from table(paragraph)
    if details:
        yield ".SH DESCRIPTION"
    for paragraph in details:
        yield from prose(paragraph.strip("\n"))
    yield ".SH SEE ALSO"
    yield ",\n".join(f"\\fB{escape(other)}\\fR(1)" for other in related if other != name)
    yield ".PP\nThe whole manual is in share/doc/weft, under the prefix where Weft is installed."


def main(tree: Path) -> None:
    weft, folder = tree / "bin/weft", tree / "share/man/man1"
    helps = {"weft": output(weft, "--help")}
    for command, _ in ROW.findall(helps["weft"]):
        helps["-".join(["weft", *command.split()])] = output(weft, "help", *command.split())
    everything = list(helps)
    for name in "mpiexec", "mpicc":
        helps[name] = output(tree / "bin" / name, "-help")

    release = output(weft, "--version").strip()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, text in helps.items():
        lines = page(name, text, release, everything if name == "weft" else ["weft"])
        (folder / f"{name}.1").write_text("\n".join(lines) + "\n", encoding="utf-8")
    for alias in filter(Path.is_symlink, (tree / "bin").iterdir()):
        (folder / f"{alias.name}.1").symlink_to(f"{os.readlink(alias)}.1")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
