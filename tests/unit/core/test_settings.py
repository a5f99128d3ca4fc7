import re

import msgspec
import pytest

from tests.support.reference import MARKER, SETTINGS_PAGE, settings_tables
from tests.support.service import ROOT
from transcoder.api.settings import ApiSettings
from transcoder.cli.cores import usable_cores
from transcoder.cli.environment import describe, load
from transcoder.cli.flags import variable
from transcoder.cli.reference import ALL_SETTINGS
from transcoder.cli.settings import Settings
from transcoder.domain.errors import SetupError
from transcoder.domain.retention import Retention

FIELDS = [(struct, field) for struct in ALL_SETTINGS for field in msgspec.structs.fields(struct)]


@pytest.mark.parametrize(
    ("struct", "name", "text", "value"),
    [
        (ApiSettings, "max_upload_bytes", "2 GB", 2 * 10**9),
        (ApiSettings, "max_upload_bytes", "1.5GiB", 3 << 29),
        (ApiSettings, "max_upload_bytes", "50_000", 50_000),
        (ApiSettings, "max_upload_bytes", " ", 50 * 10**9),
        (ApiSettings, "cors_origins", "https://a, https://b,", ("https://a", "https://b")),
        (ApiSettings, "public_url", "https://video.example", "https://video.example"),
        (Settings, "auto_install", "No", False),
        (Settings, "auto_install", "FALSE", False),
        (Settings, "log_level", "DEBUG", "debug"),
        (Settings, "api_key", "null", "null"),
        (Retention, "keep_jobs_seconds", "0.5", 0.5),
    ],
)
def test_a_setting_is_read_as_people_write_it(monkeypatch, struct, name, text, value):
    monkeypatch.setenv(variable(name), text)

    assert getattr(load(struct), name) == value


@pytest.mark.parametrize(("struct", "field"), FIELDS, ids=[field.name for _, field in FIELDS])
def test_every_setting_is_described_and_rejects_nonsense_with_a_setup_error(
    monkeypatch, struct, field
):
    monkeypatch.setenv(variable(field.name), "-1x")
    try:
        outcome = str(getattr(load(struct), field.name))
    except SetupError as error:
        outcome = str(error)

    assert "-1x" in outcome or variable(field.name) in outcome
    assert describe(field.type).endswith(".")


def test_the_settings_page_is_in_step_with_the_code():
    generated = SETTINGS_PAGE.read_text().split(MARKER)[1]

    assert generated == settings_tables(), "run: python -m tests.support.reference"


def test_the_manual_names_only_settings_that_exist():
    pages = [ROOT / ".env.example", *ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    named = {
        name for page in pages for name in re.findall(r"TRANSCODER_[A-Z_0-9]+", page.read_text())
    }
    of_the_image = {"TRANSCODER_API_KEY_FILE"}

    assert named - of_the_image <= set(re.findall(r"TRANSCODER_\w+", settings_tables()))


@pytest.mark.parametrize(
    ("files", "limit"),
    [
        ({"sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        ({"sys/fs/cgroup/cpu.max": "150000 100000"}, 2),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "50000 100000"}, 1),
        (
            {
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "300",
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100",
            },
            3,
        ),
    ],
)
def test_usable_cores_follow_the_cgroup(monkeypatch, tmp_path, files, limit):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    assert usable_cores(tmp_path) == limit
