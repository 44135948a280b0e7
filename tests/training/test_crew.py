"""Two processes on loopback, with gloo."""

import json
import os
import socket
import subprocess
import sys

from torch.distributed import TCPStore

from kgplugin.catalog import archive
from tests.support import create_towns, eventually, train

SCRIPT = "-m", "tests.training.crew_script"
STORES = []


def start_two(*arguments):
    """As torchrun does, but with the meeting point on loopback only."""
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    STORES.append(TCPStore("127.0.0.1", port, is_master=True, master_listen_fd=listener.detach()))
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared |= {"TORCHELASTIC_USE_AGENT_STORE": "True", "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    return [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env=os.environ | shared | {"RANK": str(rank)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]


def output_of(processes):
    outputs = [process.communicate(timeout=240) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    return outputs[0][0]


def test_gradients_equal_the_mean_that_one_process_computes():
    assert output_of(start_two(*SCRIPT, "gradients")) == ""


def test_training_resumes_after_a_worker_is_killed(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    first, second = start_two(*SCRIPT, "train", checkpoint)
    eventually(checkpoint.exists, seconds=120)
    second.kill()
    second.communicate()
    assert "A worker stopped" in first.communicate(timeout=60)[1]
    steps = archive.decode(checkpoint.read_bytes(), "checkpoint")[0]["members"][0]["steps"]
    assert int(output_of(start_two(*SCRIPT, "resume", checkpoint)).split()[-1]) > steps > 0


def test_the_shards_union_equals_the_single_result(kg, cli):
    create_towns(kg, people=1500)
    train(kg)
    command = "complete", "--top-k", 2, "--json"
    alone, together = (
        {(row["source"]["name"], row["type"], row["target"]["name"]) for row in map(json.loads, text.splitlines())}
        for text in (cli(*command).stdout, output_of(start_two("-m", "kgplugin", *command)))
    )
    assert len(alone) > 4096
    assert together == alone
