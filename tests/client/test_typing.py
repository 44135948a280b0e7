"""The generated methods and rows."""

import inspect
import re
from functools import reduce

import pytest
from mypy import api

from kgplugin.client.generate import sources
from kgplugin.client.methods import Verbs
from kgplugin.client.values import Rows
from kgplugin.errors import InputError
from kgplugin.verbs import VERBS

PROGRAM = """
from kgplugin.client.methods import Verbs

def use(kg: Verbs) -> None:
    score: float = kg.predict("a", "R", top_k=3, direction="IN")[0]["score"]
    kg.query.batch("MATCH", [], model="m")
    kg.predict("a", "R", topk=3)  # call-arg
    kg.predict("a", "R", top_k="3")  # arg-type
    kg.complete.write(types="R")  # arg-type
    kg.complete.stream()[0]["scor"]  # typeddict-item
    kg.model.lists()  # attr-defined
"""


def test_the_generated_files_are_current():
    for path, source in sources().items():
        assert path.read_text(encoding="utf-8") == source, "run: python -m kgplugin.client.generate"


def test_every_verb_is_a_documented_method():
    kg = Verbs(lambda *arguments, **config: (arguments, config))
    for name in VERBS.keys() - {"load"}:
        method = reduce(getattr, name.replace(".import", ".import_").split("."), kg)
        assert method(1, self=2) == ((name, 1), {"self": 2})
        assert inspect.getdoc(method if inspect.ismethod(method) else method.__call__) == inspect.getdoc(
            VERBS[name].load()
        )
    assert inspect.signature(kg.complete.write).parameters["background"].default is False


def test_a_checker_finds_wrong_keywords_and_columns(tmp_path):
    (settings := tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\n[mypy-kgplugin.client.*]\nfollow_imports = silent\n"
    )
    report, _, _ = api.run(["--config-file", str(settings), "--cache-dir", str(tmp_path), "--command", PROGRAM])
    found = [(int(line), code) for line, code in re.findall(r"<string>:(\d+): error: .*\[([\w-]+)\]$", report, re.M)]
    assert found == [(at, line.split("# ")[1]) for at, line in enumerate(PROGRAM.split("\n"), 1) if "# " in line], (
        report
    )


def test_a_wrong_keyword_is_a_type_error_when_it_runs_too(kg_either):
    for call in kg_either.prediction.list, kg_either.load:
        with pytest.raises(TypeError, match="Unknown config key 'limt'") as caught:
            call(limt=1)
        assert isinstance(caught.value, InputError)
    assert kg_either.prediction.list(minConfidence=0.5) == []


def test_a_notebook_gets_a_table_of_text():
    html = Rows({"<b>": "<script>", "file": bytes(5000)} for _ in range(1000))._repr_html_()
    assert (html.count("&lt;script&gt;"), "<script>" in html, "<b>" in html) == (60, False, False)
    assert "5,000 bytes" in html and "Rows: 1,000" in html
    assert Rows()._repr_html_() == "<p>Rows: 0</p>"
