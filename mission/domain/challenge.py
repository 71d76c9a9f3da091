"""What a challenge finds: how many damaged copies of each deliverable its checks catch, and which get through."""

import re
from typing import Annotated

from pydantic import BeforeValidator

from mission.domain.values import Frozen, lowered


def _setting(given: object) -> object:
    text = str(lowered(given)).lower().replace(" ", "")
    if text in ("true", "yes", "on", "false", "no", "off"):
        return text in ("true", "yes", "on")
    if not (re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,2})?%", text) and 0 < float(text[:-1]) <= 100):
        raise ValueError("write `true`, or a share above 0% and up to 100%, such as `80%`")
    return text


# The specification's `challenge`: whether to make one, or the share that has to be caught.
ChallengeSetting = Annotated[bool | str, BeforeValidator(_setting)]


class Miss(Frozen):
    """A damaged copy that was not caught."""

    change: str
    # For a change to a repository: the lines that were damaged, as `path:first-last`.
    lines: str | None = None
    # Why the checks gave no answer, unless they passed.
    error: str | None = None


class Score(Frozen):
    """How one deliverable's checks did. With nothing tried there is no figure, and `problem` says why."""

    tried: int = 0
    caught: int = 0
    missed: list[Miss] = []
    problem: str | None = None
    # The copies that the bounds on count and time left out.
    untried: int = 0
    # The checks that were not run and the files that were not damaged, each with the reason.
    left_out: list[str] = []
    # For a change to a repository: how many of the copies took one hunk back, and how many of those were caught.
    hunks: int | None = None
    hunks_held: int | None = None

    def reaches(self, share: str) -> bool:
        return self.tried > 0 and 10_000 * self.caught >= round(100 * float(share[:-1])) * self.tried

    @property
    def figure(self) -> str:
        if not self.tried:
            return f"no figure, as {self.problem}"
        hunks = f"; {self.hunks_held} of {self.hunks} hunks are held" if self.hunks else ""
        untried = f"; {self.untried:,} more were not tried" if self.untried else ""
        return f"caught {_counted(self.caught, self.tried)}{hunks}{untried}"

    def details(self, most_misses: int | None = None) -> list[str]:
        """Say in words what got through, and what was left out."""
        shown = self.missed[:most_misses]
        lines = [
            f"no answer when {miss.change}: {miss.error}" if miss.error else f"the checks still pass when {miss.change}"
            for miss in shown
        ]
        lines += [f"and {len(self.missed) - len(shown)} more were missed"] if len(self.missed) > len(shown) else []
        if loose := dict.fromkeys(miss.lines for miss in self.missed if miss.lines):
            lines.append(f"changed lines that no test is shown to hold: {', '.join(loose)}")
        return [*lines, *(f"left out: {each}" for each in self.left_out)]


class Challenge(Frozen):
    # Each deliverable that is a file, a folder or a change. An effect has no bytes to damage.
    deliverables: dict[str, Score] = {}

    def reaches(self, share: str) -> bool:
        """Whether each deliverable reaches it alone, so that a strong one can't make up for a weak one."""
        return bool(self.deliverables) and all(each.reaches(share) for each in self.deliverables.values())

    @property
    def figure(self) -> str:
        scores = self.deliverables.values()
        # All changes are one patch, and so have one score.
        distinct = [*(s for s in scores if s.hunks is None), *[s for s in scores if s.hunks is not None][:1]]
        if not (tried := sum(each.tried for each in distinct)):
            return "no damaged copy was tried" + ("" if scores else ", as no deliverable has bytes to damage")
        lacking = sum(not each.tried for each in scores)
        rest = f", with no figure for {lacking} of {len(scores)} deliverables" if lacking else ""
        return f"caught {_counted(sum(each.caught for each in distinct), tried)}{rest}"

    @property
    def counts_alone(self) -> "Challenge":
        """The figures, with nothing that tells what the checks look at."""

        def counts(score: Score) -> Score:
            problem = score.problem and "the reason is for the operator"
            return score.model_copy(update={"missed": [], "left_out": [], "problem": problem})

        return Challenge(deliverables={name: counts(score) for name, score in self.deliverables.items()})

    def lines(self, most_misses: int | None = None) -> list[str]:
        found = []
        for name, score in self.deliverables.items():
            found += [f"{name}: {score.figure}", *(f"  {line}" for line in score.details(most_misses))]
        return found or [self.figure]


def _counted(caught: int, tried: int) -> str:
    # Rounded down, so that 100% means all.
    return f"{caught} of {tried} damaged {'copy' if tried == 1 else 'copies'} ({100 * caught // tried}%)"
