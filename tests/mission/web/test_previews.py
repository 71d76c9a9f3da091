"""Previews of stored files."""

import hashlib
import json

import pytest
from playwright.sync_api import expect

from mission.artifacts import LocalStore
from mission.domain.records import Blob
from mission.web.previews import Previews, Size, diffs, json_text
from tests.support.browser import PHONE, assert_accessible

PRICES = '{"price":19.90,"total":12345678901234567.89}'
CHART = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="40"><rect width="50" height="40"/></svg>'
REPORT = """# Sales

![The chart][chart] See [the rows](../data/all%20rows.csv#top), [the source][source],
[a note](gone.md) and [the end](#the-end).

{}

## The end

[chart]: ./chart.svg
[source]: https://example.com/source
""".format("\n\n".join(["More."] * 40))


@pytest.fixture
def preview(tmp_path):
    def preview(path, content, **options):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "file").write_bytes(data)
        blob = Blob(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
        return Previews(LocalStore({blob.sha256: tmp_path / "file"}), "id", {"b.png": blob}).preview(
            path, blob, {}, **options
        )

    return preview


def test_deliverables_show_their_stored_values_and_lead_to_each_other(page, project, web):
    rows = "id,amount\n" + "".join(f"{n:05},{n}.10\n" for n in range(1, 1201))
    files = {"docs/report.md": REPORT, "docs/chart.svg": CHART, "data/all rows.csv": rows, "data/prices.json": PRICES}
    names = dict(zip(["report", "chart", "rows", "prices"], files, strict=True))
    mission = {
        "objective": "Report on the sales",
        "deliverables": {name: {"file": path, "checks": [{"matches": "."}]} for name, path in names.items()},
        "tasks": {"work": {"run": "cp -r given/* .", "files": "given/", "outputs": [*files]}},
    }
    mission_id = project.run(mission, {f"given/{path}": text for path, text in files.items()}).id
    project.cli("report", mission_id, "--out", "report.html")
    for url in ((project.folder / "report.html").as_uri(), f"{web.url}/missions/{mission_id}"):
        page.goto(url)
        expect(page.locator("#deliverable-prices pre")).to_contain_text('19.90, "total": 12345678901234567.89')
        expect(page.locator("#deliverable-rows td").nth(1)).to_have_text("1.10")
        expect(page.locator("#deliverable-rows")).to_contain_text("only its first 100 rows")
        report = page.locator(".markdown")
        assert (
            report.get_by_alt_text("The chart").evaluate("image => image.decode().then(() => image.naturalWidth)") == 90
        )
        expect(report.get_by_role("link", name="the source")).to_have_attribute("href", "https://example.com/source")
        expect(report).to_contain_text("a note [gone.md is not among these files]")
        page.locator("#deliverable-report").get_by_label("Enlarge").press("Space")
        assert report.evaluate("box => box.clientHeight > 900 && box.clientHeight === box.scrollHeight")
        assert_accessible(page)
        report.get_by_role("link", name="the end").press("Enter")
        expect(report.get_by_role("heading", name="The end")).to_be_in_viewport()
        report.get_by_role("link", name="the rows").press("Enter")
        expect(page.get_by_role("cell", name="00001")).to_be_in_viewport()

    page.get_by_role("link", name="Next part").first.click()
    expect(page.locator("tr")).to_have_count(201)
    expect(page.locator("th")).to_have_text(["id", "amount"])
    page.get_by_role("link", name="Stored text").click()
    expect(page.locator("main pre")).to_contain_text("01001,1001.10")
    page.set_viewport_size(PHONE)
    page.get_by_role("link", name="Report on the sales").click()
    page.get_by_role("link", name="Read the rest").click()
    expect(page.locator("td").first).to_have_text("00101")
    page.goto(f"{web.url}/missions/{mission_id}/tasks/work")
    page.get_by_label("Open docs/report.md").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("docs/report.md")
    expect(page.get_by_alt_text("The chart")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert_accessible(page)


def test_json_is_only_indented():
    text = r'{"a":1e400,"a":-0.0,"b":[[],{},"\u00e9\",:{ "],"c":' + "9" * 5000 + "}"
    assert "".join(json_text.indent(text, 10**5).split()) == text.replace(" ", "")
    value = {"a": [1, [], {"b": {}}], "c": "x y"}
    assert json_text.indent(json.dumps(value), 10**5) == json.dumps(value, indent=2)
    assert json_text.indent("[" * 400 + "]" * 400, 10**5) is json_text.indent('{"a": 1 2}', 10**5) is None


@pytest.mark.parametrize(
    ("path", "content", "table"),
    [
        (
            "a.CSV",
            '\ufeffa,b\r\n007,"x,\n""y"""\r\n\r\n1,2,3\r\n',
            [["a", "b", ""], ["007", 'x,\n"y"'], ["1", "2", "3"]],
        ),
        ("a.csv", b"a;b\n1,50;\xe9\n", [["a", "b"], ["1,50", r"\xe9"]]),
        ("a.tsv", 'a\tb\n"1\t 2\n'.encode("utf-16"), [["a", "b"], ['"1', " 2"]]),
        (
            "a.jsonl",
            '{"a":1.10,"b":"x"}\n{"a":"1.10","c":{"d":[1e2]}}',
            [["a", "b", "c"], ["1.10", "x", ""], ['"1.10"', "", '{"d":[1e2]}']],
        ),
        ("a.csv", 'a,b\n1,2\n"open,3\n', None),
        ("a.jsonl", '{"a":1,"a":2}\n', None),
        ("a.jsonl", '{"a":1}\n[2]\n', None),
    ],
)
def test_a_table_has_the_stored_text_and_a_doubtful_one_is_shown_as_text(preview, path, content, table):
    shown = preview(path, content)
    assert shown.rest is None
    assert [shown.content.heading, *shown.content.rows] == table if table else shown.content == content


def test_the_parts_of_a_file_add_up_to_it(preview):
    rows = [[f"{n}é", "two\nlines"] for n in range(50)]
    files = {
        "a.csv": "\ufeffn,text\n" + "".join(f'{n},"{text}"\n' for n, text in rows),
        "a.txt": "é" * 300 + "\nx\n" * 99,
    }
    for path, content in files.items():
        parts = [preview(path, content, size=Size(101, 7))]
        while parts[-1].rest:
            parts.append(preview(path, content, size=Size(101, 7), start=parts[-1].rest))
        if path == "a.csv":
            assert [row for part in parts for row in part.content.rows] == rows
        else:
            assert "".join(part.content for part in parts) == content


def test_a_small_document_makes_no_large_page(preview):
    links = f"[a]: http://x/{'y' * 20_000} '{'z' * 9000}'\n\n" + "[a] ![a] " * 3000
    cells = ("|a" * 250 + "\n" + "|-" * 250 + "\n" + "x\n" * 250 + "\n") * 40
    assert len(preview("a.md", links).content) < 200_000 and preview("a.md", cells).kind == "text"
    assert 0 < preview("a.md", "![](b.png)" * 600).content.count("<img") < 512


def test_a_removed_line_is_not_taken_for_a_files_name():
    patch = "--- a/q.sql\n+++ b/q.sql\n@@ -1,2 +1 @@\n--- why\n go\n--- a/r\n+++ b/r\n"
    kinds = ["file-name", "file-name", "hunk", "removed", "", "file-name", "file-name"]
    assert [kind for kind, _ in diffs.lines(patch)] == kinds
