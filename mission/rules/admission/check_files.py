"""Keeps an untrusted plan from changing what a task's check runs, which would change the check itself.

The rules see no file's content, so they can't tell what a script imports. Whatever it might, counts.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from mission.domain.paths import with_parents, within
from mission.domain.values import canonical, digest, jsonable
from mission.rules import graph
from mission.rules.rule_set import Plan

# Programs and words of the shell that read only the files that they are given.
PLAIN = re.compile(
    r"\[\[?|:|\}|test|true|false|exit|echo|printf|set|fi|done|[ef]?grep|cmp|diff|cat|head|tail|wc|sort|uniq|cut|tr|jq"
    r"|seq|stat|sleep|(sha\d+|md5)sum"
)
FIRST_WORD = re.compile(
    r"(?:^|[;&|(`\n])[ \t]*+(?:(?:if|then|elif|else|while|until|do|!|\{|\w+=\w*)\s+)*+([^\s;&|()]+)"
)
# The script that a command starts, with an interpreter or by its path.
SCRIPT = re.compile(
    r"(?:^|[;&|(\n])\s*(?:(?:(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl|php|Rscript|source|\.)(?: +-\w+)* +"
    r"|(?=\.?\w*/))[\"']?([\w./+@-]+)"
)
COMPARISON = re.compile(r"\b(?:diff|cmp|grep +-\w*f|sum +(?:-c|--check))\b[^;&|\n]*")
DATA = re.compile(r".*\.(txt|csv|tsv|jsonl?|md|html|log|png|jpe?g|svg|pdf|parquet|xlsx)|[^.]*[^./]", re.IGNORECASE)
SETTINGS = re.compile(r"(gnu)?makefile|(gem|rake|just)file|(package|composer|deno|.*config.*)\.json|cmakelists\.txt")
NOT_THE_WORK = ("checks", "attempts", "timeout", "priority", "approval")
MOST_NAMED = 3


def changed_check_files(old: Plan, new: Plan, in_doubt: set[str]) -> Iterator[str]:
    """A check keeps the files that it may run or compare with, and gets none that could stand in for one."""

    @cache
    def is_made_alike(name: str) -> bool:
        upstream = graph.reachable([name], lambda each: old[each].task.needs)
        return all(each in new and _work(old, each) == _work(new, each) for each in upstream)

    for name in (name for name in old if name in new):
        checks = [check for check in old[name].task.checks if check.kind.runs_code]
        if not checks:
            continue
        before, after = _folder(old, name), _folder(new, name)
        remade = {path for path, maker in before.items() if maker in old and maker != name and not is_made_alike(maker)}
        changed = remade | {path for path in before.keys() | after.keys() if before.get(path) != after.get(path)}
        # Its own script is the work, which a new plan is there to mend.
        work = _scripts(old[name].task.run or "") & old[name].files.keys()
        for check in checks:
            given = {*old[name].files} - work
            # A plugin may run anything in its folder, and its parameters may name files.
            command = check.kind.script or f"{check.kind.key} {canonical(check.params)}"
            found = [path for path in sorted(changed) if _matters(path, command, given, work, remade)]
            if found and check.hidden:
                yield f"`{name}` changes a file that a hidden check may use"
            elif found:
                paths = ", ".join(f"`{path}`" for path in found[:MOST_NAMED]) + ", ..." * (len(found) > MOST_NAMED)
                yield f"`{name}` changes {paths}, which its check `{check.kind.label}` may use"


def _work(plan: Plan, name: str) -> str:
    keys = {key: value for key, value in jsonable(plan[name].task).items() if key not in NOT_THE_WORK}
    return digest([keys, plan[name].files])


def _folder(plan: Plan, name: str) -> dict[str, object]:
    """Map each path that a plan puts in the folder of a task's checks to its bytes, or to the task that makes it."""
    planned = plan[name]
    made = {path: maker for maker in (*planned.task.needs, name) for path in plan[maker].task.outputs}
    return {**planned.files, **made}


def _matters(path: str, command: str, given: set[str], work: set[str], remade: set[str]) -> bool:
    runs_code = not all(PLAIN.fullmatch(word) for word in FIRST_WORD.findall(re.sub(r"'[^']*'|\d*>&\d", "", command)))
    may_be_code = not DATA.fullmatch(path) or bool(SETTINGS.fullmatch(posixpath.basename(path).lower()))
    if path in remade:
        # What comes from upstream is mostly the data that is worked on.
        decides = path in _scripts(command) or _names(" ".join(COMPARISON.findall(command)), path)
        return decides or (runs_code and may_be_code)
    return _names(command, path) or (runs_code and path not in work and (path in given or may_be_code))


def _scripts(command: str) -> set[str]:
    paths = {posixpath.normpath(path) for path in SCRIPT.findall(command)}
    return paths | {f"{path.replace('.', '/')}.py" for path in paths}


def _names(command: str, path: str) -> bool:
    """Whether a word of the command may stand for the path: as it is, as a folder, a pattern or a module."""
    words = [*re.findall(r"[\w./+@*?-]+", command), *map("".join, re.findall(r"\"([^\"]+)\"|'([^']+)'", command))]
    forms = {*with_parents(path), posixpath.basename(path), path.removesuffix(".py").replace("/", ".")} - {""}
    return any(
        within(word, path) or any(fnmatchcase(form, word) for form in forms) for word in map(posixpath.normpath, words)
    )
