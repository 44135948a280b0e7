"""Works out how a table is laid out, and doubts whatever is not certain."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from kgloaders.errors import InputError
from kgloaders.options import ReadOptions
from kgloaders.report import excerpt
from kgloaders.source import Source
from kgloaders.tables.cells import confidences, without_formula_guard
from kgloaders.tables.columns import EXPORTED_COLUMNS, ROLES, Columns, choose_columns
from kgloaders.tables.doubts import Doubt, UnclearRoles
from kgloaders.tables.ends import clashing_ids, id_of_two_kinds, overlap
from kgloaders.tables.header import find_start, reads_like_names, stands_apart
from kgloaders.tables.negation import likely_marks
from kgloaders.tables.roles import guess_roles, misplaced_types, not_types
from kgloaders.tables.rows import Rows
from kgloaders.tables.sample import Sample
from kgloaders.tables.spellings import TYPES, fold, role_spelling

_TOP_ROWS = 200
_KGTK_LITERAL = r"""^('.*'@[\w-]+|".*"|\^-?\d+-\d\d.*|@-?[\d.]+/-?[\d.]+)$"""
_LITERAL = r"""^(".*"(@[a-zA-Z-]+|\^\^\S+)|[\[{]+".*[\]}]|\[\d+(,\d+)+\])$"""


@dataclass(frozen=True)
class Layout:
    source: Source
    options: ReadOptions
    above: int  # rows of titles, comments and counts
    header: list[str] | None
    rows: Rows  # the first ones below the header
    sample: Sample
    width: int
    is_text: bool
    is_list: bool  # of statements, as `s,r,o,qr,qv,...`

    @classmethod
    def of(cls, source: Source, separator: str | None, first: Rows, options: ReadOptions) -> "Layout":
        top = [first.row(index) for index in range(min(len(first), _TOP_ROWS))]
        start, has_header = (0, True) if separator is None else find_start(top, options)
        header = [top[start][0].lstrip("#% "), *top[start][1:]] if has_header else None
        if header and all(name == str(position) for position, name in enumerate(header)):
            header = None  # a data frame's default column names
        rows, body = first.select(slice(start + has_header, None)), top[start + has_header :] or top
        width = len(header) if header else max(Counter(map(len, body)).most_common(2), key=lambda w: w[::-1])[0]
        if not header and any(rows.sizes[rows.widths == 3] == 4) and any(rows.widths == 4):
            width = max(width, 4)
        named = header or options.relation or options.subject or options.predicate or options.object
        listed = source.suffix in (".txt", ".statements") and separator == "," and not named
        is_list = options.format == "statements" or (
            options.format is None and listed and all(len(row) % 2 for row in body) and width > 1
        )
        return cls(source, options, start, header, rows, Sample(rows), width, separator is not None, is_list)

    @property
    def is_exported(self) -> bool:
        return (self.header or [])[:4] == EXPORTED_COLUMNS

    def unguarded(self, rows: Rows) -> Rows:
        """Without the apostrophes that an export put before formulas."""
        return replace(rows, cells=without_formula_guard(rows.cells)) if self.is_text and self.is_exported else rows

    def column_option(self, at: int) -> str:
        """How a flag names the column."""
        name = self.header[at] if self.header else ""
        plain = re.fullmatch(r"[^-=][^=]{0,59}", name) and name.isprintable() and name != "none"
        return name if plain and (self.header or []).index(name) == at else str(at + 1)

    def _title(self, at: int) -> str:
        return f"column {excerpt(self.header[at]) if self.header else at + 1}"

    def has_unknown_header(self, sure: bool = False) -> bool:
        if self.header or not self.is_text or self.options.header is not None or len(self.rows) < 2:
            return False
        row, below = self.rows.row(0), self.rows.select(slice(1, None))
        again = np.logical_and.reduce([pc.equal(below.column(at), cell) for at, cell in enumerate(row[:3])])
        sample = Sample(below.select(~again))
        return reads_like_names(row, sample) or (not sure and stands_apart(row, sample))

    def columns(self) -> Columns:
        """Raises a `Doubt` where a wrong graph could come of them."""
        options = self.options
        if self.width < 2:
            raise InputError(
                f"{self.source.name} has only one column. If it is a table, give --separator; if not, give --format."
            )
        if self.has_unknown_header():
            raise Doubt(
                f"the first row, {excerpt(', '.join(self.rows.row(0)))}, looks like a header, but not a known one",
                {"header": True},
                "If that row is data, give --no-header instead.",
            )
        columns = choose_columns(self.source.name, self.header, 3 if self.is_list else self.width, options, self.sample)
        if not len(self.rows) or options.format == "statements":
            return columns
        self._check_roles(columns)
        if not self.is_list:
            self.check_rows(self.rows, columns)
            self._check_confidence(columns)
            self._check_ends(columns)
        return columns

    def _check_roles(self, columns: Columns) -> None:
        sample, options, at = self.sample, self.options, columns.predicate
        known = {role: getattr(columns, role) for role in ROLES if role not in columns.placed}
        known = {role: position for role, position in known.items() if position is not None}
        if at is not None and not options.predicate and not self.is_exported:
            known.pop("predicate", None)
            if "predicate" in columns.placed:
                reason = misplaced_types(sample[columns.subject], sample[at], sample[columns.object])
            else:
                spelling = role_spelling(columns.names[at])
                reason = not_types(sample[at], spelling not in TYPES[-1] or spelling in ("p", "r"))
            if reason:
                raise UnclearRoles(f"{self._title(at)} would be the relation, but it {reason}", known)
        used = {columns.subject, columns.predicate, columns.object}
        if "subject" in columns.placed and not self.header and not self.is_list and self.width > len(used - {None}):
            # Numbers and dates after a triple are about it. Other text may be a part of it.
            others = (sample[at] for at in range(min(self.width, 8)) if at not in used)
            if any(values and (not values.numeric or values.integer) for values in others):
                guess = guess_roles(sample, None, self.width, known, at is not None)
                if guess["subject"] != columns.subject and sample[columns.subject].shared(sample[columns.object]) < 0.1:
                    raise UnclearRoles(f"{self._title(columns.subject)} does not look like the subject", known)

    def _check_confidence(self, columns: Columns) -> None:
        if (at := columns.confidence) is None or self.options.confidence:
            return
        cells = self.sample.rows.column(at)
        if 2 * (invalid := confidences(cells)[1]).sum() > len(cells):
            example = excerpt(cells[int(invalid.argmax())].as_py())
            raise Doubt(
                f"{self._title(at)} would be the confidence, but {example} is not a number from 0 to 1",
                {"confidence": "none"},
            )

    def _check_ends(self, columns: Columns) -> None:
        if not (header := self.header) or self.is_exported:
            return
        subjects, objects = self.sample[columns.subject], self.sample[columns.object]
        if pattern := clashing_ids(header, columns, self.options):
            for id_ in subjects.counts:
                if id_ in objects.counts and re.search(pattern, id_):
                    raise overlap(header, columns, self.sample, id_)
        if reason := id_of_two_kinds(header, columns, self.options, self.sample):
            guess = guess_roles(self.sample, header, self.width, {}, False)
            if guess and guess["subject"] != columns.subject:
                flags = {role: self.column_option(guess[role]) for role in ("subject", "object")}
                raise Doubt(reason, flags, "If it is one node, give --shared-ids instead.")
            raise InputError(
                f"{self.source.name}: {reason}. Make the ids unique, or load each pair of kinds "
                "with --subject-label and --object-label. If it is one node, give --shared-ids."
            )

    def check_rows(self, rows: Rows, columns: Columns) -> None:
        """What any part of a file may be the first to show."""
        self._check_objects(rows, columns)
        if self.options.negated:
            return
        skipped = {columns.subject, columns.predicate, columns.object, columns.negation and columns.negation.column}
        for at in range(columns.width):
            if at in skipped or (at == columns.confidence and "confidence" not in columns.placed):
                continue
            if marks := likely_marks(self.header[at] if self.header else None, rows.column(at)):
                raise Doubt(
                    f"{excerpt(marks[0])} in {self._title(at)} may mean that its row does not hold",
                    {"negated": f"{self.column_option(at)}={','.join(marks)}"},
                    "Such rows are stored as denials. If they are facts, give --negated none instead.",
                )

    def _check_objects(self, rows: Rows, columns: Columns) -> None:
        """In a table every end is a node."""
        if not self.header or self.is_exported:
            return
        names, objects = list(map(fold, self.header)), rows.column(columns.object)
        kgtk = {"node1", "label", "node2"} <= set(names)
        if not kgtk and self.options.object and self.is_text:
            return
        found = objects.filter(pc.match_substring_regex(objects, _KGTK_LITERAL if kgtk else _LITERAL))
        what = f"{excerpt(found[0].as_py())} is a value and not a node" if len(found) else None
        if kgtk and "id" in names:
            subjects = rows.column(columns.subject)
            if len(found := subjects.filter(pc.is_in(subjects, rows.column(names.index("id"))))):
                what = f"{excerpt(found[0].as_py())} is an edge and not a node"
        if what and kgtk:
            raise InputError(
                f"{self.source.name} is KGTK with values or qualifiers, which is not supported: {what}. "
                "Nothing was loaded. Convert it to RDF, or give each qualifier a column and move the names to a "
                "file for --labels."
            )
        if what:
            raise InputError(
                f"{self.source.name}: {what}. Nothing was loaded. Give each link a row of its own, and load values "
                "as RDF or with --labels." + " If it is a name after all, give its column as --object." * self.is_text
            )
