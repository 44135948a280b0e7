"""What a column's name says about its role."""

import re
from collections.abc import Iterator
from itertools import combinations

# Ends come in pairs. Earlier tiers win, so that `from` and `source` are qualifiers beside `head` and `tail`.
_END_TIERS = (
    ":startid/:endid",
    "head/tail subject/object subj/obj sub/obj node1/node2 entity1/entity2 e1/e2",
    "s/o h/t source/target source/destination source/dest src/dst src/tgt src/dest from/to start/end",
)
END_PAIRS = [[pair.split("/") for pair in tier.split()] for tier in _END_TIERS]
SUBJECTS, OBJECTS = ([[pair[end] for pair in tier] for tier in END_PAIRS] for end in (0, 1))
_TYPE_TIERS = (
    ":type",
    "predicate relation pred rel relationship relationtype relationshiptype reltype edgetype metaedge",
    "p r property edge type label interaction link",  # these also name much else
)
TYPES = [tier.split() for tier in _TYPE_TIERS]
CONFIDENCES = [["confidence"], ["conf"], ["probability", "prob"]]

_KEY_WORDS = re.compile(r"ids?|idx|index|key|uri|iri|qid|mid|curie|code|no|nr|num|number")
_NAME_WORDS = re.compile(r"name|label|title|text")
_SIDE_WORDS = re.compile(
    r"\d|[abijuvxy]|s|o|h|t|left|right|first|second|other|node|entity|vertex|head|tail|sub(j|ject)?|obj(ect)?"
    r"|source|src|target|tgt|dst|dest(ination)?|from|to|start|end"
)
_COLUMN_WORDS = re.compile(
    r"rel(ation(ship)?)?|pred(icate)?|type|kind|class|category|property|attribute|edge|link|verb|action|effect|value"
    r"|interaction|score|weight|rating|count|date|year|time(stamp)?|col(umn)?|field|description|role|who|what|whom"
    r"|user|item|person|thing|customer|product|author|actor|movie|film|company|employee|parent|child|concept|term"
    r"|drug|compound|chemical|disease|gene|protein"
)


def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def words(name: str) -> list[str]:
    """`userID` and `user_id` have the same."""
    return [word.casefold() for word in re.findall(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\d_A-Z]+|[A-Z]|\d+", name[:200])]


def role_spelling(name: str) -> str:
    """`Source Node ID` is `source`, and `:START_ID(Person)` is `:startid`."""
    if marked := re.search(r":(start_id|end_id|type)\b", name, re.IGNORECASE):
        return ":" + fold(marked[1])
    return re.sub(r"(?<=..)(node|entity)?(id|name|uri)?$", "", fold(name), count=1)


def best_named(spellings: list[str], tiers: list[list[str]], among: list[int]) -> list[int]:
    """The columns of the first tier that has any, in the order of its spellings."""
    found = ([at for wanted in dict.fromkeys(tier) for at in among if spellings[at] == wanted] for tier in tiers)
    return next(filter(None, found), [])


def is_key_name(name: str) -> bool:
    return bool(_KEY_WORDS.fullmatch((words(name) or [""])[-1])) or fold(name) in ("entity", "node", "relation")


def is_label_name(name: str) -> bool:
    return bool(_NAME_WORDS.fullmatch((words(name) or [""])[-1]))


def is_column_name(name: str) -> bool:
    """Whether it is made only of words that headers use."""
    parts = words(name)
    usual = _KEY_WORDS, _NAME_WORDS, _SIDE_WORDS, _COLUMN_WORDS
    if not any(len(word) > 1 and word.isalpha() for word in parts):
        return False
    keyed = len(parts) > 1 and parts[-1] in ("id", "index", "name", "score", "type")
    return keyed or all(any(pattern.fullmatch(word) for pattern in usual) for word in parts)


def kind_words(name: str) -> list[str]:
    """The kind of node that a column holds: `user` for `from_userId`, and nothing for `x_index`."""
    parts = [re.sub(r"(?<=....)id$", "", word) for word in words(name)]
    return [word for word in parts if not any(p.fullmatch(word) for p in (_KEY_WORDS, _NAME_WORDS, _SIDE_WORDS))]


def twin_names(names: list[str]) -> Iterator[tuple[int, int]]:
    """Columns whose names differ only in their side, such as `x_id` and `y_id`, or `gene1` and `gene2`."""
    groups: dict[tuple[str, ...], list[int]] = {}
    for at, name in enumerate(names):
        parts = words(name)
        if 0 < len(rest := tuple(word for word in parts if not _SIDE_WORDS.fullmatch(word))) < len(parts):
            groups.setdefault(rest, []).append(at)
    for group in groups.values():
        yield from combinations(group, 2) if len(group) == 2 else ()
