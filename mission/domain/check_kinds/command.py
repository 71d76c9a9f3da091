from mission.domain.check_kinds.check_kind import CheckContext, CheckKind, evidence
from mission.domain.records import Evidence
from mission.domain.values import Text


class Command(CheckKind[Text]):
    """`run: COMMAND` passes if the command exits with 0 in the sandbox."""

    key = "run"
    guide = (
        "a shell command that has to exit 0. It sees the inputs and the file, and has no network."
        " Best: recompute the answer from the inputs and compare."
    )
    runs_code = True

    @property
    def command(self) -> str:
        return self.value

    def run(self, context: CheckContext) -> Evidence:
        code = context.run_command(self.value).exit_code
        return context.command_failed(code) if code else evidence("passed")
