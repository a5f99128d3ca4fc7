"""Documents through a real service."""

import asyncio
import io
import json
import re
import zipfile

import pytest

from tests.faults.pool import SHORT_LEASE
from tests.integration.ocr.documents import CARD, Writer, error_rate, render_pages, report, scanned
from tests.integration.ocr.driver import find_tesseract
from tests.support.service import FINAL, until


@pytest.fixture(scope="module", autouse=True)
def tesseract():
    return asyncio.run(find_tesseract())


def cards(path, *texts):
    writer = Writer(path, CARD).text(texts[0])
    for text in texts[1:]:
        writer.next_page().text(text)
    return writer.save().path


def test_ten_scanned_pages_come_back_in_reading_order(service, tmp_path):
    writer = report(tmp_path / "report.pdf", sentences=2)
    job = service.submit(scanned(render_pages(writer.path), tmp_path / "scan.pdf"), jobType="ocr")
    assert service.http.get(f"/api/jobs/{job['id']}/download/zip").status_code == 409
    with service.events(job) as events:
        states = list(events)
    job = states[-1]
    assert job["status"] == "COMPLETED", job
    counts = [state["currentPage"] for state in states if state["totalPages"] == 10]
    assert counts == sorted(counts)
    assert len(set(counts)) > 3
    assert counts[-1] == 10

    archive = zipfile.ZipFile(
        io.BytesIO(service.http.get(f"/api/jobs/{job['id']}/download/zip").content)
    )
    pages = [json.loads(archive.read(f"metadata/page_{n:04}.json")) for n in range(1, 11)]
    markdown = archive.read("result.md").decode()
    assert error_rate(writer.all_text, re.sub(r"(?m)^# |^!\[\].*", "", markdown)) < 0.02
    assert len(re.findall(r"(?m)^# Chapter", markdown)) == 10
    (figure,) = re.findall(r"!\[\]\((.+)\)", markdown)
    assert {figure, "result.html", "pages/page_0010.jpg"} <= set(archive.namelist())
    assert [page["rotation"] for page in pages] == [0] * 6 + [90] + [0] * 3
    assert job["totalBlocks"] == sum(page["total_blocks"] for page in pages)
    assert [output["totalBytes"] for output in job["result"]["outputs"]] == [
        archive.getinfo(name).file_size for name in ("result.md", "result.html")
    ]
    assert (job["result"]["languages"], job["result"]["languagesDetected"]) == (["eng"], True)
    assert pages[2]["source_file"] == "scan.pdf"
    assert pages[2].keys() >= {"page", "processed_at", "processing_time_seconds", "text_blocks"}
    assert pages[2]["blocks"][0].keys() >= {
        *("index", "label", "coordinate", "content", "is_image_block", "processing_time_seconds")
    }


@pytest.mark.parametrize("payload", [{}, {"forceOcr": True}], ids=["layer", "ocr"])
def test_a_page_that_shows_a_script_gives_html_with_none(service, tmp_path, payload):
    path = cards(tmp_path / "<script>.pdf", "Write <script>alert(1)</script> to greet a visitor.")
    job = service.complete(service.submit(path, jobType="ocr", payload=payload))
    html, markdown = (
        service.http.get(f"/api/jobs/{job['id']}/files/result.{kind}") for kind in ("html", "md")
    )
    for reply in (html, markdown):
        assert "<script" not in reply.text
        assert "Write &lt;script&gt;" in reply.text
    assert html.headers["Content-Type"] == "text/html; charset=utf-8"
    assert html.headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert "script-src" not in html.headers["Content-Security-Policy"]


def test_the_command_saves_every_file_of_the_result(service, cluster, tmp_path):
    scan = scanned(
        render_pages(cards(tmp_path / "a.pdf", "The harbour opens at nine.")), tmp_path / "s.pdf"
    )
    done = cluster.run("submit", scan, "--type", "ocr", "--out", tmp_path / "out", url=service.url)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "out/result.md").read_text() == "The harbour opens at nine.\n\n"
    assert (tmp_path / "out/metadata/page_0001.json").is_file()


def test_bad_input_fails_with_a_code_and_no_retry(service, tmp_path):
    locked = Writer(tmp_path / "locked.pdf", CARD, encrypt="secret").text("Hidden").save().path
    job = service.wait(service.submit(locked, jobType="ocr"))
    assert (job["status"], job["failureCode"]) == ("FAILED", "input_encrypted")
    assert len(service.attempts(job)) == 1
    reply = service.post_job(locked, jobType="ocr", payload={"pages": "9-2"})
    assert (reply.json()["code"], "9-2" in reply.json()["data"]) == ("invalid_payload", True)


def test_a_crash_repeats_only_the_running_page(cluster, tmp_path, tesseract):
    # This Tesseract notes each run, and holds the third until its worker is killed.
    runs, wrapper = tmp_path / "runs", tmp_path / "tesseract"
    wrapper.write_text(
        f'#!/bin/sh\ncase "$1" in -*) ;; *) echo >> {runs}\n'
        f'[ "$(wc -l < {runs})" -ne 3 ] || sleep 600;; esac\nexec {tesseract} "$@"\n'
    )
    wrapper.chmod(0o755)
    cluster.settings |= {"tesseract": wrapper}
    service = cluster.serve(workers=0, lease_seconds=SHORT_LEASE)
    worker = cluster.worker(lease_seconds=SHORT_LEASE)
    texts = [f"This is the sheet that holds number {number} of the file." for number in range(4)]
    job = service.submit(
        cards(tmp_path / "a.pdf", *texts), jobType="ocr", payload={"forceOcr": True}
    )
    until(lambda: worker.descendants("sleep") or service.job(job)["status"] in FINAL)
    assert service.job(job)["currentPage"] == 2
    worker.kill()
    cluster.worker()
    service.complete(job)
    assert len(service.attempts(job)) == 1 + 4 + 1 + 1
    assert service.download(job, tmp_path / "a.md").read_text().split("\n\n") == [*texts, ""]
