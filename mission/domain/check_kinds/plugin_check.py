from mission.domain.check_kinds.check_kind import CheckContext, CheckKind
from mission.domain.records import Evidence
from mission.domain.values import Text


class PluginCheck(CheckKind[Text]):
    """`plugin: NAME` passes if the operator's `@check` function returns True."""

    key = "plugin"
    options = ("file", "with")
    sees_effects = True
    runs_code = True

    def run(self, context: CheckContext) -> Evidence:
        return context.call_plugin(self.value)
