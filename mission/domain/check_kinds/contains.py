from mission.domain.check_kinds.check_kind import CheckContext, TextCheck, how_it_starts
from mission.domain.values import Text


class Contains(TextCheck[Text]):
    """`contains: TEXT` passes if the file holds that text."""

    key = "contains"
    guide = "text that the file has to hold."

    def problem(self, text: str, context: CheckContext) -> str | None:
        found = self.value.replace("\r\n", "\n") in text
        return None if found else f"it does not contain {self.value!r}; {how_it_starts(text)}"
