"""What the jar starts."""

from kgplugin.engine.listen import serve_as_child

serve_as_child()
