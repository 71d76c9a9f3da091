"""The damaged copies of each kind of file."""

import csv
import hashlib
import io
import json

import pytest

from mission.domain.records import Blob
from workers.damage import files
from workers.damage.source import Source

TABLE = 'year,note,rain\r\n2012,"wet, and\r\ncold",1226.0\r\n2013,"a ""dry"" one",828.0\r\n2014,,1232.8'
DOCUMENT = '{"total": 19.90, "rows": [{"id": "a\\"]", "ok": true}, {"id": "é", "ok": null}], "none": [], "n": -1e5}'
SAMPLES = {
    "ok.txt": b"ok\n",
    "total.txt": b"5050",
    "zero.txt": b"0\n",
    "empty.json": b"[]",
    "one.json": b'{"a": 1}',
    "one.csv": b"a\n1\n",
    "rain.csv": b"\xef\xbb\xbf" + TABLE.encode(),
    "latin.csv": "ville;pluie\nOrléans;1,5\nSète;2,5\n".encode("latin-1"),
    "data.json": DOCUMENT.encode(),
    "deep.json": b"[" * 5000 + b"]" * 5000,
    "report.md": "# Été\n\nIt is wet: 12 mm.\n\n## Method\n\nWe counted.\n".encode(),
    "zeros.bin": bytes(64),
    "wide.txt": "ok\n".encode("utf-16"),
}


def copies(place, contents):
    """Return each copy's description, with the bytes at its damaged path."""
    blobs = {path: Blob(sha256=hashlib.sha256(data).hexdigest(), size=len(data)) for path, data in contents.items()}
    stored = {blobs[path]: data for path, data in contents.items()}
    found = files.damages(place, blobs, lambda blob, offset, most: stored[blob][offset : offset + most])
    return [(d.change, d.source and stored[d.source][: d.start] + d.new + stored[d.source][d.end :]) for d in found]


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_gets_at_least_five_copies_that_all_differ_and_the_same_each_time(name):
    found = copies(name, {name: SAMPLES[name]})
    assert 5 <= len(found) <= 24 and found == copies(name, {name: SAMPLES[name]})
    assert len({SAMPLES[name], *(data for _, data in found)}) == len(found) + 1


def test_a_table_is_damaged_by_rows_and_values_and_stays_a_table():
    found = dict(copies("rain.csv", {"rain.csv": TABLE.encode()}))
    rows = list(csv.reader(io.StringIO(TABLE, newline="")))
    tables = {change: list(csv.reader(io.StringIO(data.decode(), newline=""))) for change, data in found.items()}
    assert tables['row 2 is dropped (`2012,"wet, and cold",1226.0`)'] == [rows[0], *rows[2:]]
    assert tables["row 4 is there twice (`2014,,1232.8`)"] == [*rows, rows[3]]
    altered = {change: table for change, table in tables.items() if " in row " in change}
    for change, table in altered.items():
        cells = [
            (n, name)
            for n, pair in enumerate(zip(rows, table, strict=True), 1)
            for name, a, b in zip(rows[0], *pair, strict=True)
            if a != b
        ]
        assert [f"in row {n}, under `{name}`" in change for n, name in cells] == [True]
    assert len(altered) > 3


@pytest.mark.parametrize("lines", [1, 3])
def test_json_stays_well_formed_and_keeps_its_layout(lines):
    def parsed(data):
        return [json.loads(line) for line in data.splitlines()]

    original = "\n".join([DOCUMENT] * lines).encode()
    found = [(change, data) for change, data in copies("data", {"data": original}) if "the file" not in change]
    assert len(found) >= 18 and all(parsed(data) != parsed(original) for _, data in found)
    assert all(b"19.90" in data for change, data in found if ".rows[" in change)


def test_a_folder_loses_mixes_up_and_gains_files():
    found = dict(copies("parts/", {"parts/a.txt": b"one\n", "parts/b.txt": b"two\n"}))
    assert found["`parts/a.txt` is missing"] is None
    assert found["`parts/a.txt` has the content of `parts/b.txt`"] == b"two\n"
    assert any("a stray" in change for change in found) and any("in `parts/b.txt`, " in change for change in found)


def test_a_file_over_the_limit_keeps_its_end(monkeypatch):
    monkeypatch.setattr(files, "MOST_READ_BYTES", 100)
    found = copies("a.csv", {"a.csv": b"n,m\n" + b"".join(b"%d,7\n" % n for n in range(200))})
    assert all(data.endswith(b"199,7\n") for change, data in found if "the file" not in change)


@pytest.mark.parametrize(
    ("path", "line", "wanted"),
    [
        ("a.py", "if a < b:  # x == 1", {"if a <= b:  # x == 1", "if a > b:  # x == 1", "if not (a < b):  # x == 1"}),
        ("a.js", 'f("a == b"); // 1', {'f("aX == b"); // 1', ""}),
        (
            "a.go",
            "if ok && n != 0 {",
            {"if (!(ok && n != 0)) {", "if ok || n != 0 {", "if ok && n == 0 {", "if ok && n != 1 {"},
        ),
        ("a.unknown", "limit := 10", {"limit := 11", ""}),
    ],
)
def test_code_is_altered_and_comments_are_not(path, line, wanted):
    assert set(Source(path, line.encode()).alterations(0)) == wanted


def test_every_column_and_every_key_gets_a_wrong_value():
    names = [f"c{number}" for number in range(30)]
    table = "\n".join([",".join(names), *(",".join([str(row)] * 30) for row in range(1, 40))])
    document = json.dumps({"total": 5, "rows": [dict.fromkeys(names, row) for row in range(40)]})
    for place, path, content in [("t.csv", "t.csv", table), ("d/", "d/t.csv", table), ("d.json", "d.json", document)]:
        changes = [change for change, _ in copies(place, {path: content.encode()}) if " becomes " in change]
        assert [name for name in names if not any(change.endswith(f"{name}`") for change in changes)] == []
    assert any(change.endswith("`.total`") for change in changes)
