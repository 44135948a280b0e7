"""Input past a stated limit is refused before anything is written."""

import gzip

import pytest

from kgloaders import source
from kgloaders.errors import InputError
from kgloaders.limits import MAX_DEPTH, MAX_KEY_BYTES, MAX_NESTING, MAX_RECORD_BYTES, MAX_TYPES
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


XML = '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:a="a:">'
NODE = XML + '<rdf:Description rdf:about="a:s">'
ENTITY = f'<!DOCTYPE r [<!ENTITY e "{"x" * 3000}">]>'
DEEP, LONG = "nested more than", "longer than the limit"
# A file's extension, its start, the text that then repeats, and the refusal.
ENDLESS = [
    ("ttl", "<a:s> <a:p> ", "[ <a:b> ", DEEP),
    ("ttl", "<a:s> <a:p> ", "[ <a:b> ']', <a:]> ; # ]\n <a:b> ", DEEP),
    ("ttl", "@prefix a: <a:> . a:s a:p ", "[ a:b.é ", DEEP),
    ("ttl", "<a:s> <a:p> ", "(", DEEP),
    ("ttl", "<a:s> <a:p> ", "( 1\n", DEEP),
    ("ttl", "<a:s> <a:p> <a:o> ", "{| <a:p> <a:o> ", DEEP),
    ("ttl", "", "<< ", DEEP),
    ("trig", "<a:g> { <a:s> <a:p> ", "<<( <a:s> <a:p> ", DEEP),
    ("ttl", '<a:s> <a:p> "', "x ", LONG),
    ("ttl", "<a:s> <a:p> '''", "x . ''\n", LONG),
    ("ttl", "<a:s> <a:p> <a:", "x", LONG),
    ("ttl", "<a:s> <a:p> ", "1", LONG),
    ("ttl", "#", "x ", LONG),
    ("nt", '<a:s> <a:p> "', "x", LONG),
    ("nq", "_:b <a:p> <a:o> .\n" * 200_000, "<<( ", LONG),
    ("rdf", NODE + "<a:p>", "x", LONG),
    ("rdf", XML + "<a:C><a:q>1</a:q><a:p>", "x", LONG),
    ("rdf", NODE + "<a:p><![CDATA[", "<x>", LONG),
    ("rdf", NODE + "<a:p>", "x" * 99 + "<!---->", LONG),
    ("rdf", NODE + '<a:p rdf:parseType="Literal">', f"<b>{'x' * 99}</b>", LONG),
    ("rdf", NODE + '<a:p a:q="', "x>", LONG),
    ("rdf", NODE + "<!--", "x", LONG),
    ("rdf", ENTITY + NODE + "<a:p>", "&e;" * 100_000 + "</a:p><a:p>", LONG),
    ("rdf", f"<!--{' ' * 2**22}-->{ENTITY[:-2]}", '<!ENTITY e "&e;&e;">', LONG),
    ("rdf", XML, "<a:C><a:p>", DEEP),
    ("rdf", NODE, '<a:p rdf:parseType="Resource"><a:q>/></a:q><!-- </a:p> -->', DEEP),
    ("jsonld", '{"a:p": "', "x", LONG),
    ("jsonld", '[{"a:p": 1}, {"a:p": "', '\\"', LONG),
    ("jsonld", '{"a:p": ', "1", LONG),
    ("jsonld", '{"a:p": ', "[", DEEP),
]


@pytest.mark.parametrize("triple", ["a:s <a:p> 1", "<a:s> a:p 1", "<a:s> <a:p> a:o", "a:g { <a:s> <a:p> 1 }"])
def test_a_long_prefix_that_is_used_often(tmp_path, triple):
    line = triple + ("\n" if "{" in triple else " .\n")
    (tmp_path / "a.trig").write_text(f"@prefix a: <a:{'x' * 2**16}> .\n" + line * 20_000)
    with pytest.raises(InputError, match="longer than the limit of 4,000 bytes"):
        staged(tmp_path / "a.trig")


def write_repeated(path, start, unit, mebibytes, end=b""):
    block = gzip.compress((unit * (2**20 // len(unit) + 1)).encode())
    path.write_bytes(gzip.compress(start.encode()) + block * mebibytes + end)
    return path


@pytest.mark.parametrize(("suffix", "start", "unit", "refusal"), ENDLESS, ids=lambda text: text[-20:])
def test_endless_input_is_refused_before_it_is_all_read(tmp_path, suffix, start, unit, refusal):
    """A reader that came to the end would find the archive damaged, and say that instead."""
    path = write_repeated(tmp_path / f"a.{suffix}.gz", start, unit, 26, end=b"damaged")
    with pytest.raises(InputError, match=refusal):
        staged(path)


@pytest.mark.parametrize(
    ("start", "unit", "end", "refusal"),
    [
        ('{"id": "Q1", "labels": {"en": {"value": "', "x", '"}}}', "limit of 16 MiB"),
        ('{"id": "L1", "forms": [', "{},", "{}]}", "more values than the limit"),
        ("[ {}", ",0", "]", "more values than the limit"),
        ("", '{"entities": [', "", DEEP),
    ],
)
def test_wikidata_records_past_the_limits(tmp_path, start, unit, end, refusal):
    with pytest.raises(InputError, match=refusal):
        staged(write_repeated(tmp_path / "a.json.gz", start, unit, 40, gzip.compress(end.encode())), format="wikidata")


@pytest.mark.parametrize(
    ("suffix", "start", "opening", "middle", "closing", "end", "outer"),
    [
        ("ttl", "<a:s> <a:p> ", "[ <a:p> ", "1", " ]", " .", 0),
        ("rdf", NODE, '<a:p rdf:parseType="Resource">', "<a:p>1</a:p>", "</a:p>", "</rdf:Description></rdf:RDF>", 2),
    ],
)
def test_depth_up_to_the_limit_loads(tmp_path, suffix, start, opening, middle, closing, end, outer):
    path, depth = tmp_path / f"a.{suffix}", MAX_DEPTH - outer
    path.write_text(start + opening * depth + middle + closing * depth + end)
    assert staged(path)[1].stored == depth + 1
    path.write_text(start + opening * (depth + 1) + middle + closing * (depth + 1) + end)
    with pytest.raises(InputError, match="nested more than 10,000 deep"):
        staged(path)


@pytest.mark.parametrize("chunk", [4999, source.CHUNK])
@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("ttl", '# OPEN\n<a:s> <a:p> "\\" OPEN", """ "\nOPEN\n""" .'),
        ("rdf", NODE + "<!-- OPEN --><a:p><![CDATA[OPEN]]></a:p><a:p a:q='>'/></rdf:Description></rdf:RDF>"),
        ("jsonld", '{"@id": "a:s", "a:p": ["\\\\", "\\" OPEN"]}'),
    ],
    ids=["ttl", "rdf", "jsonld"],
)
def test_brackets_in_text_are_no_nesting(tmp_path, monkeypatch, chunk, suffix, text):
    monkeypatch.setattr(source, "CHUNK", chunk)
    (tmp_path / f"a.{suffix}").write_text(text.replace("OPEN", "[ ( { << <b> " * (MAX_DEPTH + 1)))
    assert staged(tmp_path / f"a.{suffix}")[1].stored == (3 if suffix == "rdf" else 2)
