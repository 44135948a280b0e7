"""Who may reach the page, and what it does with bad requests."""

import json
import signal
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from kgplugin.errors import InputError
from kgplugin.ui.server import PageServer
from tests.support import everything, towns_with_model


def request(address, body=None, **headers):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.netloc, timeout=120)
    try:
        connection.request("GET" if body is None else "POST", parts.path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def test_only_the_printed_address_works_and_only_from_itself(kg, serving):
    towns_with_model(kg)
    kg.complete.write(limit=1)
    accept, before = json.dumps({"id": kg.prediction.list()[0]["id"], "verdict": "accept"}), everything(kg)
    with serving(kg) as server:
        address, parts = server.address, urlsplit(server.address)
        origin, judge = f"http://{parts.netloc}", f"{address}review/judge"
        for path in "/", "/static/page.js", f"{parts.path[:-2]}/", "/%C3%A9/":
            status, text, _ = request(origin + path)
            assert (status, parts.path in text) == (403, False)
        assert request(f"{origin}/review/judge", accept)[0] == 403
        for headers in {"Host": "rebound.example"}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}:
            assert request(judge, accept, **headers)[0] == 403
        assert request(judge)[0] == 405
        for body in "", "[]", '{"id": 1}', accept.replace("accept", "purge"), b'{"id": "\xff"}':
            assert request(judge, body)[0] == 400
        assert everything(kg) == before

        status, _, headers = request(address, Host="localhost:8000")
        assert (status, headers["Content-Security-Policy"].split(";")[0]) == (200, "default-src 'none'")
        assert request(judge, accept, Origin=origin)[0] == 200
        assert len(kg.verdict.list()) == 1
        with pytest.raises(InputError, match="Cannot listen"):
            PageServer(kg, parts.port)


def test_the_command_listens_on_loopback_until_ctrl_c(kg):
    command = [sys.executable, "-m", "kgplugin", "ui"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert request(process.stdout.readline().strip())[0] == 200
            sockets = psutil.Process(process.pid).net_connections()
            assert [own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
            process.send_signal(signal.SIGINT if signal.getsignal(signal.SIGINT) != signal.SIG_IGN else signal.SIGTERM)
            assert process.wait(60) in (0, -signal.SIGTERM)
        finally:
            process.kill()
