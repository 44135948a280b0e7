"""The engine's two front doors: a private Unix socket as the jar's child, or TCP for a jar elsewhere."""

import ipaddress
import os
import shutil
import signal
import socket
import ssl
import sys
import tempfile
import threading
from pathlib import Path

from kgplugin import paths
from kgplugin.engine.service import Service
from kgplugin.errors import InputError

_SHORTEST_TOKEN = 16


def serve_as_child() -> None:
    """Print the socket's path, and serve until standard input closes."""
    folder = tempfile.mkdtemp(prefix="kgplugin-")
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(f"{folder}/engine")
    listener.listen(128)
    print(listener.getsockname(), flush=True)
    # The jar reads no further, and a full pipe would block whoever prints.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    threading.Thread(target=_accept, args=(listener, Service(paths.home()), None), daemon=True).start()
    try:
        sys.stdin.buffer.read()
    finally:
        shutil.rmtree(folder)
        os._exit(0)  # Without waiting for trainings: their checkpoints are on disk.


def serve_tcp(host: str, port: int, token: str, certificate: Path | None, key: Path | None) -> None:
    """Serve until interrupted."""
    if len(token) < _SHORTEST_TOKEN:
        raise InputError(f"The token must have at least {_SHORTEST_TOKEN} characters.")
    family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
    tls = None
    if certificate:
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(certificate, key)
    elif not ipaddress.ip_address(address[0]).is_loopback:
        raise InputError(f"Listening on {host} needs TLS. Give --certificate and --key.")
    listener = socket.create_server(address, family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    print(f"Listening on {host}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    _accept(listener, Service(paths.home(), token), tls)


def _accept(listener: socket.socket, service: Service, tls: ssl.SSLContext | None) -> None:
    # A training's Python code must not hold up each step of a query for the default 5 ms.
    sys.setswitchinterval(0.0005)
    while True:
        connection, _ = listener.accept()
        if tls:
            connection = tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=_converse, args=(service, connection), daemon=True).start()


def _converse(service: Service, connection: socket.socket) -> None:
    with connection:
        service.converse(connection)
