"""Rewrites a script so that a pipeline's result doesn't depend on how much was written to it.

Under `pipefail`, a reader that leaves early, as `grep -q` and `head` do, kills the writer and so fails the pipeline.
That turns `if cat log | grep -q ERROR` round on a long log. Excusing the writer would hide its own failure, so instead
the rest of its output is read and dropped. No line is added, so messages keep their line numbers.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

from workers.bash.syntax import Pipeline, Script, Stage

# Text to be put at an offset.
Insertion = tuple[int, str]

# Linux's limit on one argument.
LONGEST_SCRIPT_BYTES = 2**17 - 1
# These do nothing but write, so no harm comes of cutting one off.
FILTERS = re.compile(
    r"(z|bz|xz|zstd)?cat|gunzip|gzip|[ef]?grep|sed|sort|uniq|cut|tr|fold|head|tail|shuf|paste|nl|od|xxd|hexdump|base64"
)
ENDLESS = re.compile(rb"/dev/(u?random|zero)|(^|\|)\s*(yes\b|tail\b[^|]* (-\w*[fF]|--follow))")
CANNOT_FAIL_LATE = ("echo", "printf", "seq", "yes")

DRAIN = "command -p cat >/dev/null"
# A task's writer may have no end. It gets 5 s and then 1 MB more, so that a slow and quiet one still finishes.
DRAIN_BRIEFLY = "command -p timeout 5 cat >/dev/null"
DRAIN_A_WHILE = DRAIN_BRIEFLY + (
    " || { command -p head -c 1M >/dev/null; ! read -rn1; } || echo "
    "'a command was stopped by a closed pipe, as it went on writing long after its reader had left; "
    "if that is meant, end the pipeline with || true' >&2"
)
OWN_STATUS = "${PIPESTATUS[0]}"
UNLESS_CUT_OFF = "$((PIPESTATUS[0] == 141 ? 0 : PIPESTATUS[0]))"
# With `pipefail`, a match would count as no match if the command that printed it had failed.
STOP_IF_MATCHED = (
    "{ ((PIPESTATUS[-1])) || { echo 'grep found a match, and the command before it failed' >&2; exit 1; }; false; }"
)
SAY_NEGATED = '{ echo "line $LINENO: the command after ! succeeded" >&2; false; }'
# Says that a program is missing even where the script hides its errors, and tests or negates its status.
REPORT_MISSING = (
    "exec {_mission_log}>&2; command_not_found_handle() { "
    'echo "${BASH_SOURCE[1]:-bash}: line ${BASH_LINENO[0]}: $1: command not found" >&$_mission_log; return 127; }; '
)
# For a check that the grammar can't read, and that therefore can't be mended.
STOP_IF_CUT_OFF = (
    'set -T; trap \'[[ " ${PIPESTATUS[*]} " != *" 141 "* ]] || '
    '{ echo "a command was stopped by a closed pipe; have it write to a file" >&2; exit 126; }\' DEBUG EXIT; '
)
LONGEST_CACHED_SCRIPT = 8000


def mended(source: str, is_check: bool) -> str:
    """Return the script that is run in place of `source`. A check's is also kept from passing over a failure."""
    return (_mended if len(source) < LONGEST_CACHED_SCRIPT else _mended.__wrapped__)(source, is_check)


@lru_cache(256)
def _mended(source: str, is_check: bool) -> str:
    if not (is_check or "|" in source):
        return source
    script = Script(source)
    insertions = [(0, REPORT_MISSING)] if is_check and script.is_understood else []
    if is_check and not script.is_understood and re.search(r"(?<!\|)\|(?!\|)", source) and "|| true" not in source:
        insertions.append((0, STOP_IF_CUT_OFF))
    for pipeline in script.pipelines:
        # Nothing depends on the status of these.
        if pipeline.operator != "&" and pipeline.alternative not in ("true", ":"):
            insertions += _of_pipeline(script, pipeline, is_check)
    result, done = bytearray(), 0
    for offset, inserted in sorted(insertions, key=lambda each: each[0]):
        result += script.source[done:offset] + inserted.encode()
        done = offset
    result += script.source[done:]
    return result.decode(errors="surrogateescape") if len(result) <= LONGEST_SCRIPT_BYTES else source


def _of_pipeline(script: Script, pipeline: Pipeline, is_check: bool) -> Iterator[Insertion]:
    first, last = pipeline.stages[0], pipeline.stages[-1]
    # A group around the whole pipeline would leave one status in PIPESTATUS.
    may_group = is_check and b"PIPESTATUS" not in script.source
    is_tested = (
        pipeline.negation or pipeline.is_condition or pipeline.operator == "&&" or pipeline.alternative == "exit"
    )
    tests_a_match = may_group and is_tested and first is not last and last.program in ("grep", "egrep", "fgrep")
    if may_group and pipeline.negation:
        yield pipeline.negation.start_byte, "{ "
    if tests_a_match:
        yield first.start, "{ "
    for stage in pipeline.stages[:-1]:
        yield from _of_writer(stage, bool(ENDLESS.search(script.source[first.start : stage.end])), is_check)
    if tests_a_match:
        yield last.end, f" || {STOP_IF_MATCHED}; }}"
    if may_group and pipeline.negation:
        # `bash -e` goes on after a `! COMMAND` that fails, so only on the last line would that be a check at all.
        is_alone = not (pipeline.is_condition or pipeline.operator or pipeline is script.pipelines[-1])
        yield last.end, f" || {SAY_NEGATED if is_alone else 'false'}; }}"


def _of_writer(stage: Stage, is_endless: bool, is_check: bool) -> Iterator[Insertion]:
    """Wrap a command that writes to a pipe. A `!` keeps `bash -e` from leaving before its status has been looked at."""
    assert stage.pipe
    is_filter, joins_errors = bool(FILTERS.fullmatch(stage.program)), stage.pipe.type == "|&"
    if stage.program in CANNOT_FAIL_LATE or (is_filter and is_endless):
        yield stage.start, "{ ! ( "
        yield stage.pipe.start_byte, f" ); exit {UNLESS_CUT_OFF}; }} "
        return
    may_be_cut_off = is_filter and not is_check
    drain = DRAIN if is_check else DRAIN_BRIEFLY if may_be_cut_off else DRAIN_A_WHILE
    relay = f"{{ command -p cat 2>/dev/null || [[ ! -o pipefail ]] || {drain}; }}"
    yield stage.start, "{ ! " if may_be_cut_off else "{ "
    status = UNLESS_CUT_OFF if may_be_cut_off else OWN_STATUS
    yield stage.pipe.start_byte, f" {'|&' if joins_errors else '|'} {relay}; exit {status}; }} "
