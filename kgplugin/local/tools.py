"""The jars of Neo4j and of the plugin, and the tools that run and build them."""

import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from filelock import FileLock

from kgplugin import paths
from kgplugin.errors import KgError

_DOWNLOADS_AT_ONCE = 8


def run_tool(purpose: str, command: list[str], environment: dict[str, str] | None = None) -> str:
    """Run a command to its end and return its output."""
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=os.environ | (environment or {})
    )
    if done.returncode:
        raise KgError(f"Could not {purpose}:\n{done.stdout[-3000:].strip()}")
    return done.stdout


def neo4j_libraries(version: str) -> Path:
    """The folder of Neo4j Community's jars, fetched on first use."""
    folder = paths.private_folder(paths.cache()) / f"neo4j-{version}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            print(f"Fetching Neo4j {version} (about 130 MB), once...", file=sys.stderr)
            # In a scratch folder, so that an interrupted download leaves no broken jar behind.
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                fetched = paths.private_folder(Path(scratch, "lib"))
                for jar in _fetch(version, Path(scratch)):
                    shutil.copyfile(jar, fetched / jar.name)
                fetched.rename(folder)
    return folder


def _fetch(version: str, scratch: Path) -> list[Path]:
    from jgo.maven import MavenContext

    mirror = os.environ.get("KGPLUGIN_MAVEN_MIRROR")
    maven = MavenContext(
        repo_cache=scratch,
        local_repos=[Path.home() / ".m2" / "repository"],
        remote_repos={"mirror": mirror} if mirror else None,
        timeout=120,
    )
    try:
        roots, rest = maven.resolver.resolve([maven.create_dependency(f"org.neo4j:neo4j:{version}")])
        needed = roots + [dependency for dependency in rest if dependency.scope in ("compile", "runtime")]
        with ThreadPoolExecutor(_DOWNLOADS_AT_ONCE) as pool:
            return list(pool.map(lambda dependency: dependency.artifact.resolve(), needed))
    except (OSError, RuntimeError) as error:
        raise KgError(f"Could not fetch org.neo4j:neo4j:{version} from Maven Central: {error}") from None


def plugin_jar() -> Path:
    """The wheel's jar or, in a checkout, one built from the current sources."""
    if (packaged := Path(__file__).with_name("kgplugin.jar")).exists():
        return packaged
    project = Path(__file__).parents[2] / "cypher"
    jar = project / "target" / "kgplugin.jar"
    with FileLock(jar.with_suffix(".lock")):
        sources = project / "pom.xml", *(project / "src" / "main").rglob("*")
        newest = max(source.stat().st_mtime for source in sources)
        if not jar.exists() or jar.stat().st_mtime < newest:
            command = [find_maven(), "--quiet", "--batch-mode", "--file", str(project / "pom.xml"), "package"]
            print("Building the plugin's jar...", file=sys.stderr)
            run_tool("build the plugin", command)
    return jar


def find_maven() -> str:
    if not (maven := shutil.which("mvn")):
        raise KgError("Maven is missing. Install it: apt install maven, or brew install maven.")
    return maven
