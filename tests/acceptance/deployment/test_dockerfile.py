"""What a change elsewhere could break in the image. `docker/test_image.py` tests a built one."""

import re
import shutil
import subprocess
import sys

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.service import ROOT

DOCKER = ROOT / "docker"


def test_the_modules_that_install_the_programs_need_no_others(tmp_path):
    """Their stage has no other, so that a change to the source keeps that layer."""
    copied = re.findall(r"^COPY (src/\S+\.py) ", (DOCKER / "Dockerfile").read_text(), re.M)
    for path in copied:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / path, tmp_path / path)
    (tmp_path / "src/transcoder/__init__.py").touch()  # Or the installed package would come first.
    script = "import install_programs, transcoder.embedded.conda as c; print(c.__file__)"
    path = {"PYTHONPATH": f"{tmp_path}/src:{DOCKER}"}

    printed = subprocess.check_output([sys.executable, "-B", "-c", script], env=path, text=True)

    assert printed.startswith(str(tmp_path))


def test_every_library_of_the_image_is_pinned_within_its_bounds():
    command = [sys.executable, DOCKER / "requirements.py", "speech"]
    wanted = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    pins = re.findall(r"^(\S+)==(\S+)", (DOCKER / "constraints.txt").read_text(), re.M)
    versions = {canonicalize_name(name): version for name, version in pins}

    assert "faster-whisper" in {Requirement(line).name for line in wanted}
    for each in map(Requirement, wanted):
        assert versions[canonicalize_name(each.name)] in each.specifier
