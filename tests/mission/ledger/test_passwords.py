"""`migrate` on a Postgres that has rules of its own for passwords."""

import re
import socket
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

NEON = 'Received HTTP code 400 from control plane: {"error":"Neon only supports being given plaintext passwords"}'


@contextmanager
def refusing_hashes(server_socket, message, passwords):
    """Relay to Postgres, but fail a commit that would keep a hashed password, as Neon does. Yield the port."""

    def forward(source, target, is_client):
        has_hash = False
        with suppress(OSError), source:
            while data := source.recv(2**16):
                if is_client and (found := re.search(rb"LOGIN PASSWORD '(.*)'", data)):
                    passwords.append(found[1].decode())
                    has_hash = found[1].startswith(b"SCRAM-SHA-256$")
                elif has_hash and b"COMMIT" in data:
                    query = f"DO $$ BEGIN RAISE '{message}' USING ERRCODE = 'XX000'; END $$\0".encode()
                    data, has_hash = b"Q" + struct.pack("!i", len(query) + 4) + query, False
                target.sendall(data)

    def accept():
        with suppress(OSError):
            while client := listener.accept()[0]:
                (server := socket.socket(socket.AF_UNIX)).connect(str(server_socket))
                for ends in ((client, server, True), (server, client, False)):
                    threading.Thread(target=forward, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize("message", [NEON, "the password is too weak"])
def test_a_password_is_sent_plain_only_to_a_server_that_asks_for_that(fleet, postgres, message):
    ((database,),), sent = fleet.sql("SELECT current_database()"), []
    with refusing_hashes(postgres.home.sockets / ".s.PGSQL.5432", message, sent) as port:
        url = f"postgresql://postgres@127.0.0.1:{port}/{database}?sslmode=disable&gssencmode=disable"
        code = 0 if message == NEON else 2
        done = fleet.cli("migrate", code=code, MISSION_DATABASE_URL=url, MISSION_WORKER_PASSWORD="open sesame")
    assert sent[0].startswith("SCRAM-SHA-256$")
    assert sent[1:] == (["open sesame"] if message == NEON else [])
    assert ("its log may hold them" if message == NEON else message) in done.stderr
