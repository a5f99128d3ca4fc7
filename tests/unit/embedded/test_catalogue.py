import pytest

from transcoder.embedded.catalogue import CATALOGUE


def ffmpeg(version, libavformat, flags="--enable-gpl --enable-libx264"):
    return (
        f"ffmpeg version {version} Copyright (c) the FFmpeg developers\n"
        f"configuration: {flags}\nlibavutil      57. 28.100 / 57. 28.100\n"
        f"libavformat    {libavformat}.100 / {libavformat}.100\n"
    )


@pytest.mark.parametrize(
    ("name", "banner", "version", "good"),
    [
        ("ffmpeg", ffmpeg("5.1.9-0+deb12u1", "59. 27"), "5.1.9-0+deb12u1", True),
        ("ffmpeg", ffmpeg("n7.1", "61.  7"), "n7.1", True),
        ("ffmpeg", ffmpeg("N-118000-g1a2b3c4", "62.  0"), "N-118000-g1a2b3c4", True),
        ("ffmpeg", ffmpeg("5.0.3", "59. 16"), "5.0.3", False),
        ("ffmpeg", ffmpeg("4.4.2-0ubuntu0.22.04.1", "58. 76"), "4.4.2-0ubuntu0.22.04.1", False),
        ("ffmpeg", ffmpeg("7.1", "61.  7", "--enable-libopenh264"), "7.1", False),
        ("ffmpeg", "error while loading shared libraries", None, False),
        ("postgres", "postgres (PostgreSQL) 14.0", "14.0", True),
        ("postgres", "postgres (PostgreSQL) 19beta1 (Debian 19~beta1-1)", "19beta1", True),
        ("postgres", "postgres (PostgreSQL) 9.6.24", "9.6.24", False),
        ("redis-server", "Redis server v=6.2.0 sha=00000000:0 malloc=libc", "6.2.0", True),
        ("redis-server", "Redis server v=6.0.16 sha=00000000:0", "6.0.16", False),
        ("redis-server", "Valkey server v=10.0.1 sha=00000000:0", "10.0.1", True),
        ("tesseract", "tesseract 5.3.0\n leptonica-1.82.0", "5.3.0", True),
        ("tesseract", "tesseract 4.1.1", "4.1.1", False),
    ],
)
def test_a_banner_tells_the_version_and_whether_it_is_supported(name, banner, version, good):
    assert CATALOGUE[name].version_in(banner) == version
    assert CATALOGUE[name].meets_requirements(banner) is good
