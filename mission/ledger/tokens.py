"""The named tokens. Only the hash of a token's secret is stored."""

from collections.abc import Sequence

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, delete, func, select

from mission.domain.people import Role, Token
from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Tokens


def add(session: LedgerSession, name: str, role: Role, sha256: str, by: str) -> bool:
    """Store a token. Return False if its name is taken."""
    new = insert(Tokens.__table__).values(name=name, role=role, sha256=sha256, added_by=by, added_at=func.now())
    return session.exec(new.on_conflict_do_nothing().returning(col(Tokens.name))).first() is not None


def listed(session: LedgerSession) -> Sequence[Token]:
    return [Token(**row.model_dump(exclude={"sha256"})) for row in session.exec(select(Tokens).order_by(Tokens.name))]


def find(session: LedgerSession, sha256: str) -> tuple[str, Role] | None:
    return session.exec(select(Tokens.name, col(Tokens.role)).where(Tokens.sha256 == sha256)).first()


def remove(session: LedgerSession, name: str) -> bool:
    return session.exec(delete(Tokens).where(col(Tokens.name) == name).returning(col(Tokens.name))).first() is not None
