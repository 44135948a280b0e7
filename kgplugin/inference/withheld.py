"""Links that are never guessed, because a review rejected them or their source denies them."""

from collections import defaultdict
from collections.abc import Iterable

from kgplugin.graph.relations import inverse

Link = tuple[int, int, int | None]  # source, directed relation, target; None says that the source has no value at all


class Withheld:
    def __init__(self, links: Iterable[Link] = ()) -> None:
        self.links = list(links)
        self._targets: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
        self._valueless: defaultdict[int, list[int]] = defaultdict(list)
        for source, relation, target in self.links:
            if target is None:
                self._valueless[relation].append(source)
            else:
                self._targets[relation].setdefault(source, []).append(target)
                self._targets[inverse(relation)].setdefault(target, []).append(source)

    def valueless(self, relation: int) -> list[int]:
        """The sources that have no edge of this relation at all."""
        return self._valueless.get(relation, [])

    def targets(self, relation: int) -> dict[int, list[int]]:
        """The single links, by source."""
        return self._targets.get(relation, {})
