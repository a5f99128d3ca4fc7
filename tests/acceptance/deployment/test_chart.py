"""The Helm chart, with no cluster: its manifests are checked, and its pods run as processes."""

import re
import subprocess
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx
import pytest
from anyio.from_thread import start_blocking_portal
from kubernetes_validate import utils as schemas

from tests.support.helm import helm, render
from tests.support.metrics import scrape
from tests.support.programs import cached_programs
from tests.support.service import COMMAND, ROOT, TIMEOUT, Process, Service, free_port, until
from transcoder.embedded.datadir import DataDir
from transcoder.embedded.postgres import private_postgres
from transcoder.embedded.redis import private_redis

REQUIRED = {"image": {"repository": "example/transcoder"}, "secret": "transcoder"}
ON_A_VOLUME = REQUIRED | {"storage": {"claim": "files"}, "autoscaling": {"enabled": True}}
EVERYTHING = {
    "image": {"repository": "example/transcoder", "tag": "1", "pullSecrets": ["registry"]},
    "secret": "transcoder",
    "storage": {"url": "s3://bucket/prefix"},
    "env": {"TRANSCODER_MAX_UPLOAD_BYTES": 50_000_000_000, "TRANSCODER_SPEECH": True, "A": '"\n'},
    "serviceAccount": "uploads",
    "volumes": [{"name": "presets", "configMap": {"name": "presets"}}],
    "volumeMounts": [{"name": "presets", "mountPath": "/presets"}],
    "api": {"replicas": 2, "podAnnotations": {"a": "b"}},
    "worker": {
        "env": {"TRANSCODER_SPEECH": False},
        "scratch": {"persistentVolumeClaim": {"claimName": "scratch"}},
        "runtimeClassName": "nvidia",
        "nodeSelector": {"pool": "gpu"},
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "resources": {"limits": {"nvidia.com/gpu": 1}},
    },
}


def pod_spec(manifest):
    return manifest["spec"]["template"]["spec"]


@pytest.mark.parametrize(("release", "values"), [("video", ON_A_VOLUME), ("x" * 53, EVERYTHING)])
def test_the_manifests_are_valid_and_locked_down(release, values):
    assert helm("lint", "--strict", **values).returncode == 0
    for (kind, _), manifest in render(release, **values).items():
        assert len(manifest["metadata"]["name"]) <= 63
        if not manifest["apiVersion"].startswith("keda.sh"):
            schemas.validate(manifest, "1.27", strict=True)
        if kind in ("Deployment", "Job"):
            pod = pod_spec(manifest)
            (container,) = pod["containers"]
            assert pod["enableServiceLinks"] is False
            assert pod["securityContext"]["runAsNonRoot"]
            assert container["securityContext"]["readOnlyRootFilesystem"]
            mounted = {mount["name"] for mount in container["volumeMounts"]}
            assert mounted == {volume["name"] for volume in pod["volumes"]}


def test_variables_arrive_as_they_were_written():
    (container,) = pod_spec(render(**EVERYTHING)["Deployment", "worker"])["containers"]
    assert {each["name"]: each.get("value") for each in container["env"]}.items() >= {
        "TRANSCODER_MAX_UPLOAD_BYTES": "50000000000",
        "TRANSCODER_SPEECH": "false",
        "TRANSCODER_STORAGE_URL": "s3://bucket/prefix",
        "A": '"\n',
    }.items()


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"secret": ""}, "`secret`"),
        ({"image": {}}, "`image.repository`"),
        ({"storage": {}}, "`storage.claim`"),
        ({"storage": {"url": "s3://bucket", "claim": "files"}}, "`storage.claim`"),
        ({"storage": {"url": "/data/files"}}, "url"),  # It would go with the pod.
        ({"env": {"TRANSCODER_DRAIN_SECONDS": 9000}}, "TRANSCODER_DRAIN_SECONDS"),
        ({"worker": {"slot": 2}}, "slot"),
    ],
)
def test_values_that_cannot_work_are_refused(change, named):
    done = helm("template", **ON_A_VOLUME | change)
    assert done.returncode != 0
    assert named in done.stderr


class Pod:
    """Does what the kubelet would, with a folder for each volume and a loopback port for 8000."""

    def __init__(self, cluster, manifest, secret, addresses):
        self.spec = pod_spec(manifest)
        (self.container,) = self.spec["containers"]
        name, self.port = self.container["name"], free_port()
        mounts = tuple(mount["mountPath"] for mount in self.container["volumeMounts"])
        dockerfile = (ROOT / "docker/Dockerfile").read_text()
        variables = dict(re.findall(r"(TRANSCODER_\w+)=(/\S+)", dockerfile))
        for each in self.container["env"]:
            variables[each["name"]] = (
                each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
            )
        for variable, value in variables.items():
            if value.startswith("/"):
                assert value.startswith(mounts), f"{variable} is on the read-only root"
                variables[variable] = f"{cluster.folder / name}{value}"
            else:
                variables[variable] = (addresses | {"8000": str(self.port)}).get(value, value)
        self.env = cluster.environment(**variables)
        start = [*COMMAND, *self.container["args"]], self.env, cluster.folder / f"{name}.log"
        self.process = Service(*start, self.port) if name == "api" else Process(*start)
        cluster.processes.append(self.process)

    def passes(self, kind):
        match self.container[f"{kind}Probe"]:
            case {"exec": {"command": [program, *arguments]}}:
                script = ROOT / "docker" / program.removeprefix("/opt/transcoder/")
                command = [sys.executable, "-IS", script, *arguments]
                return subprocess.run(command, env=self.env, capture_output=True).returncode == 0
            case {"httpGet": {"path": path, "port": "http"}}:
                with suppress(httpx.TransportError):
                    url = f"http://127.0.0.1:{self.port}{path}"
                    return httpx.get(url, timeout=TIMEOUT, verify=False).is_success
        return False


@asynccontextmanager
async def _servers(data):
    with data.own():
        async with (
            private_postgres(data, cached_programs()),
            private_redis(data, cached_programs()),
        ):
            yield data


@pytest.fixture
def servers(tmp_path):
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(_servers(DataDir(tmp_path / "servers"))) as data,
    ):
        yield data


def test_the_pods_migrate_scale_up_run_a_job_and_drain(servers, cluster, small_clip, tmp_path):
    manifests, addresses = render(**ON_A_VOLUME), {}
    secret = {
        "TRANSCODER_DATABASE_URL": servers.database_url,
        "TRANSCODER_REDIS_URL": servers.redis_url,
        "TRANSCODER_API_KEY": "operator",
    }
    migration = Pod(cluster, manifests["Job", "migrate"], secret, addresses).process
    assert migration.popen.wait(TIMEOUT) == 0
    assert "Applied" in migration.log
    api = Pod(cluster, manifests["Deployment", "api"], secret, addresses)
    until(lambda: api.passes("startup") and api.passes("readiness"), "the API")
    exposed = manifests["Service", "api"]
    address = (
        f"http://{exposed['metadata']['name']}.media.svc:{exposed['spec']['ports'][0]['port']}"
    )
    service, addresses[address] = api.process, api.process.url

    scaled = manifests["ScaledObject", "worker"]["spec"]
    (trigger,) = (each["metadata"] for each in scaled["triggers"])
    (token,) = manifests["TriggerAuthentication", "worker"]["spec"]["secretTargetRef"]
    assert scaled["scaleTargetRef"]["name"] == manifests["Deployment", "worker"]["metadata"]["name"]
    assert (trigger["url"], secret[token["key"]]) == (f"{address}/metrics", service.key)
    metric, gate = trigger["valueLocation"].removeprefix("transcoder_"), tmp_path / "gate"
    video = service.submit(small_clip)
    held = service.submit(jobType="scripted", payload={"wait_for": str(gate)})
    assert scrape(service)[metric,] == 2

    worker = Pod(cluster, manifests["Deployment", "worker"], secret, addresses)
    until(lambda: worker.passes("startup") and worker.passes("readiness"), "the worker")
    service.complete(video)
    service.wait(held, lambda job: job["status"] == "PROCESSING")
    assert [each["slots"] for each in service.workers()] == [int(trigger["targetValue"])]

    # An outage takes the pods out of service, and restarts none.
    marker = Path(api.env["TRANSCODER_STORAGE_URL"], "store-id")
    away = marker.rename(tmp_path / "away")
    assert [(pod.passes("readiness"), pod.passes("liveness")) for pod in (api, worker)] == [
        (False, True)
    ] * 2
    away.rename(marker)

    drain = float(worker.env["TRANSCODER_DRAIN_SECONDS"])
    assert worker.spec["terminationGracePeriodSeconds"] > drain + 5
    worker.process.popen.terminate()
    worker.process.wait_for_log("Stopping")
    gate.touch()
    assert worker.process.popen.wait(TIMEOUT) == 0
    assert [each["outcome"] for each in service.attempts(held)] == ["succeeded"]
    assert (scrape(service)[metric,], worker.passes("liveness")) == (0, False)
    assert service.stop() == 0
