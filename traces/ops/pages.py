"""The state of the site: a page for people, and metrics for Prometheus."""

from collections.abc import Iterable, Iterator

from django.conf import settings
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from traces.models import Status, TraceRow
from traces.ops.snapshot import take_snapshot

Sample = tuple[list[str], float]


@require_safe
@never_cache
def status(request: HttpRequest) -> HttpResponse:
    """Open to anyone who wonders why a trace waits. Only staff see the machines' names."""
    return render(request, "monitoring/status.html", {"snapshot": take_snapshot()})


@require_safe
@never_cache
def metrics(request: HttpRequest) -> HttpResponse:
    token = settings.HEATMAP_METRICS_TOKEN
    has_token = token and constant_time_compare(request.headers.get("Authorization", ""), f"Bearer {token}")
    if not (has_token or request.user.is_staff):
        raise Http404
    registry = CollectorRegistry()
    registry.register(SiteCollector())
    return HttpResponse(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)


class SiteCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        snapshot = take_snapshot()
        models, workers = snapshot.models, snapshot.workers
        stored = dict(TraceRow.objects.values_list("status").annotate(Count("status")))
        yield _gauge("workers", "Live workers.", [], [([], len(workers))])
        yield _gauge(
            "model_ready",
            "1 once a live worker has loaded the model.",
            ["model"],
            (([model.alias], model.state.ready) for model in models),
        )
        yield _gauge(
            "jobs",
            "Jobs in the queue.",
            ["model", "state"],
            (
                ([model.alias, state], getattr(model, state))
                for model in models
                for state in ("waiting", "running")
            ),
        )
        yield _gauge(
            "longest_wait_seconds",
            "Age of the oldest waiting job, those of studies aside.",
            ["model"],
            (([model.alias], model.longest_wait) for model in models),
        )
        yield _gauge(
            "traces", "Stored traces.", ["status"], (([name], stored.get(name, 0)) for name in Status.values)
        )
        yield _gauge(
            "worker_peak_memory_bytes",
            "A worker's largest resident size.",
            ["worker"],
            (([worker.name], worker.peak_memory) for worker in workers),
        )
        yield _counter(
            "worker_jobs",
            "Jobs that a worker has ended.",
            ["worker", "outcome"],
            (([worker.name, name], count) for worker in workers for name, count in worker.outcomes.items()),
        )
        yield _counter(
            "worker_busy_seconds",
            "Time that a worker has spent on jobs.",
            ["worker"],
            (([worker.name], worker.busy_seconds) for worker in workers),
        )


def _gauge(name: str, meaning: str, labels: list[str], samples: Iterable[Sample]) -> Metric:
    return _filled(GaugeMetricFamily(f"heatmap_{name}", meaning, labels=labels), samples)


def _counter(name: str, meaning: str, labels: list[str], samples: Iterable[Sample]) -> Metric:
    return _filled(CounterMetricFamily(f"heatmap_{name}", meaning, labels=labels), samples)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, samples: Iterable[Sample]) -> Metric:
    for labels, value in samples:
        family.add_metric(labels, value)
    return family
