"""What one check comes to."""

from typing import NamedTuple

from mission.domain.records import Changed, Observation, Result, Usage


class Finding(NamedTuple):
    # None where the verifier can't tell, and the operator has to.
    result: Result | None
    why: str = ""
    changed: Changed | None = None
    observation: Observation | None = None
    usage: Usage | None = None
