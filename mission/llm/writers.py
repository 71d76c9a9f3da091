"""Who writes the drafts for `mission ask`: a model, or an agent in a small mission of its own."""

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Protocol

from mission.domain.mission_file import Budget
from mission.domain.model_options import ModelOptions
from mission.domain.records import Cost, Usage
from mission.domain.values import Data, jsonable
from mission.errors import MissionError, Refused
from mission.llm.gateway import UNPRICED, Gateway
from mission.llm.metering import Meter
from mission.llm.provider_errors import ModelCallFailed, OverBudget, ProviderDown
from mission.rules.budget import overspent, shortfall

DRAFTING_SECONDS = 600
OUTAGE_PAUSES_SECONDS = (1, 2, 4, 8)
LONGEST_PAUSE_SECONDS = 60
FIRST_TEMPERATURE = 0.2
DRAFT_FILE = "mission-draft.json"
AGENT_PROMPT = f"""\
Don't carry out the request below. Write a draft of a mission for it: save the reply that is described here as
{DRAFT_FILE}. You may read the files in this folder, and try your commands on them."""


class BadDraft(ValueError):
    """What was paid for is no draft. Another try may give one."""


class Writer(Protocol):
    # Whether it is first asked for the short form.
    starts_short: bool
    usage: list[Usage]

    def write(self, instructions: str, prompt: str, schema: Data | None) -> str:
        """Return a draft's text. Raises BadDraft, or MissionError if there is no use in asking again."""


class DraftingBudget:
    """What is left of the mission's budget, as drafts spend it."""

    def __init__(self, budget: Budget) -> None:
        self.budget, self.usage, self._began = budget, list[Usage](), time.monotonic()

    @property
    def seconds(self) -> float:
        """How long the next draft may take."""
        return min(DRAFTING_SECONDS, (self.budget.time or float("inf")) - (time.monotonic() - self._began))

    def left(self) -> Budget:
        """Return the budget for the next draft. Raises MissionError if there is none."""
        budget, used, seconds = self.budget, Cost.total(self.usage), self.seconds
        if key := overspent(budget, used.tokens, used.usd) or ("time" if seconds < 1 else None):
            raise MissionError(f"the drafts have spent the budget; allow more with `--budget {key}=N`")
        tokens, usd = budget.tokens and budget.tokens - used.tokens, budget.usd and budget.usd - used.usd
        return Budget(tokens=tokens, usd=usd, time=int(seconds))


class ModelWriter:
    """Calls a model from this process, and waits out a short outage."""

    starts_short = True

    def __init__(self, name: str, budget: Budget, on_outage: Callable[[ProviderDown], None]) -> None:
        """Check the model's settings. It is not called yet."""
        self._gateway, self._budget, self._on_outage = Gateway(name), DraftingBudget(budget), on_outage
        self._meter = Meter(lambda used, call: (call and shortfall(budget, used, call.least)) or True)
        self.usage = self._budget.usage
        if budget.usd is not None and not self._gateway.model.priced:
            raise Refused(UNPRICED.format(name))

    def write(self, instructions: str, prompt: str, schema: Data | None) -> str:
        # A model with no price is most likely a local one, whose server's temperature is too high for code. It is
        # lowered only for the first try, so that a later one differs.
        lowers_temperature = schema and not (self.usage or self._gateway.model.priced)
        options = ModelOptions(reply_schema=schema, temperature=FIRST_TEMPERATURE if lowers_temperature else None)
        pauses = iter(OUTAGE_PAUSES_SECONDS)
        while True:
            left = self._budget.left()
            send = partial(self._gateway.call, instructions, prompt, left.time or 0, bool(left.usd), True, options)
            try:
                reply = self._meter.call(partial(self._gateway.estimate, instructions + prompt), send, pause=None)
            except OverBudget as error:
                raise MissionError(f"{error}; allow more with `--budget {error.key}=N`") from None
            except ModelCallFailed as error:
                if error.usage is None and options.temperature and "temperature" in str(error):
                    options = ModelOptions(reply_schema=schema)
                    continue
                if error.usage is None:
                    raise
                self.usage.append(error.usage)
                raise BadDraft(str(error)) from None
            except ProviderDown as error:
                self.usage += error.usage
                pause = max(next(pauses, float("inf")), error.outage.retry_seconds)
                if pause > min(LONGEST_PAUSE_SECONDS, self._budget.seconds):
                    raise
                self._on_outage(error)
                time.sleep(pause)
            else:
                self.usage.append(reply.usage)
                return reply.text


class AgentWriter:
    """Has an agent write each draft, as the one deliverable of a mission."""

    starts_short = False

    def __init__(
        self,
        agent: str | None,
        budget: Budget,
        files: Mapping[str, Any],
        run: Callable[[dict[str, Any]], tuple[str, Usage]],
    ) -> None:
        """`files` has the mission's `inputs` and `repository`. `run` returns a mission's one output, and its cost.

        With no `agent`, a pool's first does it.
        """
        self._agent, self._budget, self._files, self._run = agent, DraftingBudget(budget), files, run
        self.usage = self._budget.usage

    def write(self, instructions: str, prompt: str, schema: Data | None) -> str:
        task = {"agent": "\n\n".join([AGENT_PROMPT, instructions, prompt]), "outputs": [DRAFT_FILE], "attempts": 1}
        mission = {
            "objective": "Draft a mission file for `mission ask`",
            **self._files,
            "budget": jsonable(self._budget.left()),
            # Admission judges the draft afterwards, so this check only has to show that there is one.
            "deliverables": {"draft": {"file": DRAFT_FILE, "checks": [{"contains": "{"}]}},
            "tasks": {"draft": task | ({"with": {"agent": self._agent}} if self._agent else {})},
        }
        text, usage = self._run(mission)
        self.usage.append(usage)
        return text
