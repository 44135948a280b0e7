"""Tells a file's format from its name, and else from its first bytes."""

import re

from kgloaders.errors import InputError
from kgloaders.options import Format
from kgloaders.source import Source

BY_SUFFIX: dict[str, Format] = {
    **dict.fromkeys((".ttl", ".ttls", ".turtle", ".n3"), "turtle"),
    **dict.fromkeys((".nt", ".nts", ".ntx"), "ntriples"),
    **dict.fromkeys((".nq", ".nqs", ".nqx"), "nquads"),
    **dict.fromkeys((".trig", ".trigs"), "trig"),
    **dict.fromkeys((".rdf", ".rdfs", ".xml"), "rdfxml"),
    ".jsonld": "jsonld",
    **dict.fromkeys((".tsv", ".tab", ".csv", ".parquet"), "table"),
    ".statements": "statements",
}
_NOT_DATA = {
    rb"\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)*<(!doctype\s+html|html[\s>]|head>|body>)": (
        "looks like HTML, a web page and not data. Check the address it was saved from"
    ),
    rb"PK\x03\x04": "is a zip archive or a spreadsheet. Unpack it, or save it as CSV",
    rb".{257}ustar": "is a tar archive. Unpack it",
    rb"version https://git-lfs": "is a Git LFS pointer, not the data. Run `git lfs pull`",
    rb"7z\xbc\xaf|Rar!\x1a": "is an archive. Unpack it",
    rb"\xd0\xcf\x11\xe0": "is an Excel workbook. Save it as CSV",
    rb"%PDF-": "is a PDF document and not data",
}
_AS_RDF, _AS_TABLE = "Save it as RDF/XML or Turtle", "Save its edges as CSV"
_XML_ROOT = rb"(?:\s++|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*)?>)*+<(?:\w+:)?"
# Formats that would otherwise pass for a table or for RDF.
_UNSUPPORTED = {
    _XML_ROOT + rb"Ontology\s(?![^>]*rdf:about)": ("OWL/XML", _AS_RDF),
    _XML_ROOT + rb"(?i:trix)[\s>]": ("TriX", _AS_RDF),
    _XML_ROOT + rb"sparql[\s>]": ("a SPARQL result", "Save it as CSV"),
    _XML_ROOT + rb"graphml[\s>]": ("GraphML", _AS_TABLE),
    _XML_ROOT + rb"gexf[\s>]": ("GEXF", _AS_TABLE),
    rb"(Prefix|Ontology) ?\(\s*(\w*:\s*=|<)": ("OWL's functional syntax", _AS_RDF),
    rb"(Prefix: +\w*:|Ontology:) *<": ("OWL's Manchester syntax", _AS_RDF),
    rb"format-version: |\[Term\]\s": ("OBO", _AS_RDF),
    rb"\$HDT": ("HDT", "Convert it to N-Triples"),
    rb"(Creator [^\n]*\s+)?(Version [^\n]*\s+)?graph\s*\[\s": ("GML", _AS_TABLE),
    rb"(strict +)?(di)?graph( +(\w+|\"[^\"]*\"))?\s*\{": ("Graphviz's DOT", _AS_TABLE),
    rb"(?i:\*(vertices +\d|network ))": ("Pajek", _AS_TABLE),
    rb"nodedef>": ("GDF", _AS_TABLE),
    rb"%%MatrixMarket": ("Matrix Market", _AS_TABLE),
    rb"!gaf-version": ("GAF", _AS_TABLE),
    rb"(//[^\n]*+\s++)*+(:begin\s|(CREATE|MERGE|MATCH) *\(|CREATE (CONSTRAINT|INDEX) |UNWIND \[|LOAD CSV )": (
        "a Cypher script",
        "Run it with cypher-shell",
    ),
    rb"(--[^\n]*+\s++)*+(CREATE TABLE|INSERT INTO) ": ("an SQL script", _AS_TABLE),
    rb"SQLite format 3": ("an SQLite database", _AS_TABLE),
    rb"ARROW1\0": ("an Arrow file", "Save it as Parquet"),
    rb"\x93NUMPY|\x80[\x02-\x05]|\x89HDF": ("a NumPy, pickle or HDF5 file", _AS_TABLE),
}
_PREFIXES = rb"(@prefix|@base|@version|(?i:prefix +\S*: *<|base +<|version +[\"']))"
_JSON = rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\]?\s*$'
# Some of what only Wikibase writes, since its keys come in any order and an entity may be longer than the head.
_WIKIBASE = re.compile(
    rb'"mainsnak"\s*:|"entities"\s*:\s*(\{\s*("(-1|[A-Z]\d+)"|\})|\[\s*\])|\A\s*\{\s*"error"\s*:\s*\{|\A\s*\[\s*\]?\s*\Z'
    rb'|"(labels|descriptions|aliases|lemmas)"\s*:\s*\{\s*"[\w-]+"\s*:\s*(\[\s*)?\{\s*"(language|value)"'
    rb'|"id"\s*:\s*"[QPLM]\d+"[^\n]{0,200}"(claims|statements|sitelinks|lastrevid)"\s*:'
    rb'|"type"\s*:\s*"(item|property|lexeme|mediainfo)"\s*,\s*("datatype"[^,]*,\s*)?"id"\s*:\s*"[QPLM]\d+"'
)
_BY_CONTENT: dict[bytes, Format] = {
    rb"\s*<(\?xml|!DOCTYPE|!--|rdf:RDF)": "rdfxml",
    rb'\s*[\[{].*"@(context|id|graph)"': "jsonld",
    _PREFIXES: "trig",
    rb"(<[^\s>]*:[^\s>]*>|_:\S+)[ \t]*<[^\n]*[;,][ \t\r]*\n": "trig",
    rb"(<<|<[^\s>]*:[^\s>]*>|_:\S+)[^\n]*\.[ \t\r]*(\n|$)": "nquads",
}


def is_json_lines(head: bytes) -> bool:
    """Whether its first line is a whole JSON object, or is longer than `head`."""
    first, end, _ = head.lstrip().partition(b"\n")
    return bool(re.match(rb'\{\s*"', first)) and (not end or first.rstrip().endswith(b"}"))


def format_of(source: Source, chosen: Format | None) -> Format:
    head = source.head()
    for pattern, problem in _NOT_DATA.items():
        if re.match(pattern, head[:2048], re.DOTALL | re.IGNORECASE):
            raise InputError(f"{source.name} {problem}.")
    if head[:2] in (b"\xff\xfe", b"\xfe\xff") and not source.encoding:
        raise InputError(f"{source.name} is UTF-16, not UTF-8 text. Give --encoding utf-16, or save it as UTF-8.")
    # Leading blank lines and comments are dropped first, so that no pattern backtracks over them.
    head = re.sub(rb"\A(?:\s++|#[^\n]*+\n)*+", b"", head)
    for pattern, (name, advice) in _UNSUPPORTED.items() if chosen in (None, "rdfxml") else ():
        if re.match(pattern, head[:8192], re.DOTALL):
            raise InputError(f"{source.name} is {name}, which is not supported. {advice}.")
    if not chosen and source.suffix == ".ntx" and re.match(_PREFIXES, head):
        return "turtle"
    if known := chosen or BY_SUFFIX.get(source.suffix):
        return known
    if found := next((format_ for pattern, format_ in _BY_CONTENT.items() if re.match(pattern, head, re.DOTALL)), None):
        return found
    if head and (re.match(_JSON, head) or source.suffix in (".json", ".jsonl", ".ndjson")):
        if _WIKIBASE.search(head):
            return "wikidata"
        if not is_json_lines(head):
            raise InputError(
                f"{source.name} is not Wikidata's JSON, JSON-LD or a table with one JSON object a line, and other "
                "JSON is not supported. Save its edges as CSV or JSON lines, or else give --format."
            )
    return "table"
