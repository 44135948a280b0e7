"""The functions of `graph.relations`, for use inside compiled kernels."""

from kgplugin.graph import relations
from kgplugin.kernels.threads import compiled

inverse = compiled(relations.inverse)
type_of = compiled(relations.type_of)
is_backwards = compiled(relations.is_backwards)
