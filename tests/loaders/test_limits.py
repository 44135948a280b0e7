"""Input past a stated limit is refused before anything is written."""

import pytest

from kgloaders.errors import InputError
from kgloaders.limits import MAX_KEY_BYTES, MAX_NESTING, MAX_RECORD_BYTES, MAX_TYPES
from tests.loaders.support import contents, load, staged


def terms(depth):
    return "<a:s> <a:p> " + "<<( <a:s> <a:p> " * depth + "<a:o>" + " )>>" * depth + " .\n"


def quoted(depth):
    return "<< " * depth + "<a:s>" + " <a:p> <a:o> >>" * depth + " <a:p> <a:o> .\n"


@pytest.mark.parametrize("suffix", ["nt", "ttl"])
@pytest.mark.parametrize("nest", [terms, quoted])
def test_nesting(tmp_path, suffix, nest):
    path = tmp_path / f"deep.{suffix}"
    path.write_text(nest(MAX_NESTING))
    assert staged(path)[1].stored == 1
    for depth in MAX_NESTING + 1, 20_000:
        path.write_text(nest(depth))
        with pytest.raises(InputError, match="nested more than 32 deep"):
            staged(path)


@pytest.mark.parametrize(
    ("name", "opening", "closing"),
    [
        ("deep.jsonld", '{"http://example.org/p": ', "}"),
        ("deep.json", '{"id": "Q1", "x": ', "}"),
    ],
)
def test_nesting_of_json(tmp_path, name, opening, closing):
    (tmp_path / name).write_text(opening * 50_000 + "1" + closing * 50_000)
    with pytest.raises(InputError, match=name):
        staged(tmp_path / name)


def test_xml_entities_that_multiply(tmp_path):
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(7))
    (tmp_path / "a.rdf").write_text(f"""<!DOCTYPE r [<!ENTITY e0 "0123456789">{entities}]>
        <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
        <rdf:Description><rdf:value>&e7;</rdf:value></rdf:Description></rdf:RDF>""")
    with pytest.raises(InputError, match="limit"):
        staged(tmp_path / "a.rdf")


@pytest.mark.parametrize("suffix", ["nt", "ttl", "tsv"])
def test_record_size(tmp_path, suffix):
    path = tmp_path / f"long.{suffix}"
    path.write_text(f'<a:s>\t<a:p>\t"{"x" * (MAX_RECORD_BYTES + 1)}" .\n')
    with pytest.raises(InputError, match="longer than the limit of 16 MiB"):
        staged(path, skip_invalid=True)


@pytest.mark.parametrize("suffix", ["nt", "ttl"])
def test_key_length(kg, tmp_path, suffix):
    path, key = tmp_path / f"long.{suffix}", "http://example.org/" + "é" * ((MAX_KEY_BYTES - 19) // 2)
    path.write_text(f'<{key}> <http://example.org/name> "{"é" * 9000}" .\n<a:s> <a:p> <{key}xy> .\n', encoding="utf-8")
    with pytest.raises(InputError, match=r"line 2: the IRI .* is longer than the limit of 4,000 bytes"):
        load(kg, path)
    assert load(kg, path, skip_invalid=True, rejects=str(tmp_path / "rejects"))["stored"] == 1


def test_number_of_types(kg, tmp_path):
    (tmp_path / "types.tsv").write_text("".join(f"a\tr{number}\tb\n" for number in range(MAX_TYPES + 1)))
    with pytest.raises(InputError, match="the limit is 65,000"):
        load(kg, tmp_path / "types.tsv")
    assert contents(kg) == []
