"""Machines unlike this one: containers, faulty GPUs, other systems, full disks and terminals."""

import json
import os
import platform
import pty
import resource
import subprocess
import sys
from functools import partial

import psutil
import pytest
import torch

from kgplugin import cgroups
from kgplugin.cli import output
from kgplugin.drafts import draft_of
from kgplugin.errors import InputError
from kgplugin.graph import tensors
from kgplugin.kernels import operations, probe, reference
from kgplugin.local.settings import server_settings
from kgplugin.local.tools import plugin_jar
from kgplugin.memory import free_memory, require_memory, total_memory
from tests.simulated_gpu import simulated_gpu

MB = 2**20
V2 = "cgroup2 cgroup2 rw", "0::"
V1 = "cgroup cgroup rw,memory", "0::/\n3:cpu:/other\n4:memory:"
CONTAINERS = {
    "version 2": (
        (*V2, "/", "/"),
        {"memory.max": 100 * MB, "memory.current": 90 * MB, "memory.stat": f"anon 1\ninactive_file {30 * MB}"},
    ),
    "version 2, limited by a parent": (
        (*V2, "/", "/pod/app"),
        {"pod/memory.max": 100 * MB, "pod/memory.current": 60 * MB}
        | {"pod/app/memory.max": "max", "pod/app/memory.current": MB},
    ),
    "version 1, with its own part mounted": (
        (*V1, "/docker/1f", "/docker/1f"),
        {"memory.limit_in_bytes": 100 * MB, "memory.usage_in_bytes": 90 * MB}
        | {"memory.stat": f"total_active_file {10 * MB}\ntotal_inactive_file {20 * MB}"},
    ),
    "version 1, limited by a hidden parent": (
        (*V1, "/pod/1f", "/pod/1f"),
        {"memory.limit_in_bytes": 2**63 - 4096, "memory.usage_in_bytes": 60 * MB}
        | {"memory.stat": f"hierarchical_memory_limit {100 * MB}"},
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_containers_limit_binds(name, tmp_path, monkeypatch):
    (system, membership, root, own), files = CONTAINERS[name]
    files = {f"groups/{file}": text for file, text in files.items()}
    files["cgroup"] = membership + own
    files["mountinfo"] = f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:3 {root} {tmp_path}/groups ro shared:4 - {system}"
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(f"{text}\n")
    monkeypatch.setattr(cgroups, "PROC", tmp_path)
    assert (total_memory(), free_memory()) == (100 * MB, 40 * MB)
    assert server_settings("5.26.30", 1)["server.memory.pagecache.size"] < 100 * MB
    with pytest.raises(InputError, match="needs about"):
        require_memory(41 * MB, "this")


def test_without_control_groups_the_memory_is_the_hosts(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "PROC", tmp_path)
    assert total_memory() == psutil.virtual_memory().total


@pytest.fixture
def gpu(monkeypatch):
    """A simulated GPU that has not been probed."""
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Simulated")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 0))
    probes = tensors._probe_gpu, probe.triton_fault
    for cached in probes:
        cached.cache_clear()
    with simulated_gpu():
        yield
    for cached in probes:
        cached.cache_clear()


def failing(calls, message, *_, **__):
    calls.append(message)
    raise RuntimeError(message)


def test_a_gpu_that_is_too_old_is_tried_once(gpu, monkeypatch):
    calls, fault = [], "CUDA error: no kernel image is available for execution on the device"
    monkeypatch.setattr(torch, "ones", partial(failing, calls, f"{fault}\nCUDA kernel errors might be reported later."))
    assert tensors.choose_device().type == "cpu"
    assert probe.describe_device() == f"cpu. The CPU is used, because torch cannot use the GPU: {fault}."
    assert probe.device_note("cpu") is None
    with pytest.raises(InputError, match="no kernel image"):
        tensors.choose_device("cuda")
    assert len(calls) == 1


def test_a_gpu_that_was_full_is_tried_again(gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(torch, "ones", partial(failing, [], "CUDA error: out of memory"))
        assert "out of memory" in probe.device_note()
    assert tensors.choose_device().type == "cuda"


@pytest.mark.parametrize("compiles", [True, False])
def test_without_a_compiler_the_gpu_runs_plain_torch(gpu, monkeypatch, compiles):
    functions, calls = pytest.importorskip("kgplugin.kernels.gpu.functions"), []
    launch = (lambda *_: calls.append(1)) if compiles else partial(failing, calls, "Failed to find C compiler.")
    monkeypatch.setattr(functions, "_launch_on_bags", launch)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(operations, "_HAS_TRITON", True)
        assert operations._backend(torch.ones(1, device="cuda")) is (functions if compiles else reference)
    assert probe.describe_device().startswith("cuda (Simulated)")
    assert probe.device_note() is None if compiles else "C compiler" in probe.device_note()
    assert len(calls) == 1


@pytest.fixture
def neo4j_home(tmp_path):
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf" / "neo4j.conf").touch()
    return tmp_path


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(("system", "machine", "advice"), [("Windows", "AMD64", "WSL"), ("Darwin", "x86_64", "Linux")])
def test_an_unsupported_system_is_told_so(cli, neo4j_home, monkeypatch, system, machine, advice):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    monkeypatch.setenv("KGPLUGIN_HOME", str(neo4j_home / "home"))
    monkeypatch.delenv("NEO4J_URI", raising=False)
    assert advice in cli("install", neo4j_home, code=1).stderr
    assert files_in(neo4j_home) == ["neo4j.conf"]
    assert advice in json.loads(cli("doctor", "--json", code=1).stdout)["detail"]
    assert advice in cli("db", "start", code=1).stderr


def test_an_install_on_a_full_disk_leaves_nothing(neo4j_home):
    most = plugin_jar().stat().st_size // 2
    done = subprocess.run(
        [sys.executable, "-B", "-m", "kgplugin", "install", neo4j_home],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most, most)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "kgplugin.jar" in done.stderr
    assert files_in(neo4j_home) == ["neo4j.conf"]


def test_a_failed_draft_keeps_the_old_file_and_a_whole_one_its_mode(tmp_path):
    (file := tmp_path / "page.html").write_text("old")
    file.chmod(0o600)
    with pytest.raises(OSError, match="full"), draft_of(file) as draft:
        draft.write_text("half")
        raise OSError("full")
    assert (files_in(tmp_path), file.read_text()) == (["page.html"], "old")
    with draft_of(file) as draft:
        draft.write_text("new")
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


ESCAPES = {"na\x1b[2Jme": "\x1b]0;title\x07\x9b31m\rover"}


@pytest.mark.parametrize("style", ["csv", "json"])
def test_no_escape_reaches_a_terminal(style, monkeypatch):
    screen, terminal = pty.openpty()
    with os.fdopen(terminal, "w", encoding="utf-8") as stdout, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stdout)
        output.show([ESCAPES], style, "")
        print("end", flush=True)
        shown = b""
        while b"end" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    lines = shown.decode().split("\r\n")
    assert all(map(str.isprintable, lines))
    assert json.loads(lines[0]) == ESCAPES if style == "json" else "title" in lines[1]


def test_a_csv_file_keeps_its_text(capsys):
    output.show([ESCAPES], "csv", "")
    assert all(text in capsys.readouterr().out for text in ESCAPES.values())
