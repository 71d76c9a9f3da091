from mission.domain.check_kinds.check_kind import CheckContext, CheckKind, evidence
from mission.domain.records import Evidence
from mission.domain.values import Text


class Confirm(CheckKind[Text]):
    """`confirm: QUESTION` passes if the operator says yes, once every other check has passed."""

    key = "confirm"
    guide = "a question for the operator."
    options = ("file",)
    can_be_symptom = False
    sees_effects = True

    @property
    def question(self) -> str:
        return self.value

    def run_without_work(self, context: CheckContext) -> Evidence:
        return evidence("failed", "the operator can say no")
