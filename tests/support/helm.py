"""Helm from conda-forge, on the project's chart."""

import asyncio
import json
import subprocess
from functools import cache

import yaml

from tests.support.programs import cached_programs
from tests.support.service import ROOT
from transcoder.embedded.catalogue import Program

_HELM = Program(
    title="Helm",
    command="helm",
    package="kubernetes-helm",
    wanted=">=3.14,<5",
    version_argument="version",
    version_pattern=r'Version:"v(\d[\d.]*)',
    oldest=(3, 14),
)


def helm(*arguments, **values):
    command = [_program(), *arguments, ROOT / "charts/transcoder", "--values", "-"]
    return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)


def render(release="video", **values):
    """The manifests, by kind and component."""
    done = helm("template", release, "--namespace", "media", **values)
    assert done.returncode == 0, done.stderr
    return {
        (each["kind"], each["metadata"]["labels"]["app.kubernetes.io/component"]): each
        for each in yaml.safe_load_all(done.stdout)
    }


@cache
def _program():
    return asyncio.run(cached_programs(catalogue={"helm": _HELM}).get("helm"))
