"""Java and Maven, and the jars that they fetch and build."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from kgplugin import paths
from kgplugin.errors import KgError

_HOW_TO_INSTALL = {
    "java": "Java 17 or 21 is missing. Install it: apt install default-jdk-headless, or brew install openjdk@21.",
    "mvn": "Maven is missing. Install it: apt install maven, or brew install maven.",
}
_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>org.kgplugin</groupId><artifactId>server</artifactId><version>1</version>
  <dependencies><dependency>
    <groupId>org.neo4j</groupId><artifactId>neo4j</artifactId><version>{version}</version>
  </dependency></dependencies>
</project>"""


def find_tool(name: str) -> str:
    java_home = os.environ.get("JAVA_HOME")
    found = (java_home and shutil.which(name, path=Path(java_home) / "bin")) or shutil.which(name)
    if not found:
        raise KgError(_HOW_TO_INSTALL[name])
    return found


def run_tool(purpose: str, command: list[str], environment: dict[str, str] | None = None) -> str:
    """Run a command to its end and return its output."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ | (environment or {})
    )
    if done.returncode:
        raise KgError(f"Could not {purpose}:\n{done.stdout[-3000:].strip()}")
    return done.stdout


def _maven(purpose: str, pom: Path, *arguments: str) -> None:
    command = [find_tool("mvn"), "--quiet", "--batch-mode", "--file", str(pom), *arguments]
    print(f"Running Maven to {purpose}...", file=sys.stderr)
    run_tool(purpose, command)


def neo4j_libraries(version: str) -> Path:
    """The folder of Neo4j Community's jars, fetched on first use."""
    folder = paths.private_folder(paths.cache()) / f"neo4j-{version}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                pom, fetched = Path(scratch, "pom.xml"), Path(scratch, "lib")
                pom.write_text(_POM.format(version=version))
                options = "-DincludeScope=runtime", f"-DoutputDirectory={fetched}"
                _maven(f"fetch Neo4j {version}", pom, "dependency:copy-dependencies", *options)
                fetched.rename(folder)
    return folder


def plugin_jar() -> Path:
    """The wheel's jar or, in a checkout, one built from the current sources."""
    if (packaged := Path(__file__).with_name("kgplugin.jar")).exists():
        return packaged
    project = Path(__file__).parents[2] / "cypher"
    jar = project / "target" / "kgplugin.jar"
    with FileLock(jar.with_suffix(".lock")):
        newest = max(source.stat().st_mtime for source in [project / "pom.xml", *(project / "src").rglob("*")])
        if not jar.exists() or jar.stat().st_mtime < newest:
            _maven("build the plugin", project / "pom.xml", "package")
    return jar
