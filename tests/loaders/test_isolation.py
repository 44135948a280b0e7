"""The engine reads files in a child process."""

import signal

import psutil
import pytest

from kgloaders.errors import InputError, KgError
from kgloaders.isolation import stage_isolated
from kgloaders.options import ReadOptions
from kgloaders.read import stage
from kgloaders.report import Report
from kgloaders.staging import Staging
from kgplugin.errors import Cancelled
from tests.loaders.support import column


def readers():
    return [child for child in psutil.Process().children() if "kgloaders.isolation" in child.cmdline()]


def test_the_child_stages_what_this_process_would(cases, tmp_path):
    paths = [next(cases.glob(f"{number}_*")) for number in ("01", "08", "13a", "14", "17")]
    results, fractions = [], []
    for read in stage, stage_isolated:
        report = Report(True, tmp_path / read.__name__)
        with Staging(ReadOptions(skip_invalid=True), report) as staging:
            predicates = staging.predicates
            read(paths, staging, on_progress=fractions.append if read is stage_isolated else float)
            rows = sorted(staging.sql("FROM statements"), key=repr)
            known = predicates.iris, staging.qualifiers, staging.count_by_relation()
        counts = report.read, report.stored, report.skipped, report.notes, report.first_rejects
        results.append((rows, known, counts, report.rejects_path.read_text()))
    assert results[0] == results[1]
    assert 0.5 < fractions[-1] <= 1


def test_bad_input_gives_its_own_error(cases):
    with Staging(ReadOptions()) as staging, pytest.raises(InputError, match=r"08_broken_middle\.nt, line 3"):
        stage_isolated(cases / "08_broken_middle.nt", staging)


def test_a_child_past_its_memory_is_ended(cases):
    with Staging(ReadOptions()) as staging, pytest.raises(InputError, match=r"01_annotations\.ttl needs more memory"):
        stage_isolated(cases / "01_annotations.ttl", staging, memory=2**20)
    assert readers() == []


def test_a_crash_is_an_error(cases):
    def crash(fraction):
        for child in readers():
            child.send_signal(signal.SIGKILL)

    with Staging(ReadOptions()) as staging, pytest.raises(KgError, match=r"crashed \(signal 9\). Nothing was loaded"):
        stage_isolated(cases / "01_annotations.ttl", staging, on_progress=crash)


def test_cancelling_ends_the_child(cases):
    children = []

    def cancel(fraction):
        if children.extend(readers()) or children:
            raise Cancelled("The work was cancelled.")

    with Staging(ReadOptions()) as staging, pytest.raises(Cancelled):
        stage_isolated(cases / "01_annotations.ttl", staging, on_progress=cancel)
    assert not children[0].is_running()


def test_the_engine_loads_on_after_a_refusal(kg, server):
    (server.folder / "import" / "deep.ttl").write_text("<a:s> <a:p> " + "[ <a:b> " * 100_000)
    (server.folder / "import" / "flat.ttl").write_text("<a:s> <a:p> <a:o> .")
    with pytest.raises(InputError, match=r"deep\.ttl is nested more than"):
        kg.wait(kg.call("load", "deep.ttl")[0]["jobId"])
    kg.wait(kg.call("load", "flat.ttl")[0]["jobId"])
    assert column(kg, "MATCH (a)-->(b) RETURN [a.uri, b.uri]") == [["a:s", "a:o"]]
