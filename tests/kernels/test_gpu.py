"""The Triton kernels: in Triton's interpreter, compiled ahead of time, and on a GPU where there is one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from kgplugin.kernels.edges import Messages
from tests.kernels.awkward import assert_matches_reference, awkward_edges, tied_messages

triton = pytest.importorskip("triton")


def check_against_the_reference(device):
    from kgplugin.kernels.gpu import functions

    torch.manual_seed(0)
    for aggregation in ("sum", "pna"):
        for nodes, count, width, batch, graphs in [
            (5, 60, 5, 2, 1),
            (4, 30, 33, 2, 2),
            (2, 0, 32, 1, 1),
            (4, 400, 8, 3, 1),
        ]:
            messages = Messages(*(tensor.to(device) for tensor in tied_messages(batch, nodes, width)))
            assert_matches_reference(functions, awkward_edges(nodes, count, graphs).to(device), messages, aggregation)


def test_in_the_interpreter():
    # Triton reads this variable when it is imported, so it takes a process of its own.
    command = [sys.executable, "-c", "from tests.kernels.test_gpu import *; check_against_the_reference('cpu')"]
    subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "1"}, cwd=Path(__file__).parents[2], check=True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_on_a_gpu():
    check_against_the_reference("cuda")


@pytest.mark.parametrize(("pna", "capability"), [(False, 80), (True, 90)])
@pytest.mark.parametrize("name", ["gather", "scatter", "finish", "unfinish"])
def test_compiles_ahead_of_time(name, pna, capability):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from kgplugin.kernels.gpu import bags, dense

    kernel = getattr(bags, name, None) or getattr(dense, name)
    constants = {"width": 32, "pna": pna, "EDGES": 4, "LANES": 32, "ROWS": 8, "COLUMNS": 32}
    kinds = {"places": "*i64", "offsets": "*i64", "sender": "*i32", "relation": "*i32"}
    signature = {
        argument.name: "constexpr"
        if argument.is_constexpr
        else "i32"
        if kernel.fn.__annotations__[argument.name] is int
        else kinds.get(argument.name, "*fp32")
        for argument in kernel.params
    }
    source = ASTSource(kernel, signature, {name: value for name, value in constants.items() if name in signature})
    compiled = triton.compile(source, target=GPUTarget("cuda", capability, 32), options={"num_warps": 1})
    assert f"sm_{capability}" in compiled.asm["ptx"]
    assert compiled.asm["cubin"]
