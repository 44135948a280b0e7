"""N-Triples and N-Quads, in which each line stands alone and may be of either generation."""

import re
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyoxigraph as ox

from kgloaders.limits import MAX_NESTING
from kgloaders.rdf.sink import TRIPLE_COLUMNS, Sink
from kgloaders.rdf.survey import TOO_DEEP, too_deep

# Most lines of a large graph are three ordinary IRIs. They are checked and split a column at a time.
_CHARACTER = r"(?:[\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})"
_IRI = rf"<(?:https?://[A-Za-z0-9.-]+/|urn:){_CHARACTER}*(?:#{_CHARACTER}*)?>"
_THREE_IRIS = rf"^{_IRI} {_IRI} {_IRI} \.$"

_TERM = re.compile(
    r'[ \t]*+(<<|>>|<[^<>]*+>|_:[^\s<>"#]*[^\s<>"#.]|"(?:[^"\\]|\\.)*+"(?:@[A-Za-z0-9-]++|\^\^<[^<>]*+>)?)'
)
_END = re.compile(r"[ \t]*\.[ \t]*(#.*)?")
_POSITION = re.compile(r"^Parser error [^:]*: | \(line \d+\)$")


def reason_of(error: SyntaxError) -> str:
    return _POSITION.sub("", error.msg)[:300]


def read_lines(sink: Sink, quads: bool) -> None:
    format_ = ox.RdfFormat.N_QUADS if quads else ox.RdfFormat.N_TRIPLES
    for first_line, chunk in sink.source.chunks():
        if deep := ")>>" in chunk and TOO_DEEP.search(chunk.encode()):
            raise too_deep(sink.source, first_line + deep.string.count(b"\n", 0, deep.start()))
        indexes, lines = take_simple_lines(sink, chunk)
        others = lines.to_pylist()
        try:
            parsed = list(ox.parse("\n".join(others), format_))
        except (SyntaxError, MemoryError):
            for index, line in zip(indexes, others, strict=True):
                _read_line(sink, first_line + index, line, format_)
        else:
            sink.add(parsed, written=True)


def take_simple_lines(sink: Sink, text: str) -> tuple[list[int], pa.Array]:
    """Stage the lines of three ordinary IRIs. Returns the others, and where they were."""
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").flatten()
    simple = pc.match_substring_regex(lines, _THREE_IRIS)
    if simple.true_count:
        sink.add_table(_split(lines.filter(simple)))
    others = pc.indices_nonzero(pc.invert(simple))
    return others.to_numpy().tolist(), lines.take(others)


def _split(lines: pa.Array) -> pa.Table:
    terms = pc.split_pattern(pc.binary_slice(lines.cast(pa.binary()), 1, -3).cast(pa.string()), "> <")
    nothing = pa.nulls(len(lines), pa.string())
    return pa.table([*(pc.list_element(terms, index) for index in range(3)), nothing, nothing], names=TRIPLE_COLUMNS)


def _read_line(sink: Sink, number: int, line: str, format_: ox.RdfFormat) -> None:
    star = _star_as_trig(sink, number, line, format_) if "<<" in line else None
    text, format_ = (star, ox.RdfFormat.TRIG) if star else (line, format_)
    parsed: Any
    try:
        parsed = list(ox.parse(text, format_))
    except MemoryError:
        raise sink.source.too_long(number) from None
    except SyntaxError as error:
        if not (parsed := _leniently(text, format_, error)):
            reason = reason_of(error).replace("Unexpected end of file", "the line ends inside a quote or a triple")
            sink.reject(number, reason, line)
            return
        parsed = list(sink.checked(parsed, number, line))
    sink.add(parsed, merge=bool(star) and sink.staging.options.reifiers != "distinct", written=not star)


def _leniently(text: str, format_: ox.RdfFormat, error: SyntaxError) -> list[Any]:
    if "subtag" not in error.msg and "dbpedia.org/" not in text and "wikidata.org/" not in text:
        return []
    try:
        return list(ox.parse(text, format_, lenient=True))
    except SyntaxError:
        return []


def _star_as_trig(sink: Sink, number: int, line: str, format_: ox.RdfFormat) -> str | None:
    """A line of 2021's N-Triples-star or N-Quads-star as TriG, which the parser reads. None for any other line."""
    position, depth, quoted = 0, 0, False
    ends: list[int] = []  # of the outermost terms
    while term := _TERM.match(line, position):
        position = term.end()
        depth += (term[1] == "<<") - (term[1] == ">>")
        quoted = quoted or depth > 0
        if depth > MAX_NESTING:
            raise too_deep(sink.source, number)
        if depth == 0:
            ends.append(position)
    if not quoted or depth or not _END.fullmatch(line, position):
        return None
    if len(ends) == 3 or (len(ends) == 4 and format_ == ox.RdfFormat.N_QUADS):
        return f"{line[ends[2] : ends[-1]]} {{ {line[: ends[2]]} }}"
    return None
