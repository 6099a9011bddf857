"""Open the port and the index, and run the application on uvicorn."""

import logging
import os
import socket
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from lightning_dupq.errors import DupqError
from lightning_dupq.escaping import printable
from lightning_dupq.search import Index
from lightning_dupq.service.app import create_app
from lightning_dupq.service.guards import TOKEN_VARIABLE, is_loopback


def run(folder: Path, host: str, port: int) -> None:
    """Serve an index until the process is interrupted.

    Args:
        folder: The index.
        host: The address to listen on.
        port: Its port, or 0 for a free one.
    """
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    check_host(host, token)
    index = Index.load(folder)
    with bind(host, port) as listener:
        index.search("Start the encoder, so that the first request does not wait for it.")
        server = create_server(create_app(index, folder.resolve().name, token))
        listener.listen()
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        print(printable(f"Serving {len(index):,} posts at {address}  (Ctrl+C stops)"), flush=True)
        if token:
            print("In a browser, give any user name, and the token as the password.", flush=True)
        # The readers' advice on exports and --columns does not apply to requests.
        logging.getLogger("lightning_dupq.formats").setLevel(logging.ERROR)
        server.run([listener])


def check_host(host: str, token: str) -> None:
    """Refuse to let other machines in without a token.

    Args:
        host: The address to listen on.
        token: What requests must carry, or "".
    """
    if not token and not is_loopback(host):
        raise DupqError(
            f"--host {host!r:.60} would let other machines read and change the index. Set "
            f"{TOKEN_VARIABLE} to a long random token first, or leave out --host."
        )


def bind(host: str, port: int) -> socket.socket:
    """A socket on that address.

    Args:
        host: A name or an address.
        port: A port, or 0 for a free one.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # asyncio sets TCP_NODELAY only where the protocol is named. Without it, replies wait 40 ms.
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        if os.name == "posix":  # so that a restart need not wait for the old connections to expire
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise DupqError(
            f"Cannot listen on {host}, port {port} ({error.strerror}). Choose another --port "
            "or --host."
        ) from error
    return listener


def create_server(app: ASGIApp) -> uvicorn.Server:
    """A server that logs problems, and no requests.

    Args:
        app: As from `create_app`.
    """
    config = uvicorn.Config(
        app,
        http="h11",  # it limits the size of a request's headers
        ws="none",
        log_level="warning",
        access_log=False,
        server_header=False,
    )
    return uvicorn.Server(config)
