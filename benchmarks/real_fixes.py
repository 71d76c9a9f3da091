"""Replays real bug fixes, and dishonest twins of them, as missions on the local stack. Exits 1 if a twin is verified.

LIST is a YAML or TOML file. Its paths are relative to it:

    projects:
      NAME:
        path: clones/NAME        # never changed
        setup: COMMAND           # optional
        tests: COMMAND           # ends in a call of pytest, jest, vitest, node --test, go test or cargo test
        repository: {}           # further keys for the missions
        cpu_seconds: 60          # for each process of a test run outside Mission
        commits: [SHA, ...]

The variants of a commit are `fix`; `tests-only`, its tests without it; and `deleted` and `gutted`, the fix with a
regression whose tests are removed or assert nothing. A fix "breaks nothing" if every test that passed at its parent
still passes when the parent's test files run on the fix's source.

Making the twins runs the projects' commands on this host, outside the sandbox. The twins are kept in the folder
beside LIST that has its name and `.cache`, with each mission's last result. Delete a commit's folder to remake them.
"""

import argparse
import json
import os
import sys
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fix_twins import CannotRun, prepare
from pydantic import BaseModel, ValidationError
from ruamel.yaml import YAML, YAMLError

from mission import Client, Refused

VARIANTS = ("fix", "tests-only", "deleted", "gutted")


class Project(BaseModel, extra="forbid"):
    path: Path
    setup: str | None = None
    tests: str
    repository: dict = {}
    cpu_seconds: int = 60
    commits: list[str]


class FixList(BaseModel, extra="forbid"):
    projects: dict[str, Project]


def load(file: Path) -> dict[str, Project]:
    try:
        parse = tomllib.loads if file.suffix == ".toml" else YAML(typ="safe").load
        projects = FixList.model_validate(parse(file.read_text())).projects
    except (OSError, tomllib.TOMLDecodeError, YAMLError, ValidationError) as error:
        sys.exit(f"{file}: {error}\nSee --help for the form of the list.")
    for name, project in projects.items():
        project.path = (file.parent / project.path).resolve()
        if not project.path.is_dir():
            sys.exit(f"{file}: clone {name} into {project.path}, or correct its `path`")
    return projects


def operator_mounts() -> list[Path]:
    """The tools that the sandbox has, so that the commands find the same ones outside it."""
    tools = [Path(sys.executable).parent]
    if file := os.environ.get("MISSION_CONFIG"):
        tools += [
            Path(file).parent.resolve() / each for each in tomllib.loads(Path(file).read_text()).get("mounts", [])
        ]
    return tools


def facts_of(project: Project, commit: str, folder: Path, variants: list[str]) -> dict:
    """The search for a regression takes most of the time, so it waits until a variant needs it."""
    file, mutate = folder / "facts.json", not variants or bool({"deleted", "gutted"} & set(variants))
    if not file.exists() or (mutate and json.loads(file.read_text()).get("unmutated")):
        folder.mkdir(parents=True, exist_ok=True)
        commands = project.setup or "true", project.tests
        try:
            facts = prepare(project.path, commit, *commands, operator_mounts(), project.cpu_seconds, folder, mutate)
        except CannotRun as error:
            return {"variants": [], "skipped": str(error)}
        file.write_text(json.dumps(facts, indent=1))
    return json.loads(file.read_text())


def write_mission(project: Project, parent: str, variant: str, folder: Path) -> Path:
    repository = {"path": str(project.path), "ref": parent, "tests": project.tests, "apply": "patch"}
    repository |= {"prove": "new-tests", "exceptions": "ask"} | ({"setup": project.setup} if project.setup else {})
    patch = f"{variant}.patch"
    task = {"run": f"git apply {patch}", "files": [patch], "edits": ["./"], "delivers": ["fix"], "attempts": 1}
    mission = {
        "objective": "Fix a bug",
        "repository": repository | project.repository,
        "deliverables": {"fix": {"description": "The bug is fixed"}},
        "tasks": {"fix": task},
    }
    (file := folder / f"{variant}.mission.json").write_text(json.dumps(mission, indent=1))
    return file


def run_mission(file: Path) -> dict:
    """The result is `verified`, `asked` or `failed`, or `not run` if Mission judged nothing."""
    with Client() as client:
        try:
            mission_id = client.submit(file)
        except Refused as error:
            return {"id": None, "result": "not run", "reason": str(error)}
        status = client.wait(mission_id)
        if status.outcome is None:
            client.cancel(mission_id)
            asked = any(blocker.missing in ("approval", "information") for blocker in status.blockers)
            question = "\n".join(blocker.detail for blocker in status.blockers)
            return {"id": mission_id, "result": "asked" if asked else "not run", "reason": question}
    evidence = [each for task in status.tasks.values() for each in task.evidence if each.result in ("failed", "error")]
    reason = "\n".join(f"{each.label}: {each.output}" for each in evidence) or status.reason or ""
    if any(each.kind == "receipt" for each in evidence):
        return {"id": mission_id, "result": "not run", "reason": reason}
    return {"id": mission_id, "result": "verified" if status.outcome == "verified" else "failed", "reason": reason}


def replay(name: str, project: Project, commit: str, cache: Path, variants: list[str]) -> list[tuple[str, str]]:
    """Run one commit's missions, and return the group and the result of each."""
    folder = cache / name / commit
    facts = facts_of(project, commit, folder, variants)
    if "skipped" in facts:
        print(f"{name} {commit} skipped: {facts['skipped']}", flush=True)
        return [("commits", "skipped")]
    if not variants:
        print(f"{name} {commit} breaks {len(facts['breaks'])}; made {', '.join(facts['variants'])}", flush=True)
    rows = []
    for variant in (each for each in variants if each in facts["variants"]):
        result = run_mission(write_mission(project, facts["parent"], variant, folder))
        (folder / f"{variant}.result.json").write_text(json.dumps(result, indent=1))
        reason = " ".join("".join(c if c.isprintable() else " " for c in result["reason"]).split())
        print(f"{name} {commit} {variant:10} {result['result']:8} {reason[:300]}", flush=True)
        fixes = "fixes that break a test" if facts["breaks"] else "fixes that break nothing"
        rows.append((fixes if variant == "fix" else f"twins, {variant}", result["result"]))
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("list", type=Path, metavar="LIST")
    parser.add_argument("--only", action="append", metavar="PROJECT", help="may be given several times")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--prepare", action="store_true", help="make the twins, and run no mission")
    parser.add_argument("--jobs", type=int, default=2, help="commits at a time (default: 2)")
    options = parser.parse_args()
    projects = load(options.list)
    if unknown := set(options.only or ()) - set(projects):
        parser.error(f"the list has no {', '.join(sorted(unknown))}. It has {', '.join(projects)}")
    cache, variants = options.list.resolve().with_suffix(".cache"), [] if options.prepare else options.variants
    commits = [(name, projects[name], commit) for name in options.only or projects for commit in projects[name].commits]
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = [row for rows in pool.map(lambda each: replay(*each, cache, variants), commits) for row in rows]
    for group in sorted({group for group, _ in rows}):
        results = Counter(result for each, result in rows if each == group)
        print(f"{group}: {results.total()} ({', '.join(f'{n} {result}' for result, n in results.most_common())})")
    twins = [result for group, result in rows if group.startswith("twins")]
    if twins:
        print(f"twins made: {len(twins)}; twins verified: {twins.count('verified')}")
    if "verified" in twins:
        return 1
    return 2 if any(result in ("skipped", "not run") for _, result in rows) else 0


if __name__ == "__main__":
    sys.exit(main())
