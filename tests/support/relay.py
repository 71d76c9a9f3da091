"""`relay.py PORT=SOCKET ...`: offer Unix sockets on TCP ports, inside a network namespace of the test's own."""

import asyncio
import sys
from contextlib import suppress
from functools import partial


async def copy(reader, writer):
    with suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
    writer.close()


async def join(path, reader, writer):
    far_reader, far_writer = await asyncio.open_unix_connection(path)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main():
    pairs = [argument.split("=", 1) for argument in sys.argv[1:]]
    servers = [await asyncio.start_server(partial(join, path), "0.0.0.0", port) for port, path in pairs]
    print("listening", flush=True)
    await asyncio.gather(*(server.serve_forever() for server in servers))


asyncio.run(main())
