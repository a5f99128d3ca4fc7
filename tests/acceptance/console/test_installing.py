"""The build hook: what an install gives, and what it says when the console cannot be built."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile

import pytest

from tests.support.service import ROOT

_UNTRACKED = shutil.ignore_patterns("node_modules", "dist", ".node", "__pycache__")


@pytest.fixture
def checkout(tmp_path):
    """As a new clone is: with nothing built."""
    root = tmp_path / "checkout"
    for folder in ("src", "migrations"):
        shutil.copytree(ROOT / folder, root / folder, ignore=_UNTRACKED)
    for file in ROOT.iterdir():
        if file.is_file() and file.name != ".env":
            shutil.copy(file, root)
    return root


def hatch(root, hook, out, path=None):
    """Call the build back end as pip does, and return what it said."""
    out.mkdir(exist_ok=True)
    return subprocess.run(
        [sys.executable, "-c", f"import hatchling.build as hatch; hatch.{hook}({str(out)!r})"],
        cwd=root,
        env=os.environ | ({"PATH": path} if path else {}),
        capture_output=True,
        text=True,
    )


def path_with(folder, **scripts):
    folder.mkdir()
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


def test_a_wheel_made_from_the_sdist_without_node_serves_the_console(checkout, cluster, tmp_path):
    out = tmp_path / "out"
    assert hatch(checkout, "build_sdist", out).returncode == 0
    (tmp_path / "sdist").mkdir()  # Debian 12's Python has no `filter` for `tarfile.extractall`.
    subprocess.run(["tar", "-xzf", *out.glob("*.tar.gz"), "-C", tmp_path / "sdist"], check=True)
    no_node = path_with(tmp_path / "bin", node="exit 127", npm="exit 127")
    built = hatch(next((tmp_path / "sdist").iterdir()), "build_wheel", out, no_node)
    assert built.returncode == 0, built.stderr
    assert "Fetching Node from conda-forge" in built.stderr

    site = tmp_path / "site"
    with zipfile.ZipFile(next(out.glob("*.whl"))) as wheel:
        wheel.extractall(site)
    assert [path.name for path in site.glob("transcoder/console/*")] == ["dist"]
    (site / "transcoder" / "console" / "dist" / "assets" / "proof.js").write_text("from the wheel")
    service = cluster.serve(0, PYTHONPATH=site)
    assert service.http.get("/assets/proof.js").text == "from the wheel"
    for page in ("/", "/docs"):
        html = service.http.get(page).text
        assets = [word for word in html.split('"') if word.startswith("/assets/")]
        assert {service.http.get(asset).status_code for asset in assets} == {200}


def test_a_failed_build_stops_a_wheel_but_not_an_editable_install(checkout, cluster, tmp_path):
    broken = path_with(tmp_path / "bin", node="echo v22.20.0", npm="echo no registry; exit 1")
    wheel = hatch(checkout, "build_wheel", tmp_path / "out", broken)
    assert wheel.returncode != 0
    assert "no registry" in wheel.stderr

    editable = hatch(checkout, "build_editable", tmp_path / "out", broken)
    assert editable.returncode == 0, editable.stderr
    assert "no registry" in editable.stderr
    reply = cluster.serve(0, PYTHONPATH=checkout / "src").http.get("/")
    assert reply.status_code == 503
    assert "console/build.py" in reply.text


def test_an_unchanged_console_is_not_built_again(built_console, tmp_path):
    broken = path_with(tmp_path / "bin", node="echo v22.20.0", npm="exit 1")
    assert hatch(ROOT, "build_wheel", tmp_path / "out", broken).returncode == 0
    assert hatch(ROOT, "build_sdist", tmp_path / "out", broken).returncode == 0
    with zipfile.ZipFile(next(tmp_path.glob("out/*.whl"))) as wheel:
        assert "transcoder/console/dist/index.html" in wheel.namelist()
        assert not [name for name in wheel.namelist() if "node_modules" in name]
    with tarfile.open(next(tmp_path.glob("out/*.tar.gz"))) as sdist:
        assert not [name for name in sdist.getnames() if "node_modules" in name or "/dist/" in name]
