"""Finds the tags from which a project's build may take its version."""

import re

from mission.domain.plans import Tag
from mission.system.git import Git

MOST_SERIES = 16
# Each checkout makes this many empty commits at most.
MOST_DISTANCE = 20_000
VERSION = re.compile(r"\d+(\.\d.*)?$")


def nearest_tags(git: Git, commit: str) -> list[Tag]:
    """List what `git describe` finds among all tags, and in each series such as `v*` or `api/v*`, nearest first."""
    options = (f"--merged={commit}", "--sort=-creatordate", "--format=%(objecttype) %(refname:strip=2)")
    listed = (
        line.split(" ", 1)
        for line in git("for-each-ref", *options, "refs/tags").decode(errors="replace").split("\n")[:-1]
    )
    annotated = {name: kind == "tag" for kind, name in listed}
    series = list(dict.fromkeys(VERSION.sub("[0-9]*", name) for name in annotated))[:MOST_SERIES]
    found: dict[str, Tag] = {}
    for pattern in ["*", *series] if len(series) > 1 else series:
        # Without `--tags`, git passes over the tags that have no annotation.
        for flags in (["--tags"], []):
            described = git.line("describe", "--long", *flags, f"--match={pattern}", commit, ok_codes=(0, 128))
            name, distance, _ = described.rsplit("-", 2) if described else ("", "", "")
            if name in annotated and int(distance) <= MOST_DISTANCE:
                found.setdefault(name, Tag(name=name, distance=int(distance), annotated=annotated[name]))
            if annotated.get(name, True):
                break
    return sorted(found.values(), key=lambda tag: tag.distance)
