"""Puts the plugin's jar into the wheel. An editable install builds it on first use instead."""

import runpy
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class JarHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if fault := runpy.run_path(str(Path(self.root, "kgplugin", "local", "platforms.py")))["platform_fault"]():
            raise SystemExit(fault)
        if version == "editable":
            return
        if not shutil.which("mvn"):
            raise SystemExit("Maven is missing. Install it: apt install maven, or brew install maven.")
        project = Path(self.root, "cypher")
        subprocess.run(["mvn", "--quiet", "--batch-mode", "--file", project / "pom.xml", "package"], check=True)
        build_data["force_include"][str(project / "target" / "kgplugin.jar")] = "kgplugin/local/kgplugin.jar"
