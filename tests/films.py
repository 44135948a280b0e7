"""Viewers who each watch one kind of film, and films whose plots hint at their kind."""

import numpy as np

from kgplugin.graph.merging import graph_of_triples
from kgplugin.training.api import with_properties

KINDS = 4
WORDS = [
    ["rocket", "alien", "orbit", "laser", "planet", "robot", "comet", "android"],
    ["sheriff", "saloon", "cattle", "desert", "outlaw", "canyon", "ranch", "stagecoach"],
    ["wedding", "letter", "kiss", "paris", "heart", "summer", "dance", "roses"],
    ["ghost", "cellar", "curse", "scream", "grave", "shadow", "attic", "ritual"],
]
FILLER = ["two", "friends", "find", "lose", "night", "home", "long", "secret", "old", "young", "city", "road"]


def plot(kind, random):
    return " ".join(random.permutation([*random.choice(WORDS[kind], 3, replace=False), *random.choice(FILLER, 4)]))


def film_rows(count=120, seed=0):
    """`genres` restates IN_GENRE, and `noise` says nothing."""
    random = np.random.default_rng(seed)
    return [
        {"key": f"f{n}", "plot": plot(n % KINDS, random), "genres": [f"code{n % KINDS}"], "noise": random.random()}
        for n in range(count)
    ]


def film_facts(films=120, viewers=80, seed=0):
    random = np.random.default_rng(seed)
    watched = [
        (f"v{viewer}", "WATCHED", f"f{film}")
        for viewer in range(viewers)
        for film in random.choice(np.arange(viewer % KINDS, films, KINDS), 8, replace=False)
    ]
    return watched + [(f"f{film}", "IN_GENRE", f"g{film % KINDS}") for film in range(films)]


def described(graph, rows):
    return with_properties(graph, {name: [row.get(name) for row in rows] for name in rows[0]}, "key")


def films():
    return described(graph_of_triples(film_facts()), film_rows())
