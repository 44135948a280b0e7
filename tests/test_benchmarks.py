from importlib import import_module
from pathlib import Path

import pytest

SCRIPTS = sorted(path.stem for path in (Path(__file__).parents[1] / "benchmarks").glob("*.py"))
PEERS = {"versus_pykeen": "pykeen"}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_benchmark_imports(script):
    if script in PEERS:
        pytest.importorskip(PEERS[script])
    assert import_module(f"benchmarks.{script}").__doc__
