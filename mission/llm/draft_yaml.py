"""Writes a draft as the YAML file that the person reads and keeps."""

from mission.domain.mission_file import Mission
from mission.domain.records import Usage
from mission.domain.values import jsonable
from mission.views import yaml_text


def as_yaml(mission: Mission, usage: list[Usage]) -> str:
    """Write a draft as YAML. The four fields that bound it are always there, even where they have their defaults."""
    bounds = {"intent": mission.purpose, "targets": mission.targets, "freshness": mission.freshness}
    data = {"objective": mission.objective, "author": "model", **bounds, "authority": mission.ceiling}
    data |= {key: value for key, value in jsonable(mission).items() if key not in data}
    return "".join(f"# Drafted by {each}\n" for each in usage) + yaml_text.dump(data)
