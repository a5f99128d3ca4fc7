import sys

import anyio
import pytest

from transcoder.concurrency.cpu_time import metering
from transcoder.concurrency.subprocess import child_process
from transcoder.domain.tasks import AttemptLog

_BURN = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True)\n"


@pytest.mark.parametrize("is_killed", [False, True])
async def test_a_task_is_charged_for_its_own_children_and_not_for_waiting(is_killed):
    busy, idle = AttemptLog(), AttemptLog()
    with metering(idle):
        async with child_process(["/bin/sleep", "600"], env={}):
            with metering(busy):
                script = _BURN + ("time.sleep(600)" if is_killed else "")
                async with child_process([sys.executable, "-S", "-c", script], env={}) as child:
                    await (child.stdout.readline() if is_killed else child.wait())
            await anyio.lowlevel.checkpoint()

    assert busy.cpu_seconds >= 0.29
    assert idle.cpu_seconds < busy.cpu_seconds / 2
