"""The figures of docs/ocr.md: `python -m benchmarks.ocr [speed] [memory]`.

speed: character errors on a ten-page document, and the service against one Tesseract.
memory: the peak of the service and its subprocesses, at 20 pages and at 200.
"""

import argparse
import asyncio
import contextlib
import io
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from tests.integration.ocr import documents
from tests.integration.ocr.driver import find_tesseract
from tests.support.service import FINAL, Cluster


@contextlib.contextmanager
def running_service(folder):
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        yield stack.enter_context(Cluster(folder)).serve(workers=2)
        with contextlib.redirect_stdout(io.StringIO()):  # Its log.
            stack.close()


def read(service, path):
    """Seconds from the start of the upload to the job's end, and the text."""
    started = time.monotonic()
    job = service.complete(service.submit(path, jobType="ocr"))
    seconds = time.monotonic() - started
    pages = (
        service.http.get(f"/api/jobs/{job['id']}/files/metadata/page_{number:04}.json").json()
        for number in range(1, job["totalPages"] + 1)
    )
    return seconds, " ".join(block["content"] for page in pages for block in page["blocks"])


def read_alone(listing):
    """One process with one thread and the default options, over all the pages."""
    command = [asyncio.run(find_tesseract()), listing, "stdout"]
    started = time.monotonic()
    done = subprocess.run(
        command, env=os.environ | {"OMP_THREAD_LIMIT": "1"}, capture_output=True, check=True
    )
    return time.monotonic() - started, done.stdout.decode()


def speed(folder, options):
    report = documents.report(folder / "report.pdf")
    images = documents.render_pages(report.path)
    scan = documents.scanned(images, folder / "scan.pdf")
    names = [folder / f"{number}.jpg" for number in range(len(images))]
    for image, name in zip(images, names, strict=True):
        image.save(name, quality=85, dpi=(300, 300))  # The same JPEGs as are in the PDF.
    listing = folder / "pages.txt"
    listing.write_text("".join(f"{name}\n" for name in names))

    alone, scans = [], []
    with running_service(folder / "speed") as service:
        layer = [read(service, report.path)]
        for _ in range(options.rounds):
            alone.append(read_alone(listing))
            scans.append(read(service, scan))
    rows = {"one Tesseract, scans": alone, "service, scans": scans, "service, text layer": layer}
    for name, results in rows.items():
        seconds = median(seconds for seconds, _ in results)
        errors = max(documents.error_rate(report.all_text, text) for _, text in results)
        print(f"{name:<22}{seconds:6.1f} s  {errors:6.2%} character errors")


def memory(folder, options):
    card = (
        documents.Writer(folder / "card.pdf", (300, 90)).text("The harbour opens at nine.").save()
    )
    (image,) = documents.render_pages(card.path)
    for pages in options.pages:
        scan = folder / f"{pages}.pdf"
        image.save(scan, save_all=True, append_images=[image] * (pages - 1), resolution=300)
        with running_service(folder / f"memory-{pages}") as service:
            own, whole = peak_memory(service, scan)
        print(
            f"{pages:3} pages: {own >> 20} MiB in the service, {whole >> 20} MiB with subprocesses"
        )


def peak_memory(service, path):
    """Resident bytes, sampled. Postgres and Redis are left out."""
    job, process = service.submit(path, jobType="ocr"), psutil.Process(service.pid)
    own = whole = 0
    while (status := service.job(job)["status"]) not in FINAL:
        for _ in range(10):
            sizes = [process.memory_info().rss]
            for child in service.descendants():
                with contextlib.suppress(psutil.Error):
                    if {"ocr.tif", "transcoder.jobtypes.ocr.reader"} & set(child.cmdline()):
                        sizes.append(child.memory_info().rss)
            own, whole = max(own, sizes[0]), max(whole, sum(sizes))
            time.sleep(0.1)
    assert status == "COMPLETED", service.job(job)
    return own, whole


def main():
    parts = {"speed": speed, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="speed, memory, or by default both")
    parser.add_argument("--rounds", type=int, default=3, help="of the speed comparison")
    parser.add_argument("--pages", type=int, nargs="+", default=[20, 200], help="for memory")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in arguments.parts or parts:
            parts[name](Path(folder), arguments)


if __name__ == "__main__":
    main()
