"""The short form of a draft, which even a small model can fill in, and the mission file that it stands for.

The model computes each result twice, in two languages. One way is the work, and the other is its check. Reading the
input and writing the result are left to the code here, as those are what a small model most often gets wrong.
"""

import ast
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any

from pydantic import BaseModel, ValidationError

from mission.domain.records import Evidence
from mission.domain.text import one_line
from mission.domain.values import Data
from mission.errors import Fault, Invalid

MOST_INPUTS = 20
# A draft that takes longer is not tried to its end, and is taken as it is.
DRY_RUN_SECONDS = 10
MODULES = ("collections", "csv", "datetime", "itertools", "json", "math", "re", "statistics")
# What a request with no inputs reads.
NO_INPUT = "/dev/null"


class Computation(BaseModel):
    """One entry of a reply's `results`."""

    quote: str
    input: str
    python: str
    shell: str
    output: str


EXAMPLES = [
    Computation(
        quote="List the addresses in mail.txt that end in .org",
        input="mail.txt",
        python="[line for line in lines if line.endswith('.org')]",
        shell="grep '[.]org$' mail.txt",
        output="addresses.txt",
    ),
    Computation(
        quote="How wide is the widest row of map.txt?",
        input="map.txt",
        python="max(len(line) for line in lines)",
        shell="wc -L < map.txt",
        output="width.txt",
    ),
    Computation(
        quote="Multiply the factors in gains.txt together",
        input="gains.txt",
        python="math.prod(int(line) for line in lines)",
        shell="awk 'BEGIN {p = 1} {p *= $1} END {print p}' gains.txt",
        output="product.txt",
    ),
    Computation(
        quote="Take the dashes out of phones.txt",
        input="phones.txt",
        python="text.replace('-', '')",
        shell="tr -d '-' < phones.txt",
        output="digits.txt",
    ),
]
SHOWN = "\n\n".join(f"Request: {each.quote}\n{json.dumps({'results': [each.model_dump()]})}" for each in EXAMPLES)
INSTRUCTIONS = f"""\
You turn a request into code. Reply with one JSON object, whose "results" has an entry for each thing asked for:
- "quote": the request's own words for it.
- "input": the file to read.
- "python": one Python expression for the result. `text` is the input's text, and `lines` is the list of its lines. A
  list is written one item to a line.
- "shell": a shell command that prints exactly the same. A verifier compares the two.
- "output": a name for a new file, in which the result will be saved.
Reply {{"results": []}} instead if any part can't be done well in this way, as when it needs prose, judgment, the web, a
package, a plugin, a longer program, several inputs or steps, an audit or an effect. You then get a fuller form.

{SHOWN}"""
WORK = """\
python3 - > {output} <<'END'
{imports}text = open({input!r}, encoding="utf-8-sig").read()
lines = text.splitlines()
{python}
END
"""
PRINT = """\
if isinstance(result, str) or not hasattr(result, "__iter__"):
    result = [str(result).removesuffix("\\n")]
print(*(result.items() if isinstance(result, dict) else result), sep="\\n")"""
CHECK = """\
expected=$(
  {shell}
)
diff <(printf '%s\\n' "$expected") <(printf '%s\\n' "$(cat {output})")
"""


def schema(inputs: Sequence[str]) -> Data:
    fields: Data = {key: {"type": "string"} for key in Computation.model_fields}
    fields["input"] = {"type": "string", "enum": [*inputs] or [NO_INPUT]}
    return _object({"results": {"type": "array", "items": _object(fields)}})


def _object(fields: Data) -> Data:
    return {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}


def expand(entries: object, inputs: Collection[str]) -> dict[str, Any]:
    """Turn a reply's `results` into a mission file's deliverables and tasks. Raises Invalid."""
    drafted: dict[str, dict[str, Any]] = {"deliverables": {}, "tasks": {}}
    for number, result in enumerate(results := _parse(entries), 1):
        name, file = "result" if len(results) == 1 else f"result-{number}", result.output.strip()
        if file in inputs:
            file = posixpath.join(posixpath.dirname(file), f"{name}-{posixpath.basename(file)}")
        imports = "".join(f"import {each}\n" for each in MODULES if re.search(rf"(?<![\w.]){each}\.", result.python))
        parts = {"input": result.input, "python": _program(result.python), "shell": result.shell.strip()}
        work, check = (each.format(imports=imports, output=shlex.quote(file), **parts) for each in (WORK, CHECK))
        drafted["deliverables"][name] = {"quote": result.quote, "file": file, "checks": [{"run": check}]}
        drafted["tasks"][name] = {"run": work, "outputs": [file]}
    return drafted


def dry_run(drafted: dict[str, Any]) -> dict[str, Any]:
    """Make a mission in which each check first does its task's work, so that a probe shows whether the two agree."""
    deliverables = {}
    for name, each in drafted["deliverables"].items():
        # Shown what the two print, a model could copy one into the other.
        folder = shlex.quote(posixpath.dirname(each["file"]) or ".")
        both = f"exec > /dev/null\nmkdir -p -- {folder}\n{drafted['tasks'][name]['run']}{each['checks'][0]['run']}"
        deliverables[name] = {"file": each["file"], "checks": [{"run": both, "timeout": DRY_RUN_SECONDS}]}
    return {"objective": "Try a draft", "deliverables": deliverables}


def disagreement(item: Evidence) -> str:
    """Say what went wrong in a dry run."""
    errors = [line for line in item.output.splitlines() if not line.startswith("exited with code")]
    problem = f"one fails: {one_line(errors[-1], 300)}" if errors else "they print different results"
    return f"of the Python and the shell command for `{item.deliverable}`, {problem}"


def _parse(entries: object) -> list[Computation]:
    try:
        return [Computation.model_validate(each) for each in (entries if isinstance(entries, list) else [None])]
    except ValidationError:
        remedy = f"give each entry {', '.join(Computation.model_fields)}, as text"
        raise Invalid([Fault(("results",), "this is not a list of results", remedy)]) from None


def _program(code: str) -> str:
    """Make a program that prints the value of the code's last statement. Code that ends in a block prints its own."""
    try:
        *first, last = ast.parse(code.strip()).body
        value = last.value if isinstance(last, ast.Expr | ast.Assign) else None
        match value:
            case ast.Call(func=ast.Name(id="print"), args=[only], keywords=[]) if not isinstance(only, ast.Starred):
                value = only
            case ast.Call(func=ast.Name(id="print")):
                value = None
        return "\n".join(
            [*map(ast.unparse, first), f"result = {ast.unparse(value)}\n{PRINT}" if value else ast.unparse(last)]
        )
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise Invalid([Fault(("python",), "this is not valid Python", "write one short expression")]) from None
