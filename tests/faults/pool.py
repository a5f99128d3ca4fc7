"""The workers of one test, and what every test asks of a job."""

from collections import Counter

from tests.support import internals
from tests.support.clips import count_frames
from tests.support.service import Cluster, until

KEY = "the-key-of-the-fault-tests"
# Only for a worker that is to lose its tasks: on a busy machine it might do so early.
SHORT_LEASE = 3
CLIP_FRAMES = 100


class WorkerPool(Cluster):
    def __init__(self, folder, shared_api, api):
        super().__init__(folder, data_dir=shared_api.data.path, api_key=KEY, retry_delay=0.1)
        self.data, self.port, self.api = shared_api.data, shared_api.port, api

    def script(self, fields=None, **script):
        return submit_script(self.api, fields, **script)

    def files_of(self, job):
        return {key for key in self.stored() if key.startswith(f"jobs/{job['id']}/")}

    def wait_until_saved(self, job):
        """A scripted job has written its output, and not yet published it."""
        until(lambda: any(key.endswith(".txt") for key in self.files_of(job)), "its output")

    def outcomes(self, job, kind=None):
        attempts = self.api.attempts(job)
        return [each["outcome"] for each in attempts if kind in (None, each["task"]["kind"])]

    def entry(self, worker):
        """The worker's line in the list of workers."""
        return next((w for w in self.api.workers() if is_id_of(worker, w["id"])), None)

    def wait_for_problem(self, worker, words):
        def has_it():
            entry = self.entry(worker)
            return entry and not entry["healthy"] and words in entry["problem"]

        until(has_it, f"a heartbeat with the problem {words!r}")

    def completes_once(self, job, *, retries=0):
        """Each task succeeds once, and storage is left with the published files alone."""
        ended = self.api.complete(job)
        attempts = self.api.attempts(job)
        assert ended["retryCount"] == retries, attempts
        wins = Counter(str(each["task"]) for each in attempts if each["outcome"] == "succeeded")
        assert set(wins.values()) == {1}, attempts
        published = {key for key in internals.needed_keys(self) if job["id"] in key}
        until(lambda: self.files_of(job) == published, "the leftovers to go")
        return ended

    def assert_plays(self, job):
        assert count_frames(self.api.download(job, self.folder / "result.mp4")) == CLIP_FRAMES

    def clear(self):
        internals.wait_until_healthy(self.api)
        for job in self.api.call("GET", "/api/jobs?size=500")["items"]:
            self.api.call("DELETE", f"/api/jobs/{job['id']}")
        internals.redis_command(self, "FLUSHALL")  # The heartbeats of killed workers.


def is_id_of(worker, worker_id):
    return f"-{worker.pid}-" in worker_id


def submit_script(api, fields=None, **script):
    payload = {name: _plain(value) for name, value in script.items()}
    return api.submit(jobType="scripted", payload=payload, **(fields or {}))


def _plain(value):
    return str(value) if hasattr(value, "__fspath__") else value
