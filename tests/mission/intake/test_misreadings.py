"""Where YAML changes what was typed, a warning names the line."""

import pytest

from mission.errors import Invalid
from mission.intake import document
from tests.support.paths import ROOT


def warnings(tmp_path, text, name="mission.yaml"):
    (tmp_path / name).write_bytes(text.encode())
    return [(each.line, each.problem) for each in document.load(tmp_path / name).warnings]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("text", "line", "problem"),
    [
        ("contains: Fixes issue #42", 1, "`#42` is read as a comment, so the value is only `Fixes issue`"),
        ("contains: a # b", 1, "only `a`"),
        ("sections:\n- Bug #7", 2, "only `Bug`"),
        ("agent: Close\n  issue #42", 2, "only `Close issue`"),
        ("run: grep -q 'issue #42' out", 1, "only `grep -q 'issue`"),
        ("http:\n  contains: #42", 2, "has no value"),
        ("http:\n  contains: null", 2, "no value"),
        ("with:\n  colour: #fff", 2, "has no value"),
        ("run: >\n  test -s out &&\n  true # then\n  grep -q x out", 3, "takes in `grep -q x out`"),
        ("run: >-\n  # first\n  false", 2, "takes in `false`"),
        ('run: "true # first\n  false"', 1, "takes in `false`"),
        ("run: >\n  echo checking\n  grep -q x out", 3, "not a command of its own"),
        ("run: echo checking\n  test -s out", 2, "not a command of its own"),
        ("run: >\n  grep -q \\\n  x out", 2, "escapes a space"),
        ("json: {version: 3.10}", 1, "`3.10` is read as 3.1"),
        ("json:\n  zips: [01234]", 2, "`01234` is read as 1234"),
        ("with: {commit: 1234e5}", 1, "read as 123400000.0"),
        ("with: {id: 0x1F}", 1, "read as 31"),
        ("with: {phone: +4912}", 1, "read as 4912"),
        ("json: 12345678901234567.89", 1, "read as 1.2345678901234568e+16"),
        ("%YAML 1.1\n---\njson: {country: NO}", 3, "`NO` is read as false"),
        ("json_schema: {enum: [3.10]}", 1, "read as 3.1"),
        ("json: {text: yes, please}", 1, "`please` is read as a key"),
        (r'matches: "\bok"', 1, r"`\b` is one invisible character"),
        ("contains: &copy 2024", 1, "anchor"),
    ],
)
def test_a_misread_value_gets_a_warning(tmp_path, text, line, problem, ending):
    ((found_line, found),) = warnings(tmp_path, text.replace("\n", ending) + ending)
    assert found_line == line and problem in found


@pytest.mark.parametrize(
    "text",
    [
        "contains: 'Fixes issue #42' # quoted",
        "contains: ok  # a comment",
        "contains: 3.10",
        "contains: issue#42",
        "attempts: 3 # a comment",
        "run: make #quietly",
        "run: |\n  # first\n  false",
        "run: >  # folded\n  grep -c '#' out &&\n  test ${#x} = $# # last",
        "run: >\n  # first\n\n  false",
        "run: >\n  timeout 5\n  python3 check.py\n  --strict",
        "json: {a: 3.1, b: 0, c: -2, d: True, e: 2024-01-02, f: no, g: '3.10', h: null, i: 1:30}",
        "json_schema: {maximum: 1e6, multipleOf: 0.50}",
        "tasks: {json: {timeout: 1.50}}",
        r'matches: "\\bok\n"',
        "a: &same x\nb: *same",
    ],
)
def test_a_value_that_is_read_as_it_was_typed_gets_none(tmp_path, text):
    assert warnings(tmp_path, text + "\n") == []


def test_json_can_change_a_number_that_stands_for_text(tmp_path):
    assert warnings(tmp_path, '{"a": 3.10,\n"contains": 3.10}', "mission.json") == [(2, "`3.10` is read as 3.1")]


def test_a_negation_that_yaml_would_drop_is_refused(tmp_path):
    with pytest.raises(Invalid, match=r"mission.yaml:2: `!` reads as a YAML tag"):
        warnings(tmp_path, "checks:\n- run: ! grep -q ERROR log\n")


def test_no_example_gets_a_warning():
    files = [*ROOT.glob("examples/*/mission.yaml"), *ROOT.glob("mission/starters/*/mission.yaml")]
    assert files and [each for file in files for each in document.load(file).warnings] == []


def test_validate_and_run_both_warn(project):
    text = """\
objective: Write a note
tasks: {note: {run: echo Fixes issue 7 > note, outputs: note}}
deliverables:
  note:
    file: note
    checks:
      - contains: Fixes issue #42
"""
    project.write({"mission.yaml": text})
    for command in ("validate", "run"):
        assert (
            "mission.yaml:7: deliverables.note.checks[0].contains: `#42`" in project.cli(command, "mission.yaml").stderr
        )


@pytest.mark.parametrize(
    ("check", "problem"),
    [
        ("json_schema: {requierd: [a]}", "`requierd` is no keyword"),
        ("json_schema: {properties: {type: {anyOf: [{minitems: 1}]}}}", "`minitems` is no keyword"),
        ("json_schema: {items: {format: date}}", "`format` is not checked"),
        ("json_schema: {properties: {a: {const: {b: 1}}, format: {}}, x-note: 1}", None),
        ("run: |\n    ! grep -q A f && ! grep -q B f\n    true", "bash goes on"),
        ("run: grep -q A f && test -s f; true", "bash goes on"),
        ("run: test -s f; grep -q A f && test -s f", None),
        ("run: grep -q A f && test -s f || exit 1; test -e f && rm f; true", None),
    ],
)
def test_a_part_of_a_check_that_decides_nothing_gets_a_warning(tmp_path, check, problem):
    found = [each for _, each in warnings(tmp_path, f"checks:\n- {check}\n")]
    assert [problem in each for each in found] == [True] if problem else found == []


def test_a_misspelt_keyword_in_a_models_schema_gets_a_warning(tmp_path):
    task = "tasks:\n  ask: {model: Go, outputs: [a], with: {schema: {requried: [a], properties: {b: {}}}}}\n"
    assert ["`requried` is no keyword" in each for _, each in warnings(tmp_path, task)] == [True]
