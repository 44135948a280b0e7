"""Graphs whose whole truth is known, and four ways to hide part of it."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.query_sets import DATA
from kgplugin.graph.arrays import Mask
from kgplugin.graph.files import read_graph
from kgplugin.graph.graph import Graph
from kgplugin.graph.merging import graph_of_triples

WAYS = "random", "by-type", "by-node", "few"


def whole_graph(name: str, seed: int) -> tuple[Graph, list[str] | None]:
    """The graph, and the types that are hidden and judged; None for all."""
    if name == "family":
        return family_tree(seed), None
    if name == "company":
        return company(seed), None
    if name == "countries":
        return read_graph(Path(__file__).parents[1] / "examples" / "countries.ttl"), None
    if name == "genres":
        return movielens(), ["IN_GENRE"]
    return read_graph([DATA / name / f"{part}.txt" for part in ("train", "valid", "test")]), None


def movielens() -> Graph:
    movies, ratings = (pd.read_csv(DATA / "ml-100k" / f"{name}.csv.gz") for name in ("movies", "ratings"))
    facts = [(f"u{user}", "RATED", f"m{movie}") for user, movie in ratings.iloc[:, :2].to_numpy()]
    for movie, genres in zip(movies.iloc[:, 0], movies["class"], strict=True):
        facts += [(f"m{movie}", "IN_GENRE", genre) for genre in genres.split()]
    return graph_of_triples(facts)


def family_tree(seed: int, founders: int = 160, generations: int = 4) -> Graph:
    """Kinship terms, which follow from one another, and towns and clubs, which only tend to run in families."""
    random, facts = np.random.default_rng(seed), []
    people = [{"name": f"f{n}", "town": random.integers(30), "parents": []} for n in range(founders)]
    everyone = list(people)
    for generation in range(generations - 1):
        order, children = random.permutation(len(people)), []
        for one, other in zip(order[::2], order[1::2], strict=False):
            couple = people[one], people[other]
            facts += [(a["name"], "MARRIED_TO", b["name"]) for a, b in (couple, couple[::-1])]
            born = [
                {"name": f"g{generation}-{one}-{n}", "parents": couple}
                | {"town": couple[0]["town"] if random.random() < 0.7 else random.integers(30)}
                for n in range(random.poisson(2.2))
            ]
            facts += [(a["name"], "SIBLING_OF", b["name"]) for a in born for b in born if a is not b]
            children += born
        people, everyone = children, everyone + children
    for person in everyone:
        name = person["name"]
        facts.append((name, "LIVES_IN", f"town{person['town']}"))
        if random.random() < 0.5:
            facts.append((name, "MEMBER_OF", f"club{2 * person['town'] + random.integers(2)}"))
        for parent in person["parents"]:
            facts += [(parent["name"], "PARENT_OF", name), (name, "CHILD_OF", parent["name"])]
            facts += [(elder["name"], "GRANDPARENT_OF", name) for elder in parent["parents"]]
    return graph_of_triples(sorted(set(facts)))


def company(seed: int, people: int = 900, teams: int = 90) -> Graph:
    """An organisation chart. No prior of the calibration was chosen on it."""
    random, facts = np.random.default_rng(seed), []
    team_of, office_of = random.integers(teams, size=people), random.integers(12, size=teams)
    skills, projects = random.integers(60, size=(teams, 4)), random.integers(150, size=(teams, 3))
    facts += [(f"team{team}", "BASED_IN", f"office{office}") for team, office in enumerate(office_of)]
    facts += [(f"team{team}", "OWNS", f"project{n}") for team in range(teams) for n in projects[team]]
    for person, team in enumerate(team_of):
        name, lead = f"p{person}", f"p{np.argmax(team_of == team)}"
        office = office_of[team] if random.random() < 0.8 else random.integers(12)
        facts += [(name, "IN_TEAM", f"team{team}"), (name, "SITS_IN", f"office{office}")]
        facts += [(name, "KNOWS", f"skill{n}") for n in (*skills[team], random.integers(60)) if random.random() < 0.6]
        facts += [(name, "WORKS_ON", f"project{n}") for n in projects[team] if random.random() < 0.5]
        if lead != name:
            facts += [(name, "REPORTS_TO", lead), (lead, "MANAGES", name)]
        for other in np.flatnonzero(team_of[:person] == team):
            if random.random() < 0.25:
                facts += [(name, "PAIRS_WITH", f"p{other}"), (f"p{other}", "PAIRS_WITH", name)]
    return graph_of_triples(sorted(set(facts)))


def hide(truth: Graph, way: str, types: list[str] | None, seed: int) -> Mask:
    """bool [statements]: a fifth at random, 5% to 50% by type, all of a type's edges at a fifth of the nodes, or 3%."""
    random = np.random.default_rng(seed + 1)
    if way == "by-node":
        hidden = (random.random((truth.num_entities, len(truth.types))) < 0.2)[truth.head, truth.type]
    else:
        rates = (
            random.uniform(0.05, 0.5, len(truth.types))
            if way == "by-type"
            else np.full(len(truth.types), 0.03 if way == "few" else 0.2)
        )
        hidden = random.random(truth.num_statements) < rates[truth.type]
    return hidden & np.isin(truth.types, types or truth.types)[truth.type]
