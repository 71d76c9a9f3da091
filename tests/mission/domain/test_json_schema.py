"""`json_schema` judges as the specification of its draft says."""

import pytest

from mission.domain.check_kinds.check_kind import Placement
from mission.domain.mission_file import Check
from mission.errors import Invalid
from tests.support.missions import first_failure, simple

DRAFT_7 = ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft-07/schema"]


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"multipleOf": 0.01}, "19.99", "19.991"),
        ({"multipleOf": 0.01}, "12345678901234567.89", "12345678901234567.891"),
        ({"maximum": 0.1}, "0.10", "0.10000000000000000001"),
        ({"exclusiveMinimum": 0}, "1e-400", "1e999999999"),
        ({"pattern": r"^\d+$"}, '"123"', r'"123\n"'),
        ({"pattern": r"^\d+$"}, '"123"', r'"\u0661"'),
        ({"pattern": r"^\p{Letter}+$"}, r'"\u00e9"', r'"\ud800"'),
        ({"patternProperties": {"^a$": True}, "additionalProperties": False}, '{"a": 1}', r'{"a\n": 1}'),
        *(({"$schema": name, "dependencies": {"a": ["b"]}}, '{"a": 1, "b": 2}', '{"a": 1}') for name in DRAFT_7),
        ({"$schema": "http://json-schema.org/schema#", "dependencies": {"a": ["b"]}}, "{}", '{"a": 1}'),
        ({"$schema": "https://json-schema.org/draft-04/schema#", "minimum": 1, "exclusiveMinimum": True}, "2", "1"),
        ({"$schema": DRAFT_7[0], "type": "string", "format": "email"}, '"not one"', "1"),
        ({"$schema": "http://json-schema.org/draft-03/schema#", "divisibleBy": 2}, "4", "3"),
    ],
)
def test_it_passes_the_right_value_and_fails_the_wrong_one(schema, right, wrong):
    kind = Check(json_schema=schema).kind
    assert (kind.problem(right, None), bool(kind.problem(wrong, None))) == (None, True)


@pytest.mark.parametrize("name", ["https://example.com/meta", "http://json-schema.org/draft-02/schema#", "draft-07"])
def test_an_unknown_draft_is_refused_but_an_older_missions_history_stands(memory, name):
    with pytest.raises(Invalid, match="no draft that can be checked"):
        memory.run(simple(checks=[{"json_schema": {"$schema": name}}]))
    kind = Check(json_schema={"$schema": name}).kind
    assert list(kind.faults(Placement((), None, rules_version=1))) == []
    with pytest.raises(ValueError, match="no draft"):
        kind.problem("1", None)


def test_a_reference_is_never_fetched(memory, service):
    service.routes["/any"] = {}
    (local := memory.folder / "any.json").write_text("{}")
    for address in (f"{service.url}/any", local.as_uri()):
        status = memory.run(simple("echo 1 > out.txt", [{"json_schema": {"$ref": address}}]))
        assert (first_failure(status)[1], service.requests) == ("error", [])
