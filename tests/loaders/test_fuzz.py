"""A brief run of the fuzzer. `python -m benchmarks.fuzz` runs it for longer."""

from benchmarks.fuzz import fuzz


def test_damaged_files_are_read_or_refused():
    outcomes, failures = fuzz(range(200))
    assert [(failure.number, failure.name, failure.cause) for failure in failures] == []
    assert min(outcomes["read"], outcomes["refused"]) > 30


def test_another_error_is_a_failure():
    outcomes, failures = fuzz(range(2), readers=["operator:add"])
    assert outcomes == {"failed": 2}
    assert "TypeError" in failures[0].cause
