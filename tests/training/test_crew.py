"""Two processes on loopback, with gloo."""

import ipaddress
import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import psutil
import pytest
import torch
from torch.distributed import TCPStore, distributed_c10d

from kgplugin.catalog import archive
from kgplugin.training import api, crew, messages
from tests.support import create_towns, eventually, train


@pytest.fixture
def under_torchrun(tmp_path):
    """Two processes of crew_script.py as torchrun starts them, but with the meeting point on loopback only."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    store = TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach())
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(store.port), "TORCHELASTIC_USE_AGENT_STORE": "True"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    with ExitStack() as stack:
        processes = []
        for rank in "01":
            command = sys.executable, "-m", "tests.training.crew_script", tmp_path / "checkpoint"
            process = subprocess.Popen(command, env=os.environ | shared | {"RANK": rank}, stderr=subprocess.PIPE)
            processes.append(stack.enter_context(process))
            stack.callback(process.kill)
        yield processes


@pytest.fixture
def no_pickles(monkeypatch):
    """What torch's functions for sending objects use."""
    for name in "_pickler", "_unpickler":
        monkeypatch.setattr(distributed_c10d, name, None)


def test_gradients_are_the_mean_and_training_resumes_after_a_kill(under_torchrun, tmp_path, no_pickles, capfd):
    (first, second), checkpoint = under_torchrun, tmp_path / "checkpoint"
    eventually(lambda: checkpoint.exists() or first.poll() is not None, seconds=240)
    second.kill()
    assert "A worker stopped" in first.communicate(timeout=60)[1].decode()
    steps = archive.decode(checkpoint.read_bytes(), "checkpoint")[0]["members"][0]["steps"]
    with pytest.raises(KeyboardInterrupt), crew.crew(processes=2):
        assert api.resume(checkpoint, minutes=0.05).record.members[0].steps > steps > 0
        raise KeyboardInterrupt
    assert "Traceback" not in capfd.readouterr().err


def test_shards_give_the_single_result_and_stay_on_loopback(kg, kg_bolt, cli, monkeypatch, no_pickles):
    create_towns(kg, people=1500)
    train(kg_bolt)
    sockets, call_on_all, others = {}, crew.call_on_all, set(psutil.Process().children())

    def listing_sockets(*arguments, **keywords):
        for process in {psutil.Process(), *psutil.Process().children()} - others:
            sockets[process] = process.net_connections("inet")
        return call_on_all(*arguments, **keywords)

    monkeypatch.setattr(crew, "call_on_all", listing_sockets)
    rows = map(json.loads, cli("--processes", 2, "complete", "--top-k", 2, "--json").stdout.splitlines())
    together, alone = (
        {(row["source"]["name"], row["type"], row["target"]["name"]) for row in links}
        for links in (rows, kg_bolt.complete.stream(top_k=2))
    )
    assert len(alone) > 4096
    assert together == alone
    assert len(sockets) == 2
    assert all(sockets.values())
    for found in sockets.values():
        assert all(ipaddress.ip_address(one.laddr.ip.removeprefix("::ffff:")).is_loopback for one in found), found
    assert set(psutil.Process().children()) <= others


def test_a_message_holds_only_json_and_tensors():
    table = torch.arange(6.0).view(2, 3)
    arrays = np.arange(6, dtype=np.int32)[::-2], np.empty((0, 2), np.float32), np.array([True, False])
    plain = [None, "text", b"", b"\0", (np.int64(1), -np.inf), {"tuple": [0.1], 2: True}]
    got_plain, got_arrays, got_tensors, nan = messages.decode(
        messages.encode([plain, arrays, [table, table.T], np.nan])
    )
    assert (got_plain, type(got_arrays), np.isnan(nan)) == (plain, tuple, True)
    for got, sent in zip(got_arrays, arrays, strict=True):
        np.testing.assert_array_equal(got, sent, strict=True)
    torch.testing.assert_close(got_tensors, [table, table.T])
    with pytest.raises(TypeError, match="cannot be sent"):
        messages.encode(print)
