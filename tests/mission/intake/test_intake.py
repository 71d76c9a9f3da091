"""Admission: every fault at once, with its line and its remedy."""

import json

import pytest

from mission import Invalid, Refused
from mission.config.operator_file import Config
from mission.domain.check_kinds import cases
from mission.domain.values import canonical
from mission.intake import submission
from tests.support.missions import simple

CLEAN = """\
objective: Sum the café's sales
inputs: [data/a b.csv]
authority: analyze
deliverables:
  "1":
    file: out/sum.txt
    checks:
      - contains: "1.10"
tasks:
  "on":
    run: "true"
    outputs: [out/sum.txt]
    timeout: 5400
  "no":
    run: "true"
    needs: ["on"]
    outputs: [other]
"""
CASUAL = """\
---
# A comment
Objective: Sum the café's sales

inputs: ./data//a b.csv
fixtures:
authority: Analyze
deliverables:
  1:
    file: ./out/sum.txt
    checks: {contains: 1.10}
tasks:
  on:
    <<: &base {run: true}
    Outputs: out/sum.txt
    timeout: 1h30m
  no: {<<: *base, needs: on, outputs: other}
"""


def read(tmp_path, content, name="mission.yaml"):
    (tmp_path / "data").mkdir(exist_ok=True)
    (tmp_path / "data/a b.csv").write_text("x")
    content = json.dumps(content, indent=1) if isinstance(content, dict) else content
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with submission.Intake(tmp_path / "home").read(tmp_path / name) as given:
        return canonical([given.request, given.plan])


MAY_CALL = {"authority": "communicate"}


def faults(tmp_path, content, name="mission.yaml"):
    with pytest.raises(Invalid) as refusal:
        read(tmp_path, content, name)
    return refusal.value.faults


@pytest.mark.parametrize("text", [CASUAL, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\n\n")])
def test_a_file_as_people_type_it_means_the_same(tmp_path, text):
    assert read(tmp_path, text) == read(tmp_path, CLEAN)


def test_json_means_the_same_as_yaml(tmp_path):
    mission = simple("echo 😀 > out.txt")
    assert read(tmp_path, "\ufeff" + json.dumps(mission, indent="\t"), "m.json") == read(tmp_path, mission)


def test_all_faults_come_at_once_and_nothing_is_started(first_use):
    first_use.forks = True
    first_use.file("""\
objective: many faults
inputs: [../outside, absent.csv]
deliverables:
  uncovered:
    file: nowhere.txt
    checks: [{contains: x}]
  unchecked:
    file: a.txt
tasks:
  a:
    run: "true"
    need: [b]
    outputs: [a.txt]
  b:
    run: "true"
    needs: [a, ghost]
    outputs: [a.txt]
    timeout: soon
  b:
    run: "false"
""")
    expected = [
        (2, "leaves the mission's folder"),
        (2, "`absent.csv` does not exist"),
        (5, "not covered"),
        (7, "no check that counts"),
        (10, "cycle"),
        (12, "did you mean `needs`?"),
        (16, "no task `ghost`"),
        (17, "overlaps the output `a.txt` of `a`"),
        (18, "write a time such as"),
        (19, "duplicate key"),
    ]
    for command in ("validate", "run", "submit"):
        lines = first_use.cli(command, "mission.yaml", code=2).stderr.splitlines()
        assert len(lines) == len(expected), lines
        for number, words in expected:
            assert any(
                words in line and (line.startswith(f"mission.yaml:{number}:") or words == "cycle") for line in lines
            )
    assert not first_use.home.root.exists()


REFUSED = [
    (simple() | {"tasks": {}}, "the plan is empty"),
    (simple() | {"deliverables": {}}, "nothing is asked for"),
    (simple(needs=["work"]), "cycle: work -> work"),
    (simple(checks=[{"reproducible": True}]), "can only veto"),
    (simple(checks=[{"contains": "a", "run": "b"}]), "it has `run` and `contains`"),
    (simple(checks=["true"]), "keys and values"),
    (simple(checks=[{"contains": ""}]), "it is empty"),
    (simple(checks=[{"matches": "(?=a)"}]), "not a regular expression"),
    (simple(checks=[{"json_schema": {"type": "text"}}]), "not a JSON Schema"),
    (simple(checks=[{"contains": "a", "file": "other"}]), "not in this check's folder"),
    (simple(checks=[{"run": "a", "file": "out.txt"}]), "`file` does nothing"),
    (simple(checks=[{"cases": {"run": "cat", "file": "data/a b.csv"}}]), "not a fixture"),
    (
        simple(checks=[{"cases": {"run": "cat", "file": "data/a b.csv"}}], top={"fixtures": "data"}),
        "line 1 is not JSON",
    ),
    (simple(outputs=["out.txt", "/etc/x"]), "leaves the mission's folder"),
    (simple(outputs=["out.txt", "a/../../x"]), "leaves the mission's folder"),
    (simple(outputs=["out.txt", "d/", "d/x"]), "overlaps the output `d/`"),
    (simple(outputs=["out.txt", "data/new"], top={"inputs": ["data/"]}), "overlaps the input"),
    (simple(outputs=["out.txt", "data/"], top={"inputs": ["."]}), "overlaps the input"),
    (simple(files=["data/a b.csv"], top={"fixtures": ["data"]}), "only checks may see"),
    (simple(network=True), "needs `communicate`, above the mission's authority of `propose`"),
    (simple(authority="deploy"), "needs `deploy`"),
    (simple(authority="root"), "'observe'"),
    (simple(attempts=0), "greater than or equal to 1"),
    (simple(attempts=True), "a whole number"),
    (simple(delivers=["reslt"]), "did you mean `result`?"),
    (simple(depends_on=[]), "did you mean `needs`?"),
    (simple("a\0b"), "NUL"),
    (simple(edits=["src/"]), "there is no repository to edit"),
    (simple(top={"repository": {"path": "."}}), "name the top folder of a git repository"),
    (simple(top={"decider": "me"}), "it has to be 'model'"),
    (simple(top={"budget": {"usd": 0}}), "greater than 0"),
    (simple(top={"author": "mcp"}), "it has to be 'person' or 'model'"),
    (simple(checks=[{"review": "good?"}]), "can only veto"),
    (simple(checks=[{"citations": False}]), "checks nothing"),
    (simple(top={"checks": [{"citations": True}]}), "put it on a deliverable or a task"),
    (simple(checks=[{"http": {"url": "localhost:80"}}]), "starts with `https://`"),
    (simple(checks=[{"http": {"url": "http://a", "staus": 200}}]), "did you mean `status`?"),
    (simple(fetch="file:///etc/passwd"), "starts with `https://`"),
    (simple(fetch="http://me:secret@example.com/"), "take the login out"),
    (simple(fetch="http://example.com:port/"), "Port could not be cast"),
    (simple(fetch="http://example.com/", outputs=["out.txt", "more"]), "goes in one file"),
    (simple(model="Write it", accept=404), "`accept` is for `fetch`"),
    (simple(inspect="everything"), "it has to be 'runtime'"),
    (simple(http={"url": "http://example.com/"}), "it needs `communicate`"),
    (simple(http={"url": "http://example.com/", "body": {}}, top=MAY_CALL), "did you mean `json`?"),
    (simple(http={"url": "http://example.com/", "headers": {"A": "b\r\nC: d"}}, top=MAY_CALL), "one line of ASCII"),
    (simple(http={"url": "http://example.com/", "headers": {"Host": "other"}}, top=MAY_CALL), "is none of host"),
    (simple() | {"tasks": simple()["tasks"] | {"idle": {"run": "true"}}}, "can't be verified"),
    (simple() | {"tasks": simple()["tasks"] | {"a b": {"run": "true", "outputs": "x"}}}, "can't be an id"),
    (simple() | {"tasks": ["work"]}, "keys and values"),
    (simple() | {"objective": None}, "`objective` is missing"),
    ("", "the file is empty"),
    ("- a", "this is not a mission"),
    ("a: [", "not YAML"),
    ("a:\n\tb: 1", "indent with spaces"),
    ("a: 1\n---\nb: 2", "single document"),
    ("a: !!python/object/apply:os.system [id]", "YAML tag"),
    (CLEAN.encode("utf-16"), "not UTF-8"),
    ("a: " + "[\n " * 5000 + "]" * 5000, "nests more than"),
    ("a: &a [*a]", "nests more than"),
    ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)), "aliases expand"),
]


@pytest.mark.parametrize(("content", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_one_mistake_gives_one_fault_that_names_it(tmp_path, content, words):
    (fault,) = faults(tmp_path, content)
    assert words in str(fault)


def test_faults_in_json_have_lines_too(tmp_path):
    text = json.dumps(simple(neds=[]), indent="\t").replace('"run":', '"run": "a",\n"run":')
    found = [(fault.line, fault.problem) for fault in faults(tmp_path, text, "m.json")]
    assert found == [(16, "`run` is a duplicate key"), (20, "unknown key `neds`")]


def test_a_link_may_not_lead_out_of_the_folder(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "private").write_text("x")
    (tmp_path / "project/link").symlink_to("../private")
    for inputs in ("link", "."):
        (fault,) = faults(tmp_path / "project", simple(top={"inputs": inputs}))
        assert "a link that leaves" in fault.problem


def test_a_pasted_space_is_named(tmp_path):
    (fault,) = faults(tmp_path, CLEAN.replace("objective: ", "objective:\xa0"))
    assert "line 1 has a no-break space" in fault.remedy


def test_the_operators_file_and_a_cases_file_as_people_type_them(tmp_path):
    def config(text):
        (tmp_path / "m.toml").write_bytes(text.encode())
        return Config.load(tmp_path / "m.toml")

    clean = '[pools.no]\nauthority = "analyze"\ncapabilities = ["gpu"]\nmounts = ["a b"]\n'
    casual = '\ufeff# Café\r\n\r\n[pools.no]\r\nauthority = "Analyze"\r\ncapabilities = "GPU"\r\nmounts = "./a b"'
    assert config(casual) == config(clean)
    with pytest.raises(Refused, match=r"m.toml:4: pools.no.authority: .*'observe'"):
        config(casual.replace("Analyze", "look"))
    with pytest.raises(Refused, match="line 2 has a no-break space"):
        config(clean.replace("authority = ", "authority =\xa0"))

    lines = ["# Doubling\r\n", "\r\n", '{"input": 2, "output": "é"}\r\n']
    assert list(cases.parse(lines)) == [(3, "2", "é")]
    with pytest.raises(ValueError, match=r"line 1 is not JSON.*no comma"):
        list(cases.parse(['{"input": 2, "output": 4},']))


def test_a_script_that_is_not_listed_gets_a_warning(tmp_path, caplog):
    for name in ("work.py", "check.py", "out.txt"):
        (tmp_path / name).touch()
    mission = simple("python3 ./work.py absent.csv > out.txt", [{"run": "python3 check.py out.txt"}])
    read(tmp_path, mission)
    assert [message.partition(".run: ")[2] for message in caplog.messages] == [
        "`work.py` won't be in its folder; if it is needed, add it to its `files`",
        "`check.py` won't be in its folder; if it is needed, add it to `fixtures`",
    ]
    caplog.clear()
    mission["tasks"]["work"]["files"], mission["fixtures"] = "work.py", "check.py"
    read(tmp_path, mission)
    assert caplog.messages == []
