"""Prometheus metrics. No label holds a user's text, so their number is bounded."""

from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from service.api.monitor import Monitor
from service.store import background
from service.store.writes.writer import Writer

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_FailureCollector())
        self.webhook_failures = Counter(
            "bandit_webhook_failures", "Messages that the receiver did not take.", registry=registry
        )
        labels = ["method", "route"]
        requests = Counter(
            "bandit_requests", "Requests answered.", [*labels, "status"], registry=registry
        )
        latency = Histogram(
            "bandit_request_duration_seconds",
            "Time to answer a request.",
            labels,
            buckets=_BUCKETS,
            registry=registry,
        )

        @cache
        def series(method: str, route: str, status: int) -> tuple[Counter, Histogram]:
            return requests.labels(method, route, status), latency.labels(method, route)

        self._series = series

    def record(self, method: str, route: str, status: int, seconds: float) -> None:
        requests, latency = self._series(method if method in _METHODS else "other", route, status)
        requests.inc()
        latency.observe(seconds)

    def watch(self, writer: Writer) -> None:
        self.registry.register(_WriterCollector(writer))

    def watch_checks(self, monitor: Monitor) -> None:
        self.registry.register(_MonitorCollector(monitor))


class _FailureCollector(Collector):
    def collect(self) -> Iterable[Metric]:
        failures = CounterMetricFamily(
            "bandit_background_failures", "Failures of background work.", labels=["task"]
        )
        for task, count in sorted(background.failures.items()):
            failures.add_metric([task], count)
        yield failures


class _MonitorCollector(Collector):
    """These describe the database, so every replica reports the same."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor

    def collect(self) -> Iterable[Metric]:
        verdicts = GaugeMetricFamily("bandit_verdicts", "Experiments by verdict.", labels=["state"])
        for state in ("open", "close", "clear"):
            verdicts.add_metric([state], self._monitor.verdicts[state])
        checks = GaugeMetricFamily("bandit_checks", "Experiments with a check.", labels=["check"])
        for name, count in sorted(self._monitor.checks.items()):
            checks.add_metric([name], count)
        return verdicts, checks


class _WriterCollector(Collector):
    def __init__(self, writer: Writer) -> None:
        self._writer = writer

    def collect(self) -> Iterable[Metric]:
        for name, count, meaning in (
            ("decisions", "decisions", "Decisions committed."),
            ("rewards", "accepted", "Rewards accepted."),
            ("duplicate_rewards", "duplicates", "Rewards that had been sent before."),
            ("late_rewards", "late", "Rewards that came after their window or a pruning."),
            ("defaulted_rewards", "defaulted", "Plays whose window closed without a reward."),
        ):
            yield CounterMetricFamily(f"bandit_{name}", meaning, self._writer.counts[count])
        depth = self._writer.depth
        yield GaugeMetricFamily("bandit_queue_depth", "Writes waiting for a transaction.", depth)
