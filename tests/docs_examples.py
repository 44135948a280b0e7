"""The examples in a page of the manual, so that tests can run them."""

import re
import shlex
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE
    )


def statements(page):
    """Each Cypher statement. One ends with a semicolon at the end of a line."""
    return [text.strip() for block in blocks(page, "cypher") for text in block.split(";\n") if text.strip()]


def commands(page):
    """The arguments of each `kgplugin` command."""
    lines = (line for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("kgplugin ")]
