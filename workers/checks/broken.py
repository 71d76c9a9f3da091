"""Tells a check that is itself broken from one that the work fails.

What a check printed only says where to look, as the work may have printed it. A check is called broken only if its own
code bears that out, and no work could have mended it. In doubt, the fault is the work's, which then gets its retry.
"""

import re
import sys
import traceback
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from mission.domain.check_kinds.check_kind import BROKEN, CommandResult, evidence
from mission.domain.records import Evidence
from workers.bash.syntax import Stage
from workers.checks.own_code import OwnCode
from workers.checks.python_source import PythonSource
from workers.sandbox.missing_program import mount_hint

# Runs a command in the check's sandbox, with this on its stdin, and captures so many bytes.
Run = Callable[[str, bytes, int], CommandResult]

HOW_TO_SHOW = "A plugin shows a symptom by returning False, or by a failed `assert`"
ANY_CLUE = re.compile(
    "not found|No such file|Permission denied|cannot execute|bad interpreter|No module|[eE]rror"
    "|(?:grep|awk|sed): | expected|too many arguments|cannot open"
)
MOST_CLUES = 10
NO_FALLBACK = (None, "", "exit", "echo", "true", ":", "false")
NO_PROGRAM = re.compile(r"(\S{1,200}): (?:line )?\d+: ([\w.+-]+): (?:command )?not found$", re.MULTILINE)
NOT_LAUNCHED = re.compile(r"\b(?:env:|xargs:|timeout: failed to run command) \W?([\w.+\\-]+)\W?: No such file")
NO_FILE = re.compile(
    r"can't open file '(?:/\S{0,200}?/work/)?([^']+)': \[Errno 2\]|^sh: \d+: cannot open (\S+): No such file"
    r"|^bash: (?:line \d+: )?(\S+): No such file|^Error: Cannot find module '/\S{0,200}?/work/([^']+)'",
    re.MULTILINE,
)
UNSEARCHED = re.compile(r"^grep: (\S+): No such file", re.MULTILINE)
NOT_A_COMPARISON = r"(?:integer expression expected|[a-z]+ operator expected|too many arguments)$"
BAD_USAGE = {
    program: re.compile(pattern, re.MULTILINE)
    for program, pattern in {
        "grep": r"^grep: (?:Unmatched|Invalid|invalid|unrecognized option|Trailing backslash|missing ).*",
        "awk": r"^[gm]?awk: .*(?:line|line:) ?\d+:.*(?:syntax error|missing|runaway|unexpected|unterminated).*",
        "sed": r"^sed: -e expression #.*",
        "jq": r"^jq: \d+ compile errors?",
        "[": rf"\[: .*{NOT_A_COMPARISON}",
        "test": rf"test: .*{NOT_A_COMPARISON}",
    }.items()
}
NOT_EXECUTABLE = re.compile(r": (\S+): (?:\S+: )?(Permission denied|cannot execute.*|bad interpreter.*)$", re.MULTILINE)
BAD_SYNTAX = re.compile(r"^(\S+): (?:-c: )?(?:line )?\d+: .*(?:[sS]yntax error|unexpected EOF)", re.MULTILINE)
PYTHON_SYNTAX = re.compile(
    r'File "(?!<unknown>)([^"]+)", line \d+\n(?:.*\n){0,2}(?:E +)?(?:Syntax|Indentation|Tab)Error'
)
# How the usual interpreters say that a program never began its work.
DID_NOT_LOAD = re.compile(
    r"^(?:E +)?(?:ModuleNotFound|Import)Error\b|No module named |Cannot find (?:module|package) |can't open file "
    r"|cannot load such file|Can't locate \S+ in @INC|there is no package called|file or directory not found: ",
    re.MULTILINE,
)


def is_broken(why: str) -> Evidence:
    return evidence("error", f"{BROKEN}{why}", broken=True)


def judge_plugin(error: BaseException, code: OwnCode, scratch: Path, is_symptom: bool) -> Evidence:
    """Give the result of a plugin that raised an exception. Code under `scratch` is the work's."""
    files = [Path(frame.filename) for frame in traceback.extract_tb(error.__traceback__)]
    last = next((file for file in reversed(files) if not file.name.startswith("<frozen")), scratch)
    if isinstance(error, ImportError | NameError | AttributeError) and last.is_file() and scratch not in last.parents:
        source = PythonSource(last.name, last.read_text(errors="replace"))
        if why := next(_python_faults(code, [source], f"{type(error).__name__}: {error}", lambda _: True), None):
            return is_broken(why)
    if is_symptom and not isinstance(error, AssertionError):
        return evidence("error", f"it crashed, which shows nothing. {HOW_TO_SHOW}")
    return evidence("failed")


def judge_command(found: Evidence, code: OwnCode, run: Run, is_symptom: bool) -> Evidence:
    """Correct the result of a check that ran a command. Even a pass may be broken, as in `! grpe ERROR log`."""
    printed = code.printed
    if found.result == "passed" and not ANY_CLUE.search(printed):
        return found
    missing = [name for name in _missing_programs(code, printed) if run(f"command -v -- '{name}'", b"", 1).exit_code]
    hint = mount_hint(f"{missing[0]}: command not found".encode()) if missing else ""
    if missing and not code.work_may_bring_programs:
        return is_broken(f"there is no command `{missing[0]}`{hint}")
    # `! python -c "import x"` may be meant, and a fault in an input may be the very one that is being diagnosed.
    may_be_meant = found.result == "passed" and "No module" in printed and re.search(r"!|\|\||\bif\b", code.command)
    sources = [each for each in code.python if each.name or not may_be_meant]
    sources = [each for each in sources if not (is_symptom and each.name in code.inputs)]
    in_python = _python_faults(code, sources, printed, lambda line: bool(run("python3 -", line.encode(), 1).exit_code))
    if why := next(chain(_shell_faults(code, printed, run), in_python), None):
        return is_broken(why)
    if missing and (found.result == "passed" or is_symptom):
        return evidence("error", f"there is no command `{missing[0]}`{hint}")
    if found.result == ("failed" if is_symptom else "passed") and (misuse := _misuse(code, printed)):
        return misuse
    if is_symptom and found.result == "failed" and (DID_NOT_LOAD.search(printed) or PYTHON_SYNTAX.search(printed)):
        remedy = "If that is the symptom, look for its message: `! COMMAND 2>&1 | grep -q MESSAGE`"
        return evidence("error", f"its program did not load, which shows nothing. {remedy}")
    return found


def _misuse(code: OwnCode, printed: str) -> Evidence | None:
    """Find a command that never did its test, where the check took that for an answer."""
    for program, pattern in BAD_USAGE.items():
        if (said := pattern.search(printed)) and code.mentions(program):
            # A variable may hold what the work wrote.
            is_own = "$" not in code.command.replace("$(", "")
            why = f"`{program}` could not do as it was told ({said[0].strip()})"
            return is_broken(why) if is_own and program not in ("[", "test") else evidence("error", why)
    absent = [path for found in NO_FILE.findall(printed) if (path := found[0] or found[1] or found[3])]
    absent += UNSEARCHED.findall(printed) if re.search(r"! +[ef]?grep\b", code.command) else []
    if named := [path for path in absent if code.mentions(path) and "||" not in code.command]:
        return evidence("error", f"there is no file `{named[0]}`, so it shows nothing")
    return None


def undefined_name(code: OwnCode) -> str | None:
    """Find a name that would crash a Python program which the check's command itself starts."""
    started = (each for each in code.python if not each.name or each.name in code.command)
    return next((_never_defined(each, min(each.undefined_names)) for each in started if each.undefined_names), None)


def _never_defined(source: PythonSource, name: str) -> str:
    return f"{source.label} uses `{name}`, and never defines it (NameError)"


def _missing_programs(code: OwnCode, printed: str) -> list[str]:
    """List the programs that the check's own code is said not to have found, and has no alternative for."""
    named = [name for name in NOT_LAUNCHED.findall(printed) if code.mentions(name)]
    for origin, name in dict.fromkeys(NO_PROGRAM.findall(printed)):
        script = code.scripts.get("" if origin in ("bash", "environment") else code.own_path(origin) or origin)
        pipelines = script.pipelines if script else []
        # Only work that has already failed leads to the `die` of `grep -q ok out || die`.
        after_failure = {id(each.following) for each in pipelines if each.operator == "||"}
        for pipeline in pipelines:
            if pipeline.alternative in NO_FALLBACK and id(pipeline) not in after_failure:
                named += [name for stage in pipeline.stages if _needs(stage, name)]
    return list(dict.fromkeys(named))[:MOST_CLUES]


def _needs(stage: Stage, program: str) -> bool:
    return stage.words[:1] == [program] and stage.words[1:] != ["--version"]


def _shell_faults(code: OwnCode, printed: str, run: Run) -> Iterator[str]:
    for origin in list(dict.fromkeys(BAD_SYNTAX.findall(printed)))[:MOST_CLUES]:
        path = "" if origin == "bash" else code.own_path(origin)
        if path in code.scripts and run("bash -O extglob -n", code.scripts[path or ""].source, 1000).stderr:
            yield f"{f'`{path}`' if path else 'its command'} has a syntax error"
    for name, why in NOT_EXECUTABLE.findall(printed):
        if (path := code.own_path(name)) and code.mentions(name):
            if why != "Permission denied" and path in code.texts:
                yield f"`{path}` can't be executed; look at its `#!` line, and save it with LF line endings"
            elif not code.files[path].executable and any(each.words[:1] == [name] for each in _stages(code)):
                yield f"`{path}` is not executable; use `chmod +x`, or name its interpreter"
    for path in map("".join, NO_FILE.findall(printed)):
        if code.mentions(path) and not code.own_path(path) and not code.work_may_bring_file(path):
            yield f"there is no file `{path}` in its folder, and no task is to make one; list it in `fixtures`"


def _stages(code: OwnCode) -> Iterator[Stage]:
    return (stage for script in code.scripts.values() for pipeline in script.pipelines for stage in pipeline.stages)


def _python_faults(
    code: OwnCode, sources: list[PythonSource], printed: str, fails: Callable[[str], bool]
) -> Iterator[str]:
    """Find the errors in `printed` that these would raise whatever the work is. `fails` tries a line alone."""
    unparsed = {code.own_path(name) or "" for name in PYTHON_SYNTAX.findall(printed)}
    modules = {name.partition(".")[0] for name in re.findall(r"No module named '?([\w.]+)", printed)}
    members = re.findall(r"module '(\w+)' has no attribute '(\w+)'", printed)
    members += [(module, name) for name, module in re.findall(r"cannot import name '(\w+)' from '(\w+)'", printed)]
    for source in sources:
        who = source.label
        if source.name in unparsed and not source.nodes:
            yield f"{who} has a syntax error"
        for name in sorted(source.undefined_names.intersection(re.findall(r"NameError: name '(\w+)'", printed))):
            yield _never_defined(source, name)
        for module in sorted(modules & source.modules):
            if not code.work_may_bring_module(module) and fails(f"import {module}"):
                yield f"{who} can't import `{module}`"
        for module, name in members:
            is_standard = module in sys.stdlib_module_names and module in source.modules
            is_used = is_standard and re.search(rf"\b{name}\b", source.text)
            if is_used and not code.work_may_bring_module(module) and fails(f"from {module} import {name}"):
                yield f"{who} uses `{module}.{name}`, which doesn't exist"
    for module in sorted(modules):
        if code.mentions(f"-m {module}") and not code.work_may_bring_module(module) and fails(f"import {module}"):
            yield f"Python has no module `{module}`"
