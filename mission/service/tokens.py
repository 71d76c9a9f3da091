"""Named tokens for the dashboard and the API."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from mission.domain.people import ROLES, Actor, Token
from mission.domain.text import one_line, suggestion
from mission.errors import Refused, Unknown
from mission.ledger import tokens
from mission.service.backend import Backend

# The prefix lets a scanner for leaked secrets find one.
PREFIX = "mission_"
SECRET = re.compile(rf"{PREFIX}[0-9a-f]{{64}}")
# Only ASCII and lower case, so that no two names look alike. A system user's name has an `@`, which this can't.
NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,63}")


def token_hash(secret: str) -> str | None:
    """Hash a token, unless it can't be a named one. It has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode()).hexdigest() if SECRET.fullmatch(secret) else None


@dataclass(frozen=True)
class Tokens:
    _backend: Backend
    _by: str

    def add(self, name: str, role: str) -> str:
        """Make a token, and return its secret, which can't be had again."""
        if not NAME.fullmatch(name := name.lower()):
            remedy = "use up to 64 of a-z, 0-9, `_`, `-` and `.`, starting with a letter or a digit"
            raise Refused(f"`{one_line(name)}` can't name a token; {remedy}")
        if (known := next((each for each in ROLES if each == role.lower()), None)) is None:
            raise Refused(f"there is no role `{one_line(role)}`; give one of {', '.join(ROLES)}")
        secret = PREFIX + secrets.token_hex(32)
        with self._backend.ledger().transaction() as session:
            if not tokens.add(session, name, known, token_hash(secret) or "", self._by):
                raise Refused(f"there is a token `{name}` already; first run `mission token remove {name}`")
        return secret

    def listed(self) -> Sequence[Token]:
        with self._backend.ledger().transaction() as session:
            return tokens.listed(session)

    def remove(self, name: str) -> None:
        with self._backend.ledger().transaction() as session:
            if not (NAME.fullmatch(name := name.lower()) and tokens.remove(session, name)):
                names = [each.name for each in tokens.listed(session)]
                remedy = suggestion(name, names, "`mission token list` shows them")
                raise Unknown(f"there is no token `{one_line(name)}`; {remedy}")

    def holder(self, sha256: str) -> Actor | None:
        """Say whose token has this hash. Nothing is cached, so a removal holds at once."""
        with self._backend.ledger().transaction() as session:
            found = tokens.find(session, sha256)
        return Actor(*found) if found else None
