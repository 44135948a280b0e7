"""Ctrl-C in a real command."""

import re
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import click
import pytest

from kgplugin.cli.common import progress_bar
from kgplugin.cli.main import main
from tests.engine.support import blocked_users, holding_locks
from tests.support import eventually, everything, towns_with_model


@pytest.fixture(autouse=True)
def _as_in_a_terminal():
    """A shell's background job ignores the signal, and so would its children."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@contextmanager
def started(*arguments):
    with subprocess.Popen([sys.executable, "-m", "kgplugin", *arguments], stderr=subprocess.PIPE, text=True) as command:
        try:
            yield command
        finally:
            command.kill()


def last_words(command):
    text = command.communicate(timeout=30)[1]
    assert command.returncode == 130, text
    [line] = text.splitlines()
    return line


def test_a_load_that_waits_for_neo4j_stops_and_can_be_finished(kg, tmp_path, monkeypatch):
    (tmp_path / "first.tsv").write_text("a\tR\tb\n")
    (second := tmp_path / "second.tsv").write_text("a\tR\tc\n")
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    kg.load(tmp_path / "first.tsv")
    with holding_locks(kg, "MATCH (n)"), started("load", second) as command:
        eventually(lambda: blocked_users(kg), seconds=60)
        command.send_signal(signal.SIGINT)
        assert last_words(command) == "Interrupted. What was committed stays. Run the same load again to finish it."
        eventually(lambda: not blocked_users(kg))
    assert not list(scratch.iterdir())
    assert kg.load(second)["relationshipsCreated"] == 1


def test_a_completion_names_the_run_that_it_left(kg, cli):
    towns_with_model(kg, "complex")
    before = everything(kg)
    kg.cypher("CREATE (:_Kg:_KgLock)")
    with ExitStack() as stack:
        with holding_locks(kg, "MATCH (n:_KgLock)"):
            command = stack.enter_context(started("complete", "--write", "--top-k", "1"))
            eventually(lambda: blocked_users(kg), seconds=60)
            command.send_signal(signal.SIGINT)
            eventually(lambda: "stopping" in kg.job.list()[0]["message"])
        [run] = re.findall(r"unfinished. `kgplugin undo (\w+)`", last_words(command))
    assert everything(kg) != before
    cli("undo", run)
    assert everything(kg) == before


@pytest.mark.parametrize("fate", ["replaced", "dropped"])
def test_an_interrupt_counts_whatever_a_library_makes_of_it(cli, monkeypatch, fate):
    @click.command()
    def work():
        with progress_bar("Working") as progress:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                if fate == "replaced":
                    raise RuntimeError("Query interrupted") from None
            progress.report(0.5)

    monkeypatch.setitem(main.commands, "work", work)
    assert cli("work", code=130).stderr == "Interrupted.\n"
