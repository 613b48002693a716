import pytest
from prometheus_client.parser import text_string_to_metric_families

from inference.params import Params
from inference.requests import Request
from traces.jobs.heartbeat import Heartbeat
from traces.models import TraceRow
from traces.trace import queue

pytestmark = pytest.mark.django_db


def submit():
    params = Params("A private thought", model="pythia-70m", max_new_tokens=1, probes=(), seed=0)
    queue.queue_traces([(TraceRow(), Request(params))], client="ann")


@pytest.mark.parametrize(("token", "header"), [("", ""), ("", "Bearer "), ("sesame", "Bearer barley")])
def test_metrics_do_not_exist_for_strangers(client, settings, token, header):
    settings.HEATMAP_METRICS_TOKEN = token

    assert client.get("/metrics", headers={"Authorization": header}).status_code == 404


def test_metrics_count_workers_jobs_and_traces(client, settings, runner, run_jobs):
    settings.HEATMAP_METRICS_TOKEN = "sesame"
    submit()
    run_jobs()
    submit()
    submit()
    runner.heartbeat.publish()

    text = client.get("/metrics", headers={"Authorization": "Bearer sesame"}).text

    families = text_string_to_metric_families(text)
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert values["heatmap_workers",] == 1
    assert values["heatmap_jobs", "pythia-70m", "waiting"] == 2
    assert values["heatmap_longest_wait_seconds", "pythia-70m"] > 0
    assert values["heatmap_traces", "done"] == 1
    assert values["heatmap_worker_jobs_total", *sorted(["done", runner.heartbeat.name])] == 1


def test_the_status_page_says_when_jobs_have_no_worker(client):
    submit()

    page = client.get("/status/").text

    assert "No worker is running" in page
    assert "1 job is waiting" in page
    assert "private thought" not in page


def test_only_staff_see_the_names_of_machines(client, admin_client):
    Heartbeat(["gpt2"], name="rack-7:123", loaded=["gpt2"]).publish()

    assert "In memory: gpt2" in client.get("/status/").text
    assert "rack-7" not in client.get("/status/").text
    assert "rack-7" in admin_client.get("/status/").text
    assert "rack-7" in admin_client.get("/metrics").text
