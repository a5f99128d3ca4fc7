from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.delivery import start_delivery
from tests.support.internals import holding
from tests.support.nginx import NGINX
from tests.support.web import refusal

SEGMENT = "hls/256x144/00002.m4s"


def test_a_segment_that_was_just_served_needs_no_look_up(course):
    first, second = (course.link(maxResolution=144)["baseUrl"] + SEGMENT for _ in range(2))
    course.get(first).raise_for_status()

    with holding(course.cluster.data.database_url, "LOCK TABLE files, tracks, segments"):
        assert course.get(second).content == course.files[SEGMENT]


def test_a_segment_honours_ranges_and_validators(course):
    url = course.link()["baseUrl"] + SEGMENT
    whole = course.get(url)

    assert course.get(url, headers={"Range": "bytes=5-9"}).content == whole.content[5:10]
    assert course.get(url, headers={"If-None-Match": whole.headers["ETag"]}).status_code == 304
    assert refusal(course.get(url.replace("00002", "00099"))) == (404, "file_not_found")


@pytest.mark.skipif(NGINX is None, reason="there is no nginx")
def test_viewers_with_their_own_links_share_one_read_through_nginx(course):
    nginx = start_delivery(course.cluster, course.service)
    links = [course.link(viewer=f"viewer {n}") for n in range(12)]
    urls = [each["baseUrl"].replace(course.service.url, nginx.url) + SEGMENT for each in links]

    with ThreadPoolExecutor(len(urls)) as viewers:
        assert {reply.content for reply in viewers.map(course.get, urls)} == {course.files[SEGMENT]}
    part = course.get(urls[0], headers={"Range": "bytes=5-9"})
    key = nginx.fetches.read_text().split()[1]

    assert (part.status_code, part.content) == (206, course.files[SEGMENT][5:10])
    assert part.headers["Cache-Control"].startswith("private")
    assert course.get(nginx.url + key).status_code == 404
    nginx.stop()
    assert sorted(nginx.fetches.read_text().split()[::2]).count("MISS") == 1
    assert "/api/links/" not in nginx.access_log.read_text()


def test_redirects_need_s3(cluster):
    service = cluster.serve(0, wait=False, segment_delivery="redirect")

    service.wait_for_log("needs S3 storage")
