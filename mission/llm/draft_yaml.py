"""Writes a draft as the YAML file that the person reads and keeps."""

import io

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import LiteralScalarString, walk_tree

from mission.domain.mission_file import Mission
from mission.domain.records import Usage
from mission.domain.values import jsonable


def as_yaml(mission: Mission, usage: list[Usage]) -> str:
    """Write a draft as YAML. The four fields that bound it are always there, even where they have their defaults."""
    bounds = {"intent": mission.purpose, "targets": mission.targets, "freshness": mission.freshness}
    data = {"objective": mission.objective, "author": "model", **bounds, "authority": mission.ceiling}
    data |= {key: value for key, value in jsonable(mission).items() if key not in data}
    # A block can't escape anything, so only plain lines go in one.
    walk_tree(data, {"\n": lambda text: LiteralScalarString(text) if text.replace("\n", "").isprintable() else text})
    yaml, text = YAML(), io.StringIO()
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(data, text)
    return "".join(f"# Drafted by {each}\n" for each in usage) + text.getvalue()
