"""Jobs that never start, and batches that are cancelled."""

import errno

import pytest

from kgplugin.errors import Cancelled, KgError
from kgplugin.operations.train import refuse_while_training
from kgplugin.query.guided import GuidedSets
from kgplugin.runtime import job_table
from kgplugin.runtime.context import Context, Workspace
from kgplugin.runtime.dispatch import dispatch
from kgplugin.runtime.lookup import Lookup
from kgplugin.runtime.patterns import PatternRunner
from kgplugin.runtime.register import Owner, Register
from tests.support import towns_with_model


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


def test_a_failed_launch_frees_the_models_name(tmp_path):
    def launch(job):
        raise RuntimeError("can't start new thread")

    context = Context(None, Workspace(Register(tmp_path), Owner("u", ".", "u")), launch=launch)
    with pytest.raises(RuntimeError):
        context.start_job("train", "m", dict)
    refuse_while_training(context, "m")
    assert [row["status"] for row in job_table.JobTable(tmp_path / "jobs").rows()] == ["failed"]


def test_a_job_that_nobody_takes_up_fails_and_never_runs_late(tmp_path, monkeypatch):
    monkeypatch.setattr(job_table, "_LAUNCH_SECONDS", 0)
    jobs, ran = job_table.JobTable(tmp_path), []
    job = jobs.add("train", "m", ran.append)
    assert jobs.running() == []
    job.run("late")
    assert (jobs.row(job.id)["status"], ran) == ("failed", [])


def test_a_full_disk_leaves_no_job_running_and_no_stray_file(tmp_path, monkeypatch):
    jobs = job_table.JobTable(tmp_path)
    job, before = jobs.add("train", "m", full_disk), set(tmp_path.iterdir())
    monkeypatch.setattr(job_table, "write_atomically", full_disk)
    with pytest.raises(OSError, match="No space"):
        jobs.add("train", "other", dict)
    assert set(tmp_path.iterdir()) == before
    job.run(None)
    assert jobs.row(job.id)["message"] == f"[{KgError.__name__}] [Errno 28] No space left on device"
    assert jobs.running() == []


@pytest.mark.parametrize(("owner", "step"), [(PatternRunner, "plan"), (GuidedSets, "edges_of"), (Lookup, "node")])
def test_a_batch_stops_in_each_of_its_phases(kg, kg_bolt, monkeypatch, owner, step):
    towns_with_model(kg, "complex")
    context, original, calls = kg_bolt.context(), getattr(owner, step), []

    def cancelling(*arguments):
        calls.append(context.progress.cancelled.set())
        return original(*arguments)

    monkeypatch.setattr(owner, step, cancelling)
    items = [{"name": f"p{person}"} for person in range(120)]
    with pytest.raises(Cancelled):
        dispatch(context, "query.batch", ["MATCH ({name: $name})-[:BORN_IN]->(t) RETURN t", items, {"topK": 1}])
    assert 0 < len(calls) <= 32
