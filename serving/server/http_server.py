"""Run an ASGI application with uvicorn, in a background thread."""

import socket
import threading

import uvicorn
from starlette.types import ASGIApp

_KEEP_ALIVE_SECONDS = 30


class HttpServer:
    """Listens from construction until `close`.

    Args:
        app: The application.
        host: The IPv4 or IPv6 address or the host name to bind.
        port: The port to bind, or 0 for a free port. The attribute `port` is the bound port.
        drain_seconds: How long `close` waits for the requests in progress.

    Raises:
        OSError: If the address cannot be bound.
    """

    def __init__(self, app: ASGIApp, host: str, port: int, drain_seconds: int) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family, backlog=socket.SOMAXCONN)
        # Connections inherit the option. Without it, a response body waits for the headers' delayed ACK.
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port: int = self._socket.getsockname()[1]
        config = uvicorn.Config(
            app,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            headers=[("X-Content-Type-Options", "nosniff")],
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[self._socket]], name="http", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        """Stop listening, and wait for the requests in progress."""
        self._server.should_exit = True
        self._thread.join()
        self._socket.close()
