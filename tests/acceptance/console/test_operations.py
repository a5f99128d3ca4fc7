"""When something is wrong, the console says what, and offers only what can work."""

import re
from datetime import UTC, datetime, timedelta

import psutil
import pytest
from playwright.sync_api import expect

from tests.acceptance.console.samples import dead_letter, scripted
from tests.support import internals
from tests.support.service import Cluster, until
from tests.support.wrappers import wrapper

KEY = "the-operator"

_BREAKABLE = """
if os.path.exists(os.path.dirname(sys.argv[0]) + "/broken"):
    print("ffmpeg: error while loading shared libraries: libx264.so.164", file=sys.stderr)
    sys.exit(127)
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory, migrated):
    """Its sources expire as soon as their jobs end, and its links last an hour at most."""
    folder = tmp_path_factory.mktemp("operations")
    with Cluster(folder, template=migrated, api_key=KEY, retry_delay=0.05) as cluster:
        server = cluster.serve(0, keep_sources_seconds=0, max_link_seconds=3600)
        server.cluster = cluster
        yield server


@pytest.fixture(autouse=True)
def leaves_no_job(server):
    yield
    server.call("POST", "/api/jobs/delete", json={"all": True})


@pytest.fixture
def start_worker(server):
    """Its FFmpeg fails to start for as long as `broken` exists beside it."""
    workers = []

    def start(folder):
        workers.append(server.cluster.worker(2, ffmpeg=wrapper(folder / "ffmpeg", _BREAKABLE)))
        return workers[-1]

    yield start
    server.call("POST", "/api/jobs/cancel", json={"all": True})  # Or a worker would wait for them.
    for worker in workers:
        worker.stop()


@pytest.fixture
def open_as(server, visit):
    def open_as(path, key=KEY, *, has_clock=False):
        user = visit(server.url)
        if has_clock:
            user.page.clock.install()
        user.open(path)
        user.sign_in(key)
        return user

    return open_as


def new_key(server, account, **limits):
    server.call("POST", "/api/accounts", 201, json={"name": account})
    return server.call("POST", f"/api/accounts/{account}/keys", 201, json=limits)["key"]


def test_a_service_that_hangs_is_not_shown_as_healthy(server, open_as):
    job = scripted(server)
    user, at_job = (open_as(path, has_clock=True) for path in ("/operations", f"/jobs/{job['id']}"))
    user.can_see("Postgres up")
    user.can_see("No dead letters")
    expect(at_job.button("Cancel")).to_be_visible()

    def waits_for(user, text):
        def is_shown():
            user.page.clock.fast_forward(20_000)
            return user.page.get_by_text(text).count()

        until(is_shown, text)

    with internals.frozen([psutil.Process(server.pid)]):
        for text in ("Postgres unknown", "Cannot tell what is held up", "Cannot tell which work"):
            waits_for(user, text)
        for text in ("Cannot tell whether there are any", "Reconnecting…"):
            waits_for(user, text)
        expect(user.page.locator(".tag[data-tone=good]")).to_have_count(0)
        user.check_page()

        at_job.button("Cancel").click()
        waits_for(at_job, "The service does not answer. It may still do what you asked.")

    user.can_see("Postgres up")
    expect(user.page.get_by_text(re.compile("Cannot tell|Reconnecting"))).to_have_count(0)
    for each in (user, at_job):  # A call to Redis that was frozen times out on waking.
        each.ignore_error(f"503 (Service Unavailable) ({server.url}/api/jobs/workers")


def test_with_redis_and_every_worker_down_it_says_what_it_cannot_tell(server, open_as):
    scripted(server, "stranded")
    with internals.frozen([psutil.Process(internals.redis_pid(server.data))]):
        user = open_as("/operations")
        user.can_see("Redis down")
        user.can_see("Cannot tell which workers are running")
        user.can_see("Waiting, with no way to tell whether a worker is running")
        expect(user.link("stranded")).to_be_visible()
    user.can_see("No worker is running")
    user.can_see("No healthy worker is running")
    user.ignore_error("503")


def test_an_accounts_key_is_told_whose_figures_it_sees(server, open_as, start_worker, tmp_path):
    start_worker(tmp_path)
    dead_letter(server, tmp_path / "cause")
    user = open_as("/operations", new_key(server, "shop"))
    user.can_see("These figures are of the account shop alone")
    user.can_see("shop has no dead letters")
    expect(user.page.get_by_text("2 slots", exact=True).first).to_be_visible()
    user.check_page()

    admin = open_as("/operations")
    expect(admin.button("Retry 1 job")).to_be_visible()
    expect(admin.page.get_by_text("These figures are of")).to_have_count(0)


def test_an_encoder_that_will_not_start_is_explained(
    server, open_as, start_worker, small_clip, tmp_path
):
    cause = "The encoder could not be started: a library that FFmpeg needs is missing."
    (broken := tmp_path / "broken").touch()
    start_worker(tmp_path)
    job = server.submit(small_clip, preset="360p")
    scripted(server, needs=["recipe:1-43ca0d9e71f2"])
    user = open_as("/operations")
    held_up = user.page.locator("section", has_text="Held up")
    expect(held_up).to_contain_text("Waiting for a worker that can run transcode jobs")
    expect(held_up).to_contain_text(cause)
    expect(held_up).to_contain_text("Waiting for a worker with the FFmpeg build that began the job")
    expect(held_up).not_to_contain_text("recipe:")
    user.check_page()
    user.link(small_clip.name).click()
    expect(user.page.get_by_role("region", name="Progress")).to_contain_text(cause)
    broken.unlink()
    server.complete(job)

    broken.touch()  # This time after the worker has started.
    user.open(f"/jobs/{server.submit(small_clip, preset='360p', maxRetries=0)['id']}")
    expect(user.page.get_by_role("alert")).to_contain_text(cause)
    user.can_see("Its source has expired")
    expect(user.button("Retry")).to_have_count(0)

    user.link("Operations").click()
    user.can_see("1 job cannot be retried: the source has expired.")
    expect(user.page.get_by_role("button", name="Retry")).to_have_count(0)
    assert server.call("POST", "/api/jobs/dlq/retry", json={}) == {"retried": 0, "sourceRemoved": 1}


def test_a_worker_that_dies_is_listed_as_lost(server, open_as, start_worker, tmp_path):
    worker = start_worker(tmp_path)
    name = until(lambda: [w["id"] for w in server.workers() if f"-{worker.pid}-" in w["id"]])[0]
    user = open_as("/operations")
    user.can_see(name)

    worker.kill()
    internals.redis_command(server, "PEXPIRE", f"transcode:worker:{name}", 1)  # In place of 35 s.

    lost = user.page.get_by_role("list", name="Lost workers").get_by_role("listitem")
    expect(lost.filter(has_text=name)).to_contain_text("It did not shut down")
    user.can_see("No worker is running")
    user.check_page()


def test_the_second_of_two_people_to_press_retry_is_told_so(
    server, open_as, start_worker, tmp_path
):
    start_worker(tmp_path)
    job = dead_letter(server, cause := tmp_path / "cause")
    cause.unlink()
    first, second = (open_as("/operations", has_clock=True) for _ in range(2))
    for user in (first, second):  # With its clock stopped, a page keeps its messages.
        expect(user.button("Retry 1 job")).to_be_visible()
        user.page.clock.pause_at(datetime.now(UTC) + timedelta(hours=1))
    third = open_as(f"/jobs/{job['id']}")
    held = []
    for user, button in ((second, "Retry 1 job"), (third, "Retry")):
        user.page.route("**/retry", lambda route: held.append(route))
        user.button(button).click()
    until(lambda: first.page.title() and len(held) == 2, "both presses")

    first.button("Retry 1 job").click()
    first.can_see("Queued 1 job again.")
    for route in held:
        route.continue_()

    second.can_see("Someone has already retried or deleted these jobs.")
    third.can_see("The job has already been retried")
    third.ignore_error("409")
    assert server.complete(job)["retryCount"] == 0


def test_retry_says_how_many_a_limit_left_behind(server, open_as, start_worker, tmp_path):
    worker = start_worker(tmp_path)
    for _ in range(3):
        dead_letter(server, tmp_path / "cause")
    worker.stop()
    key = new_key(server, "busy", scopes=["admin"], maxWaitingJobs=1)
    assert server.post_job(
        headers={"Authorization": f"Bearer {key}"}, jobType="scripted"
    ).is_success
    user = open_as("/operations", key)
    user.button("Retry 3 jobs").click()
    user.can_see("Left 3 jobs: this key or its account is at a limit.")


def test_a_double_click_is_one_action(server, open_as):
    job = scripted(server)
    user = open_as(f"/jobs/{job['id']}")

    def changes():
        paths = (request.url.rpartition("/")[2] for request in user.requests)
        return [path for path in paths if path in ("cancel", "retry")]

    for button, status in (("Cancel", "Cancelled"), ("Retry", "Queued")):
        user.button(button).click(position={"x": 60, "y": 15})
        user.sees_status(status)  # The reply comes between the two clicks.
        user.page.mouse.down(click_count=2)
        user.page.mouse.up(click_count=2)
    expect(user.button("Cancel")).to_be_enabled()
    assert changes() == ["cancel", "retry"]

    user.button("Delete").dblclick()
    user.button("Keep it").click()
    assert server.job(job)["status"] == "QUEUED"


def test_only_the_links_and_actions_that_can_work_are_offered(
    server, open_as, start_worker, small_clip, tmp_path
):
    cancelled = server.submit(small_clip, preset="360p")
    server.call("POST", f"/api/jobs/{cancelled['id']}/cancel")
    start_worker(tmp_path)
    job = server.complete(server.submit(small_clip, preset="360p"))
    until(lambda: all(server.job(each)["sourceRemoved"] for each in (job, cancelled)))

    user = open_as(f"/jobs/{job['id']}")
    expect(user.button("Add subtitles")).to_be_visible()
    expect(user.button("Transcribe").or_(user.link("Edit"))).to_have_count(0)
    user.button("Share").click()
    expect(user.page.get_by_label("Lasts").locator("option")).to_have_text(["1 hour"])
    user.button("Make a link").click()
    expect(user.page.get_by_role("group", name="link to watch")).to_be_visible()

    user.open(f"/jobs/{cancelled['id']}")
    user.can_see("Its source has expired")
    expect(user.button("Retry")).to_have_count(0)


def test_the_embed_of_a_cancelled_job_says_so_and_stops_asking(server, visit, small_clip):
    job = server.submit(small_clip, preset="stream")
    link = server.call("POST", f"/api/jobs/{job['id']}/links", 201, json={})
    user = visit(server.url)
    user.page.clock.install()
    page = user.open(link["embedUrl"])
    user.can_see("This video is not ready to play.")

    server.call("POST", f"/api/jobs/{job['id']}/cancel")
    user.can_see("its encoding failed or was cancelled")
    user.check_page()
    page.evaluate(
        "void (window.asked = 0, (real => fetch = (...a) => (asked++, real(...a)))(fetch))"
    )
    page.clock.fast_forward(60_000)
    assert page.evaluate("asked") == 0
    user.button("Try again").click()
    assert page.evaluate("asked") == 1
    user.ignore_error("409")
