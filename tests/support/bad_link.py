"""A TCP relay that is slow or fails: python bad_link.py HOST:PORT HOST:PORT [BYTES_A_SECOND]

While the working folder has a file named `outage`, each request gets a 503, and adds a line to that file.
A file named `outage-ADDRESS` does the same to the requests from that address.
"""

import asyncio
import os
import socket
import sys
from contextlib import closing, suppress
from pathlib import Path

_BLOCK = 2**16
_BUSY = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


async def answers(server, client):
    with closing(client), suppress(OSError):
        while block := await server.read(_BLOCK):
            client.write(block)
            await client.drain()


async def serve(listen, target, rate):
    async def relay(requests, client):
        replies, server = await asyncio.open_connection(*target)
        answering = asyncio.create_task(answers(replies, client))
        own = Path(f"outage-{client.get_extra_info('peername')[0]}")
        with closing(server), suppress(OSError):
            while block := await requests.read(_BLOCK):
                with suppress(FileNotFoundError), open(own if own.exists() else "outage", "r+") as count:
                    count.seek(0, os.SEEK_END)
                    count.write("503\n")
                    client.write(_BUSY)
                    break
                server.write(block)
                await server.drain()
                await asyncio.sleep(len(block) / rate)
        await answering

    listener = socket.create_server((listen[0], int(listen[1])))
    # A large buffer would swallow an upload at once.
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BLOCK)
    await (await asyncio.start_server(relay, sock=listener)).serve_forever()


if __name__ == "__main__":
    listen, target, rate = (*sys.argv[1:], "inf")[:3]
    asyncio.run(serve(listen.split(":"), target.split(":"), float(rate)))
