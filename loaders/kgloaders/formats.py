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
    rb"\xff\xfe|\xfe\xff": "is UTF-16, not UTF-8 text. Save it as UTF-8",
}
_BY_CONTENT: dict[bytes, Format] = {
    rb"\s*<(\?xml|!DOCTYPE|!--|rdf:RDF)": "rdfxml",
    rb'\s*[\[{].*"@(context|id|graph)"': "jsonld",
    rb'\s*(\[\s*)?\{\s*"|\s*\[\s*\]?\s*$': "wikidata",
    rb"(@prefix|@base|@version|(?i:prefix +\S*: *<|base +<|version +[\"']))": "trig",
    rb"(<[^\s>]*:[^\s>]*>|_:\S+)[ \t]*<[^\n]*[;,][ \t\r]*\n": "trig",
    rb"(<<|<[^\s>]*:[^\s>]*>|_:\S+)[^\n]*\.[ \t\r]*(\n|$)": "nquads",
}


def format_of(source: Source, chosen: Format | None) -> Format:
    head = source.head()
    for pattern, problem in _NOT_DATA.items():
        if re.match(pattern, head[:2048], re.DOTALL | re.IGNORECASE):
            raise InputError(f"{source.name} {problem}.")
    if known := chosen or BY_SUFFIX.get(source.suffix):
        return known
    # Leading blank lines and comments are dropped first, so that no pattern backtracks over them.
    head = re.sub(rb"\A(?:\s++|#[^\n]*+\n)*+", b"", head)
    found = (format_ for pattern, format_ in _BY_CONTENT.items() if re.match(pattern, head, re.DOTALL))
    return next(found, "wikidata" if source.suffix in (".json", ".jsonl", ".ndjson") else "table")
