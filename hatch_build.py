"""Hatch's build hook: puts the built console into the wheel, or beside its sources."""

import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ConsoleHook(BuildHookInterface):
    _scratch = None

    def initialize(self, version, build_data):
        script = Path(self.root, "src", "transcoder", "console", "build.py")
        console = SimpleNamespace(**runpy.run_path(str(script)))
        try:
            if version == "editable":
                console.build(console.HERE)
            else:
                built = self._for_wheel(console) / "dist"
                build_data["force_include"][str(built)] = "transcoder/console/dist"
        except (console.BuildFailed, OSError) as error:
            if version != "editable":
                raise SystemExit(str(error)) from None
            self.app.display_warning(f"{error}\nThe API will work without the console.")

    def finalize(self, version, build_data, artifact_path):
        if self._scratch:
            self._scratch.cleanup()

    def _for_wheel(self, console):
        """Builds in a copy, which leaves the source tree as it was."""
        if console.is_built(console.HERE):
            return console.HERE
        self._scratch = tempfile.TemporaryDirectory(prefix="transcoder-console-")
        folder = Path(self._scratch.name, "console")
        console.copy_sources(folder)
        console.build(folder)
        return folder
