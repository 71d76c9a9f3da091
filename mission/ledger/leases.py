"""What an attempt writes while it runs. Neither a renewal nor a piece of log is an event."""

from sqlalchemy import Connection, bindparam, delete, func, select, text

from mission.ledger import tables as t

RENEW = text("""
    UPDATE mission.attempts SET lease_until = clock_timestamp() + make_interval(secs => :seconds)
    WHERE token = :token AND takes = :take AND status = CASE WHEN takes = 0 THEN 'running' ELSE 'reported' END
""")
# A commit whose answer was lost is sent again, perhaps with more in it.
APPEND = text("""
    INSERT INTO mission.logs (token, position, data) VALUES (:token, :position, :data)
    ON CONFLICT (token, position) DO UPDATE SET data = excluded.data
""")
FORGET = delete(t.logs).where(t.logs.c.token == bindparam("attempt"))


def renew(connection: Connection, token: str, take: int, seconds: float) -> bool:
    """Whether the holder still has the attempt. `take` is 0 for its worker, and a verifier's own number after."""
    return connection.execute(RENEW, {"token": token, "take": take, "seconds": seconds}).rowcount == 1


def append_log(connection: Connection, token: str, position: int, data: bytes) -> None:
    connection.execute(APPEND, {"token": token, "position": position, "data": data})


def live_log(connection: Connection, token: str, offset: int) -> bytes:
    later = t.logs.c.position + func.length(t.logs.c.data) > offset
    query = select(t.logs.c.position, t.logs.c.data).where(t.logs.c.token == token, later).order_by(t.logs.c.position)
    return b"".join(data[max(offset - position, 0) :] for position, data in connection.execute(query))


def forget_log(connection: Connection, token: str) -> None:
    connection.execute(FORGET, {"attempt": token})
