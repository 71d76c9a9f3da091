"""What an attempt writes while it runs. Neither a renewal nor a piece of log is an event."""

from mission.ledger.connection import Connection

RENEW = """
    UPDATE mission.attempts SET lease_until = clock_timestamp() + make_interval(secs => %(seconds)s)
    WHERE token = %(token)s AND takes = %(take)s AND status = CASE WHEN takes = 0 THEN 'running' ELSE 'reported' END
"""
# A commit whose answer was lost is sent again, perhaps with more in it.
APPEND = """
    INSERT INTO mission.logs (token, position, data) VALUES (%(token)s, %(position)s, %(data)s)
    ON CONFLICT (token, position) DO UPDATE SET data = excluded.data
"""
LIVE_LOG = "SELECT position, data FROM mission.logs WHERE token = %s AND position + length(data) > %s ORDER BY position"


def renew(connection: Connection, token: str, take: int, seconds: float) -> bool:
    """Whether the holder still has the attempt. `take` is 0 for its worker, and a verifier's own number after."""
    return connection.execute(RENEW, {"token": token, "take": take, "seconds": seconds}).rowcount == 1


def append_log(connection: Connection, token: str, position: int, data: bytes) -> None:
    connection.execute(APPEND, {"token": token, "position": position, "data": data})


def live_log(connection: Connection, token: str, offset: int) -> bytes:
    pieces = connection.execute(LIVE_LOG, [token, offset])
    return b"".join(data[max(offset - position, 0) :] for position, data in pieces)


def forget_log(connection: Connection, token: str) -> None:
    connection.execute("DELETE FROM mission.logs WHERE token = %s", [token])
