"""Variables that are misspelt, and those that a container's host adds."""

import json
import os

from tests.support.service import COMMAND, ROOT, Service, register_plugins

ADDRESS = "tcp://10.0.0.7:8000"
INJECTED = {
    f"TRANSCODER_{service}{ending}": value
    for service in ("", "API_", "HEALTH_")
    for ending, value in {
        "PORT": ADDRESS,
        "PORT_8000_TCP": ADDRESS,
        "PORT_8000_TCP_ADDR": "10.0.0.7",
        "PORT_8000_TCP_PORT": "8000",
        "PORT_8000_TCP_PROTO": "tcp",
        "SERVICE_HOST": "10.0.0.7",
        "SERVICE_PORT": "8000",
        "SERVICE_PORT_HTTP": "8000",
        "NAME": "/web/transcoder",
        "ENV_LANG": "C.UTF-8",
    }.items()
}


def test_only_misspelt_variables_are_named_and_none_stops_the_service(cluster):
    plugins = register_plugins(cluster.folder / "email", email="transcoder_email:send")
    cluster.settings |= INJECTED | {
        "PYTHONPATH": f"{plugins}{os.pathsep}{ROOT / 'examples/email'}",
        "smtp_url": "smtp://localhost",
        "smtp_form": "hunter2",
        "slot_memory_bytes": "1PB",
        "auto_install": False,
    }
    env_file = f"TRANSCODER_PORT={cluster.port}\nTRANSCODER_APIKEY=hunter2\nTRANSCODER_QQQ=1\n"
    (cluster.folder / ".env").write_text(env_file)

    log = cluster.folder / "serve.log"
    service = Service([*COMMAND, "serve"], cluster.environment(), log, cluster.port)
    cluster.processes.append(service)
    service.wait_for_log("Ready for work")
    cluster.worker()
    report = json.loads(cluster.run("doctor", "--json").stdout)

    assert "with 1 slots" in service.log
    (check,) = [check for check in report["checks"] if check["name"] == "settings"]
    assert (report["ok"], check["state"]) == (True, "note")
    for said in (service.log, check["detail"]):
        assert said.count("is not a setting") == 3
        assert "APIKEY is not a setting, and is ignored. Did you mean TRANSCODER_API_KEY?" in said
        assert "Did you mean TRANSCODER_SMTP_FROM?" in said
        assert "hunter2" not in said
