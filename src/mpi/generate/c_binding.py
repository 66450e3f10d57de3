"""Writes the C binding: constants, prototypes, and an entry point for each function."""

import re
from itertools import groupby
from typing import List

from table import Constant, Function, Parameter, TableError, substitute

BANNER = "/* Generated from the tables in src/mpi/api. */\n"
START_SCRATCH = ["weft_scratch scratch;", "scratch.used = 0;", "scratch.blocks = (weft_words){0};"]


def define_constants(constants: List[Constant], standard: bool) -> str:
    lines = []
    for c_type, members in groupby(constants, lambda constant: constant.type):
        values = {c.name: c.standard if standard else c.mpich for c in members}
        values = {name: value for name, value in values.items() if value}
        if c_type.startswith("enum "):
            body = ", ".join(f"{name} = {value}" for name, value in values.items())
            lines.append(f"typedef {c_type} {{ {body} }} {c_type.split()[1]};")
        elif c_type == "int":
            for name, value in values.items():
                enclosed = f"({value})" if value.startswith("-") else value
                lines.append(f"#define {name} {enclosed}")
        else:
            lines += [f"#define {name} (({c_type}){value})" for name, value in values.items()]
    return "\n".join(lines) + "\n"


def constants_header(constants: List[Constant], callbacks: List[Function]) -> str:
    standard, mpich = define_constants(constants, True), define_constants(constants, False)
    types = "".join(f"typedef {f.result} {f.name}({f.signature});\n" for f in callbacks)
    return f"{BANNER}#ifdef MPI_ABI\n{standard}#else\n{mpich}#endif\n{types}"


def meanings_header(constants: List[Constant]) -> str:
    described = (constant for constant in constants if constant.meaning)
    return BANNER + "".join(f'#define MEANING_OF_{c.name} "{c.meaning}"\n' for c in described)


def guarded(function: Function, text: str, *flags: str) -> str:
    """Keeps the text from the standard ABI if the function has one of the flags."""
    return f"#ifndef MPI_ABI\n{text}#endif\n" if function.flags.keys() & flags else text


def functions_header(functions: List[Function]) -> str:
    text = BANNER + "#pragma GCC visibility push(default)\n"
    for function in (f for f in functions if "unlisted" not in f.flags):
        declared = f"{function.name}({function.signature})"
        prototypes = f"{function.result} {declared};\n{function.result} P{declared};\n"
        text += guarded(function, prototypes, "mpich_only", "removed")
    return text + "#pragma GCC visibility pop\n"


class Entry:
    """The C code between a caller and a function's body."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.parameters = [p for p in function.parameters if p.get("c") != "..."]
        self.values = {p.name: f"{p.name}_" if p.get("body") else p.name for p in self.parameters}

    def expand(self, parameter: Parameter, template: str) -> str:
        text = template.replace("@", parameter.name).replace("$", self.values[parameter.name])
        for formal, argument in parameter.arguments.items():
            text = text.replace(f"{{{formal}}}", f"({substitute(argument, self.values)})")
        return text

    def steps(self, parameter: Parameter, key: str) -> List[str]:
        lines = list(map(statement, self.expand(parameter, parameter.get(key)).splitlines()))
        if lines and parameter.condition:
            condition = substitute(parameter.condition, self.values)
            return [f"if ({condition}) {{", *(f"    {line}" for line in lines), "}"]
        return lines

    def ordered(self) -> List[Parameter]:
        """Objects that have error handlers first; then each after those that it mentions."""
        waiting = sorted(self.parameters, key=lambda p: not p.get("raises"))
        done: List[Parameter] = []
        while waiting:
            for parameter in waiting:
                words = re.findall(r"\w+", " ".join(self.steps(parameter, "take")))
                if not any(self.values[p.name] in words for p in waiting if p is not parameter):
                    break
            else:
                raise TableError(f"the parameters of {self.function.name} depend on each other")
            waiting.remove(parameter)
            done.append(parameter)
        return done

    def call(self) -> str:
        passed = {p.name: self.expand(p, p.get("pass") or "$") for p in self.parameters}
        words = {**passed, "LARGE": str(self.function.large).lower()}
        return substitute(self.function.call, words).replace("...", ", ".join(passed.values()))

    def work(self) -> List[str]:
        lines = [
            f"{self.expand(p, p.get('body'))} = {{0}};" for p in self.parameters if p.get("body")
        ]
        if self.function.for_tools and "anytime" not in self.function.flags:
            lines.append(statement("weft_tool_users ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED"))
        lines += [line for p in self.ordered() for line in self.steps(p, "take")]
        lines += [f"(void){name}, (void){value};" for name, value in self.values.items()]
        if "returns" in self.function.flags:
            return [*lines, f"return {self.call()};"]
        lines.append(statement(self.call()))
        lines += [line for p in self.parameters for line in self.steps(p, "give")]
        return [*lines, "return WEFT_OK;"]

    def error_target(self) -> str:
        """The table and handle of the object on whose handler errors are raised."""
        if "raises" in self.function.flags:
            return self.function.flags["raises"]
        raising = (self.expand(p, p.get("raises")) for p in self.parameters if p.get("raises"))
        return next(raising, "NULL, 0")

    def locked(self, lines: List[str]) -> List[str]:
        if "anytime" in self.function.flags or self.function.for_tools:
            lines = ["weft_lock();", *lines, "weft_unlock();"]
        elif "unlocked" not in self.function.flags:
            lines = ["bool locked = weft_enter();", *lines, "weft_leave(locked);"]
        return [*lines, "return error;"]

    def define(self, public: bool) -> str:
        """Open MPI's layer calls the entry point by a hidden name, its only one unless `public`."""
        name, signature = self.function.name, self.function.signature
        flags, work = self.function.flags, self.work()
        exported, alias = f"{self.function.result} standard_{name}({signature})", ""
        if public:
            exported = f"WEFT_ENTRY {self.function.result} P{name}({signature})"
            target = f'alias("P{name}")'
            alias = f"WEFT_EXPORT __typeof__(P{name}) {name} __attribute__((weak, {target}));\n"
            hidden = f"__typeof__(P{name}) standard_{name} __attribute__(({target}));\n"
            alias += f"#ifdef MPI_ABI\n{hidden}#endif\n"
        if "returns" in flags:
            return block(exported, work) + alias
        names = [p.name for p in self.parameters]
        declared = [p.declaration(self.function.large) for p in self.parameters]
        scratch = any(re.search(r"\bscratch\b", line) for line in work)
        passed = list(names)
        if scratch:
            declared.append("weft_scratch *scratch")
            passed.append("&scratch")
        inner = ", ".join(declared) or "void"
        run = [f"int error = run_{name}({', '.join(passed)});"]
        if scratch:
            run = [*START_SCRATCH, *run, "weft_words_free(&scratch.blocks);"]
        if not self.function.for_tools:
            run.append("if (weft_unlikely(error))")
            run.append(f'    error = weft_raise(error, "{name}", {self.error_target()});')
        text = block(f"WEFT_INLINE int run_{name}({inner})", work)
        if "hot" not in flags:
            return text + block(exported, self.locked(run)) + alias
        # One test and a jump, after which the single-threaded path knows nothing of locks.
        arguments = ", ".join(names)
        text += block(f"WEFT_HOT int unlocked_{name}({signature})", [*run, "return error;"])
        shared = self.locked([f"int error = unlocked_{name}({arguments});"])
        text += block(f"static WEFT_NOINLINE int locked_{name}({signature})", shared)
        choice = f"weft_unlikely(weft_threaded) ? locked_{name}({arguments})"
        return text + block(exported, [f"return {choice} : unlocked_{name}({arguments});"]) + alias


def statement(step: str) -> str:
    """A step that ends in a semicolon is one already; any other gives an error kind."""
    return step if step.endswith(";") else f"WEFT_TRY({step});"


def block(heading: str, lines: List[str]) -> str:
    return f"\n{heading} {{\n" + "".join(f"    {line}\n" for line in lines) + "}\n"


def entry_point(function: Function) -> str:
    entry = Entry(function)
    if "openmpi" not in function.flags:
        return guarded(function, entry.define(public=True), "mpich_only")
    for_mpich = entry.define(public=True) if "mpich_only" in function.flags else ""
    return f"#ifdef MPI_ABI\n{entry.define(public=False)}#else\n{for_mpich}#endif\n"


def entry_points(functions: List[Function]) -> str:
    return BANNER + "".join(map(entry_point, functions))
