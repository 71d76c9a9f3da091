"""What running attempts have printed so far."""

from mission.ledger.connection import LedgerSession

# A commit whose answer was lost is sent again, perhaps with more in it.
APPEND = """
    INSERT INTO mission.logs (token, position, data) VALUES (%(token)s, %(position)s, %(data)s)
    ON CONFLICT (token, position) DO UPDATE SET data = excluded.data
"""
LIVE_LOG = "SELECT position, data FROM mission.logs WHERE token = %s AND position + length(data) > %s ORDER BY position"


def append(connection: LedgerSession, token: str, position: int, data: bytes) -> None:
    connection.execute(APPEND, {"token": token, "position": position, "data": data})


def read(connection: LedgerSession, token: str, offset: int) -> bytes:
    pieces = connection.execute(LIVE_LOG, [token, offset])
    return b"".join(data[max(offset - position, 0) :] for position, data in pieces)


def delete(connection: LedgerSession, token: str) -> None:
    connection.execute("DELETE FROM mission.logs WHERE token = %s", [token])
