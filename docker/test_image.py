"""Tests a built image: python3 docker/test_image.py [--engine docker|buildah] IMAGE

It needs espeak-ng, to make speech, and lets the container download Whisper's smallest model.
"""

import argparse
import json
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

MAX_MEGABYTES = 2000
SENTENCE = "Good morning. The weather is very good today. Thank you for watching this video."
SECONDS, RATE = 8, 25
KEY_FILE = "/keys/api-key"
ENTRYPOINT = "/opt/transcoder/entrypoint"


def output(*command, stdin=b""):
    return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, check=True).stdout


class Docker:
    def __init__(self, image, port, variables):
        (details,) = json.loads(output("docker", "image", "inspect", image))
        self.health_check = details["Config"]["Healthcheck"]["Test"][1:]
        options = [f"--env={each}" for each in variables]
        options += ["--cap-drop=ALL", "--security-opt=no-new-privileges"]
        options += [f"--publish=127.0.0.1:{port}:{port}"]
        self._id = output("docker", "create", *options, image).decode().strip()
        self.prefix = ("docker", "exec", "--interactive", self._id)

    def start(self, log):
        return subprocess.Popen(["docker", "start", "--attach", self._id], stdout=log, stderr=log)

    def terminate(self, process):
        output("docker", "kill", "--signal=TERM", self._id)

    def remove(self):
        output("docker", "rm", "--force", "--volumes", self._id)


class Buildah:
    """With BUILDAH_ISOLATION=chroot it needs no runtime. The container uses the host's network."""

    def __init__(self, image, port, variables):
        config = json.loads(output("buildah", "inspect", "--type=image", image))["Docker"]["config"]
        self.health_check = config["Healthcheck"]["Test"][1:]
        self._command = config["Entrypoint"] + config["Cmd"]
        self._id = output("buildah", "from", "--pull-never", image).decode().strip()
        options = [f"--env={each}" for each in variables]
        self.prefix = ("buildah", "run", "--network=host", *options, self._id, "--")

    def start(self, log):
        command = [*self.prefix, *self._command]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def terminate(self, process):
        """Signals the container's first process, as an engine would, and not buildah."""
        pid = process.pid
        while Path(f"/proc/{pid}/comm").read_text().strip() != self._command[0]:
            lists = Path(f"/proc/{pid}/task").glob("*/children")
            (pid,) = (int(child) for each in lists for child in each.read_text().split())
        os.kill(pid, signal.SIGTERM)

    def remove(self):
        output("buildah", "rm", self._id)


class Service:
    def __init__(self, container, port, log):
        self.container, self._log = container, log
        self.url = f"http://127.0.0.1:{port}"
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._process = None

    def run(self, *command, stdin=b""):
        return output(*self.container.prefix, *command, stdin=stdin)

    def is_healthy(self, *prefix):
        command = [*self.container.prefix, *prefix, *self.container.health_check]
        return (
            subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
        )

    def start(self):
        self._process = self.container.start(self._log)
        self.until(self.is_healthy, "the health check")
        self.key = self.run("cat", KEY_FILE).decode().strip()

    def stop(self):
        process, self._process = self._process, None
        if process and process.poll() is None:
            self.container.terminate(process)
        return process and process.wait(30)

    def until(self, condition, what):
        deadline = time.monotonic() + 300
        while not (value := condition()):
            assert self._process.poll() is None, "the container stopped"
            assert time.monotonic() < deadline, f"gave up waiting for {what}"
            time.sleep(1)
        return value

    def fetch(self, path, body=None, **headers):
        headers["Authorization"] = f"Bearer {self.key}"
        request = urllib.request.Request(urllib.parse.urljoin(self.url, path), body, headers)
        with self._opener.open(request, timeout=60) as reply:
            return reply.read()

    def call(self, path, body=None, **headers):
        return json.loads(self.fetch(path, body, **headers))["data"]

    def finished_job(self, video, payload):
        boundary = secrets.token_hex(16)
        part = f"--{boundary}\r\nContent-Disposition: form-data; name="
        head = f'{part}"payload"\r\n\r\n{json.dumps(payload)}\r\n{part}"file"; filename="a.mkv"'
        body = f"{head}\r\n\r\n".encode() + video + f"\r\n--{boundary}--\r\n".encode()
        form = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        path = f"/api/jobs/{self.call('/api/jobs', body, **form)['id']}"
        self.until(lambda: self.call(path)["status"] not in ("QUEUED", "PROCESSING"), "the job")
        return self.call(path)


def check_starting(service):
    service.start()
    assert not service.is_healthy("env", "TRANSCODER_PORT=0"), "the health check cannot fail"
    assert service.run("id", "-u").strip() == b"10001"
    assert service.run("stat", "-c", "%u %a", KEY_FILE).strip() == b"10001 600"
    assert b"<script" in service.fetch("/"), "the console is missing"
    print(service.run(ENTRYPOINT, "doctor").decode())


def check_files(service):
    code = ("/opt/transcoder/venv", "/opt/transcoder/programs")
    writable = service.run("find", *code, "-writable", "!", "-type", "l")
    assert not writable, f"the service can change its own code: {writable[:200]}"
    assert b"x264" in service.run("ls", "/opt/transcoder/programs/licenses")
    sizes = service.run("du", "-sc", "--block-size=MB", "/usr", *code)
    print(sizes.decode())
    assert int(re.findall(rb"(\d+)MB", sizes)[-1]) <= MAX_MEGABYTES


def check_a_stream_with_a_transcript(service):
    video = service.run(
        *("ffmpeg", "-v", "error", "-f", "lavfi", "-i", f"testsrc2=s=854x480:r={RATE}"),
        *("-i", "pipe:0", "-af", "apad", "-t", str(SECONDS), "-c:v", "mpeg4", "-c:a", "aac"),
        *("-f", "matroska", "pipe:1"),
        stdin=output("espeak-ng", "-v", "en-us", "-s", "140", "--stdout", SENTENCE),
    )
    (preset,) = (each for each in service.call("/api/presets") if each["name"] == "stream")
    outputs = [*preset["outputs"], {"kind": "transcript", "language": "en"}]
    service.job = job = service.finished_job(video, {"outputs": outputs})
    assert job["status"] == "COMPLETED", job
    made = {each["kind"] for each in job["result"]["outputs"]}
    assert made >= {"hls", "poster", "sprites", "transcript"}, job["result"]

    heard = service.fetch(f"/api/jobs/{job['id']}/files/transcript.txt").decode()
    print("Heard:", heard)
    said, heard = (set(re.findall(r"\w+", text.lower())) for text in (SENTENCE, heard))
    assert len(said & heard) > len(said) / 2
    check_playback(service)


def check_playback(service):
    frames = service.run(
        *("ffmpeg", "-v", "error", "-headers", f"Authorization: Bearer {service.key}\r\n"),
        *("-i", urllib.parse.urljoin(service.url, service.job["playbackUrl"])),
        *("-map", "0:v:0", "-f", "framecrc", "pipe:1"),
    )
    assert len(re.findall(rb"^0,", frames, re.MULTILINE)) == SECONDS * RATE


def check_stopping_and_starting_again(service):
    key = service.key
    assert service.stop() == 0
    service.start()
    assert service.key == key
    log = service.run("cat", "/data/postgres/log")
    assert b"not properly shut down" not in log, "Postgres was killed"
    check_playback(service)
    assert service.stop() == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=("docker", "buildah"), default="docker")
    parser.add_argument("image")
    arguments = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = [f"TRANSCODER_PORT={port}", f"TRANSCODER_API_KEY_FILE={KEY_FILE}"]
    variables += ["TRANSCODER_SPEECH_MODEL=openai/whisper-tiny"]
    engine = Docker if arguments.engine == "docker" else Buildah
    checks = (
        check_starting,
        check_files,
        check_a_stream_with_a_transcript,
        check_stopping_and_starting_again,
    )
    with tempfile.TemporaryFile("a+") as log:
        service = Service(engine(arguments.image, port, variables), port, log)
        try:
            for check in checks:
                print("==", check.__name__, flush=True)
                check(service)
        except BaseException:
            log.seek(0)
            print(f"== The container's log\n{log.read()}", file=sys.stderr)
            raise
        finally:
            with suppress(subprocess.SubprocessError):
                service.stop()
            service.container.remove()
    print(f"{len(checks)} passed, 0 failed")


if __name__ == "__main__":
    main()
