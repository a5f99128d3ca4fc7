"""Real tus clients are cut off, see the service killed and restarted, and resume."""

import hashlib
import random
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from tusclient.client import TusClient
from tusclient.exceptions import TusCommunicationError

from tests.support.s3 import BUCKET, s3_server
from tests.support.service import ROOT, until
from transcoder.client import Client

CONTENT = random.Random(4).randbytes(24_000_000)
TUS_JS = ROOT / "src/transcoder/console/node_modules/tus-js-client"

# It waits for a line on stdin after its first chunk, so that the test can kill the service.
NODE_UPLOAD = """
const [library, file, endpoint] = process.argv.slice(1)
const { Upload } = require(library)
const goOn = new Promise((resolve) => process.stdin.once('data', resolve))
const upload = new Upload(require('fs').readFileSync(file), {
  endpoint,
  chunkSize: 8e6,
  retryDelays: Array(600).fill(200),
  onBeforeRequest: (request) => request.getHeader('Upload-Offset') > 0 && goOn,
  onChunkComplete: () => console.log('stored'),
  onShouldRetry: () => (console.log('cut off'), true),
  onSuccess: () => (console.log(upload.url), process.exit(0)),
  onError: (error) => (console.error(error), process.exit(1)),
})
upload.start()
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "film.bin").write_bytes(CONTENT)
    return tmp_path / "film.bin"


def is_whole(service, job):
    stored = service.http.get(f"/api/jobs/{service.complete(job)['id']}/download").content
    return hashlib.sha256(stored).digest() == hashlib.sha256(CONTENT).digest()


def job_of(service, url):
    return service.submit(jobType="echo", payload={"input": {"uploadId": url.split("/")[-1]}})


def resume_with_tuspy(cluster, file):
    service = cluster.serve()
    client = TusClient(f"{service.url}/api/uploads")
    with file.open("rb") as stream:
        first = client.uploader(file_stream=stream, chunk_size=10**7, upload_checksum=True)
        first.upload_chunk()
        service.kill()
        with pytest.raises(TusCommunicationError):
            first.upload_chunk()
        service = cluster.serve()

        second = client.uploader(file_stream=stream, url=first.url, chunk_size=10**7)
        assert second.offset == 10**7
        second.upload()
    return service, job_of(service, first.url)


def test_tuspy_resumes(cluster, file):
    assert is_whole(*resume_with_tuspy(cluster, file))


def test_tuspy_resumes_into_s3_and_a_bucket_can_be_an_input(cluster, file):
    with s3_server(cluster.folder / "s3") as s3:
        cluster.settings |= {"storage_url": s3.url, "allowed_s3_prefixes": s3.url, **s3.env}
        service, job = resume_with_tuspy(cluster, file)
        assert is_whole(service, job)

        (stored, *_) = service.call("GET", "/api/storage/files?prefix=jobs/")["items"]
        s3.put("transcoder/incoming/talk", CONTENT)
        urls = [f"{s3.url}/{key}" for key in ("incoming/talk", "nothing", stored["key"])]
        found, missing, ours, outside = (
            service.post_job(jobType="echo", payload={"input": {"url": url}}).json()
            for url in (*urls, f"s3://{BUCKET}/ready")
        )

        assert is_whole(service, found["data"])
        failed = service.wait(missing["data"])
        assert (failed["status"], failed["failureCode"]) == ("FAILED", "input_unreachable")
        assert ours["code"] == outside["code"] == "url_not_allowed"


@pytest.mark.skipif(
    not (shutil.which("node") and TUS_JS.is_dir()), reason="needs Node, and scripts/console run"
)
def test_tus_js_client_resumes_under_a_minted_url(cluster, file):
    service = cluster.serve(api_key="secret")
    url = service.call("POST", "/api/upload-urls", 201)["url"]
    command = ["node", "-e", NODE_UPLOAD, TUS_JS, file, url]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:
        try:
            assert node.stdout.readline() == "stored\n"
            service.kill()
            print(file=node.stdin, flush=True)
            assert node.stdout.readline() == "cut off\n"
            service = cluster.serve(api_key="secret")
            *_, location = node.stdout.read().splitlines()
        finally:
            node.kill()

    assert is_whole(service, job_of(service, location))


def test_our_client_resumes_by_itself_from_what_was_stored_in_mid_request(cluster, file):
    service = cluster.serve()
    has_restarted = threading.Event()
    sent = []

    def pace(done, total):
        sent.append(done)
        if not has_restarted.is_set():
            has_restarted.wait(0.4 if done < total / 2 else None)

    def has_second_piece():
        names = [key.rpartition("/")[2] for key in service.stored("sources/")]
        return {name.startswith(".") for name in names} == {True, False}

    with Client(service.url) as client, ThreadPoolExecutor(1) as thread:
        upload = thread.submit(client.submit, file, job_type="echo", resumable=True, on_upload=pace)
        try:
            until(has_second_piece, "a stored piece, and another being written")
            service.kill()
            before = len(sent)
            service = cluster.serve()
        finally:
            has_restarted.set()
        job = client.wait(upload.result())
        saved = client.download(job, file.with_name("saved.bin"))

    assert min(sent[before:]) > 2 << 20
    assert (job.filename, saved.read_bytes() == CONTENT) == ("film.bin", True)
