"""What one agent's calls have used, and whether its mission's budget has room for the next."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import genai_prices

from mission.domain.jobs import Recorder
from mission.domain.records import Cost, Estimate, Shortfall, Usage
from mission.llm.gateway import BYTES_PER_TOKEN
from mission.llm.metering import Hold
from workers.network.reply_usage import CallUsage, price

# For the low count of a first request. Later ones go by what the provider has counted.
MOST_BYTES_PER_TOKEN = 6
LIKELY_REPLY_TOKENS = 1000
PAUSE_SECONDS = 0.5
MOST_MODELS_NAMED = 5


class Account:
    def __init__(self, known: Usage, hold: Hold | None, record: Recorder, needs_prices: bool) -> None:
        self._known, self._hold, self._record, self._needs_prices = known, hold, record, needs_prices
        self.calls, self._stored, self._used = 0, 0, Cost()
        self.unpriced: dict[str, None] = {}
        self._providers: dict[str, None] = {}
        # For each model, from its last call: its tokens for a byte of a request, and its dollars for a token.
        self._rates: dict[str, tuple[float, float | None]] = {}
        self._under_way: list[Estimate] = []
        self._ledger = asyncio.Lock()

    @property
    def usage(self) -> Usage:
        names = {"provider": ", ".join(self._providers), "model": ", ".join([*self._rates][:MOST_MODELS_NAMED])}
        totals = {
            "tokens": min(self._used.tokens, 10**12),
            "usd": min(self._used.usd, 10**9),
        }
        return self._known.model_copy(update=names | totals)

    def lacks_price(self, model: str) -> bool:
        return self._needs_prices and price(genai_prices.Usage(input_tokens=1), model) is None

    def _estimate(self, model: str, size: int) -> Estimate:
        per_byte, paid = self._rates.get(model, (None, None))
        least = int(size * (per_byte or 1 / MOST_BYTES_PER_TOKEN))
        likely = int(size * (per_byte or 1 / BYTES_PER_TOKEN))
        listed = price(genai_prices.Usage(input_tokens=least), model) or 0
        with_reply = price(genai_prices.Usage(input_tokens=likely, output_tokens=LIKELY_REPLY_TOKENS), model) or 0
        # A conversation that the provider has cached costs far less than its list price.
        least_usd = listed if paid is None else min(listed, least * paid)
        return Estimate(
            least=Cost(tokens=least, usd=least_usd), likely=Cost(tokens=likely + LIKELY_REPLY_TOKENS, usd=with_reply)
        )

    @asynccontextmanager
    async def holding(self, model: str, size: int) -> AsyncIterator[Shortfall | None]:
        """Wait until the budget has room for a call, or yield why it never will."""
        call = self._estimate(model, size) if self._hold else Estimate(least=Cost(), likely=Cost())
        self._under_way.append(call)
        try:
            while not (answer := await self._ask(call.least)):
                await asyncio.sleep(PAUSE_SECONDS)
            yield answer if isinstance(answer, Shortfall) else None
        finally:
            self._under_way.remove(call)

    async def _ask(self, least: Cost) -> Shortfall | bool:
        if self._hold is None:
            return True
        async with self._ledger:
            # An attempt has one hold, so it is for all of its calls that are under way.
            estimate = Estimate(least=least, likely=Cost.total(each.likely for each in self._under_way))
            return await asyncio.to_thread(self._hold, self._used, estimate)

    def charge(self, call: CallUsage) -> None:
        self.calls += 1
        self._used = Cost.total([self._used, Cost(tokens=call.tokens, usd=call.usd or 0)])
        self.unpriced |= {call.model: None} if call.usd is None else {}
        self._providers[call.provider] = None
        self._rates[call.model] = (call.tokens_per_byte, call.usd and call.usd / call.tokens)

    async def store(self) -> Shortfall | None:
        """Put the total in the ledger, and say whether the budget is now spent."""
        async with self._ledger:
            if self._stored != self.calls:
                self._stored = self.calls
                await asyncio.to_thread(self._record, self.usage)
        return answer if isinstance(answer := await self._ask(Cost()), Shortfall) else None
