"""What running attempts have printed so far. A live log is not an event."""

import sqlmodel
from sqlalchemy.dialects.postgresql import insert
from sqlmodel import col, func, select

from mission.ledger.sql_session import LedgerSession
from mission.ledger.tables import Logs


def append(session: LedgerSession, token: str, position: int, data: bytes) -> None:
    piece = insert(Logs).values(token=token, position=position, data=data)
    # A commit whose answer was lost is sent again, perhaps with more in it.
    session.exec(piece.on_conflict_do_update(Logs.__table__.primary_key, set_={"data": piece.excluded.data}))


def read(session: LedgerSession, token: str, offset: int) -> bytes:
    pieces = select(Logs.position, Logs.data).where(
        Logs.token == token, Logs.position + func.length(Logs.data) > offset
    )
    found = session.exec(pieces.order_by(col(Logs.position)))
    return b"".join(data[max(offset - position, 0) :] for position, data in found)


def delete(session: LedgerSession, token: str) -> None:
    session.exec(sqlmodel.delete(Logs).where(col(Logs.token) == token))
