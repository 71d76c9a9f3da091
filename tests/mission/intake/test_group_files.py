"""What admission says of a group, and how the files that list its items are read."""

import pytest

from mission import Invalid
from mission.domain import item_files
from mission.errors import UnplacedFault
from mission.intake.submission import Intake
from tests.support.missions import fan_out, simple

ROWS = [{"id": "a", "place": "Köln, DE"}, {"id": "b", "place": ""}]


def read(memory, source, files=None, **params):
    with Intake(memory.client.home).read(memory.file(source, files), params) as given:
        return given


def from_a_task(run="true", **keys):
    source = fan_out({"from": "items"}, run, needs="list", **keys)
    return source | {"tasks": source["tasks"] | {"list": {"run": "ls > items", "outputs": "items"}}}


def beside(other, source):
    return source | {"tasks": source["tasks"] | other}


@pytest.mark.parametrize(
    ("source", "told"),
    [
        (simple(foreach=[1]), "did you mean `each`?"),
        (fan_out("items.json"), "write a list, `{matrix: {KEY: LIST}}`"),
        (fan_out({"of": "work", "from": "a"}), "it isn't clear what the items are"),
        (fan_out({"from": "a.csv"}), "`a.csv` is neither an input nor an output of one of its `needs`"),
        (beside({"list": {"run": "ls", "outputs": "a"}}, fan_out({"from": "a"})), "add `list` to its `needs`"),
        (beside({"list": {"run": "ls", "outputs": "a"}}, fan_out({"of": "list"})), "`list` is not a group"),
        (beside({"work.a": {"run": "ls", "outputs": "a"}}, fan_out([1])), "kept for that group's members"),
        (beside({"other": {"run": "ls", "outputs": "out/a"}}, fan_out([1])), "`result` is not covered"),
        (simple(each=[1, 2]), "every member would write `out.txt`"),
        (simple(tolerate=1), "`tolerate` is for a group"),
        (fan_out([1], tolerate=0.05), "such as `5%`"),
        (fan_out([1], keep="first"), "the members compete for the same `outputs`"),
        (fan_out([1], "echo {{ item.a-b }}"), 'write "$MISSION_ITEM_A_B"'),
        (fan_out([1], checks={"run": "ls {{ item }}"}), "is not replaced in a command"),
        (fan_out([1], wanted=[{"run": "ls"}, {"reproducible": True}]), "put this in that task's own `checks`"),
        (fan_out([1], checks={"contains": "{{ item | upper }}"}), "`{{ item | upper }}` is not a placeholder"),
        (fan_out({"of": "wrok"}), "there is no task `wrok`; did you mean `work`?"),
        (fan_out(["a", "a"]), "`out/a` overlaps the output `out/a` of `work.a`"),
        (fan_out(["a b"], requires="{{ item }}"), "`a b` can't be a capability"),
        (fan_out({"matrix": {"a": [*range(1000)], "b": [*range(1001)]}}), "it has over 1,000,000 items"),
        (from_a_task(None, fetch="https://{{ item }}.example.org/"), "can't choose a URL's scheme, host or port"),
        (from_a_task(None, fetch="https://example.org{{ item }}"), "can't choose a URL's scheme, host or port"),
        (from_a_task(requires="{{ item }}"), "can't stand in `requires`"),
        (from_a_task(env={"BASH_ENV": "{{ item }}"}), "can't stand in `env`"),
        (from_a_task(edits="{{ item }}"), "can't stand in `edits`"),
        (
            beside({"b": {"each": {"of": "work"}, "fetch": "{{ item }}", "outputs": "b/{{ index }}"}}, from_a_task()),
            "can't choose a URL's scheme, host or port",
        ),
    ],
)
def test_a_fault_has_its_remedy(memory, source, told):
    with pytest.raises(Invalid) as refused:
        read(memory, source)
    assert told in str(refused.value)


def test_neither_a_parameter_nor_an_item_is_read_as_a_placeholder(memory):
    source = fan_out(["{{ index }}{{ params.p }}"], 'echo "$A" > out/0', outputs="out/{{ index }}")
    source["tasks"]["work"]["env"] = {"A": "{{ params.p }} {{ item }}"}
    status = memory.run(source | {"params": {"p": "{{ item }}"}})
    assert memory.output(status.id, "out/0") == "{{ item }} {{ index }}{{ item }}\n"


def test_a_member_gets_only_its_own_share_of_the_inputs_and_files(memory):
    keys = {"inputs": "{{ item }}", "files": "{{ item.stem }}.sh", "outputs": "out/{{ item.name }}"}
    source = fan_out({"files": "in/*"}, 'echo in/* *.sh > "out/$MISSION_ITEM_NAME"', top={"inputs": "in/"}, **keys)
    status = memory.run(source, dict.fromkeys(["in/a.csv", "in/b.csv", "a.sh", "b.sh"], ""))
    assert memory.output(status.id, "out/b.csv") == "in/b.csv b.sh\n"


@pytest.mark.parametrize(
    ("name", "text", "items"),
    [
        ("a.csv", 'id,place\na,"Köln, DE"\nb,\n', ROWS),
        ("a.CSV", "\ufeff\r\nid;place;;\r\na;Köln, DE;;\r\n;;;\r\n\r\nb;;;", ROWS),
        ("a.csv", "sep=;\rid ; place\ra ; Köln, DE\rb;\r", ROWS),
        ("a.tsv", "id\tplace\na\tKöln, DE\nb\t\n", ROWS),
        ("a.csv", "id\n", []),
        ("a.json", '\ufeff[\r\n"a", 1]', ["a", 1]),
        ("a.jsonl", '"a"\r\n\r\n{"b": 1}', ["a", {"b": 1}]),
        ("a", '{"a": 1}\n{"a": 2}\n', [{"a": 1}, {"a": 2}]),
        ("a", "[1, 2]\n", [1, 2]),
        ("a.jsonl", "[\n1,\n2\n]", [1, 2]),
        ("a.txt", '```json\n["a"]\n```\n', ["a"]),
        ("a.txt", "\ufeff[x] a, b \r\n\r\n007", ["[x] a, b", "007"]),
    ],
)
def test_items_are_read_as_people_save_them(name, text, items):
    assert item_files.read(name, text.encode()) == items


@pytest.mark.parametrize(
    ("name", "data", "told"),
    [
        ("a.csv", "id\nKöln".encode("cp1252"), "it is not UTF-8 text"),
        ("a.txt", "a".encode("utf-16-le"), "it holds a NUL character"),
        ("a.csv", b"a,b;c\n1,2;3\n", "could be separated by commas or by semicolons"),
        ("a.csv", b"Stations\nid,place\na,b\n", "line 2 has 2 columns, and the header on line 1 has 1"),
        ("a.csv", b"Stations\nid;place\na;b\n", "its header has one column, and the lines below have semicolons"),
        ("a.csv", b"Stations,\nid,place\n", "line 2 has a value in column 2, which has no name"),
        ("a.csv", b"id,id\n", "has `id` twice"),
        ("a.csv", b'id\n"a\n', "is not CSV"),
        ("a.json", b'{"items": []}', "it is JSON, but not an array"),
        ("a.json", b"[NaN]", "`NaN` is not JSON"),
        ("a.jsonl", b"1\n\n{", "line 3 is not JSON"),
    ],
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(name, data, told):
    with pytest.raises(UnplacedFault) as refused:
        item_files.read(name, data)
    assert told in refused.value.args[0]
