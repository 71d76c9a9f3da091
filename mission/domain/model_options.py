"""How one call to a model is made."""

from typing import Annotated

from pydantic import AfterValidator, Field

from mission.domain.values import Data, FileModel

LONGEST_NAME = 200


def _valid_name(name: str) -> str:
    provider, colon, model = name.strip().partition(":")
    if not provider or (colon and not model) or len(name) > LONGEST_NAME or len(name.split()) != 1:
        raise ValueError("this can't be a model's name; write one such as `anthropic:claude-sonnet-5-5`")
    return f"{provider.lower()}:{model}" if colon else provider


class ModelOptions(FileModel):
    """A model task's `with`."""

    model: Annotated[str, AfterValidator(_valid_name)] | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    max_tokens: Annotated[int, Field(ge=1, le=10**7)] | None = None
    reply_schema: Data | None = Field(default=None, alias="schema")

    def model_name(self, default: str) -> str:
        """Return the model's whole name. One that is given with no provider has the `default` model's."""
        if not self.model:
            return default
        return self.model if ":" in self.model else f"{default.split(':')[0]}:{self.model}"


DEFAULT_OPTIONS = ModelOptions()
OPTION_KEYS = tuple(field.alias or name for name, field in ModelOptions.model_fields.items())
