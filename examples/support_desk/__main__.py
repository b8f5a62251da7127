"""Starts the support desk: python examples/support_desk. docs/serving.md explains it."""

import argparse
from contextlib import suppress
from socket import socket

import uvicorn


class Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket] | None = None) -> None:
        # uvicorn waits for its responses to end, and an event stream never does. So hang up.
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await super().shutdown(sockets)


parser = argparse.ArgumentParser(description="A support desk with no login, for this machine only.")
parser.add_argument("--port", type=int, default=8000)
port = parser.parse_args().port

print(f"The desk is at http://127.0.0.1:{port}. It has no login.", flush=True)
config = uvicorn.Config("web:web", "127.0.0.1", port, access_log=False, timeout_graceful_shutdown=5)
with suppress(KeyboardInterrupt):
    Server(config).run()
