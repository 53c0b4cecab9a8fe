"""Serves the benchmark's agents and recorded transcripts, at the address that the TOML files name."""

import socket
import threading

import uvicorn
from starlette.applications import Starlette

from desk.agent import Agent

PORT = 8111


class Server:
    """Serves until the process ends."""

    def __init__(self) -> None:
        try:
            listener = socket.create_server(("127.0.0.1", PORT))
        except OSError as error:
            raise SystemExit(f"cannot listen on port {PORT}: {error.strerror}") from None
        # Without this, every reply waits 40 ms for a delayed acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.application = Starlette()
        server = uvicorn.Server(uvicorn.Config(self.application, log_level="warning", timeout_keep_alive=600))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()

    def add_agent(self, agent: Agent) -> None:
        self.application.mount(f"/{agent.name}", agent.application(f"http://127.0.0.1:{PORT}/{agent.name}/"))
