"""Prometheus metrics. They are read from the database, so every server process reports the same values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from forewarn.db.admin.health import HealthReport
from forewarn.db.database import Database
from forewarn.services.operations.health import load_health_report


def generate_metrics(database: Database) -> bytes:
    return generate_latest(_HealthCollector(load_health_report(database, checks={})))


@dataclass(frozen=True)
class _HealthCollector(Collector):
    health: HealthReport

    def collect(self) -> Iterator[Metric]:
        sources, jobs = self.health.sources, self.health.jobs
        counter = CounterMetricFamily("forewarn_statements", "Statements stored.", labels=["source"])
        for source in sources:
            counter.add_metric([source.name], source.statements)
        yield counter
        set_aside = {source.name: sum(source.set_aside.values()) for source in sources}
        yield _build_gauge("set_aside", "Statements set aside.", "source", set_aside)
        times = {source.name: source.last_statement_at.timestamp() for source in sources if source.last_statement_at}
        yield _build_gauge("last_statement_timestamp_seconds", "When a new statement last came.", "source", times)
        connected = {source.name: source.is_connected for source in sources}
        yield _build_gauge("source_connected", "1 if the source has credentials or a feed.", "source", connected)
        end_times = {job.name: job.ended_at.timestamp() for job in jobs if job.ended_at}
        yield _build_gauge("job_end_timestamp_seconds", "When the job last ended.", "job_name", end_times)
        failed = {job.name: bool(job.error) for job in jobs}
        yield _build_gauge("job_failed", "1 if the job last ended in failure.", "job_name", failed)
        states = dict.fromkeys(("scored", "data_warning", "not_scored"), 0)
        for course in self.health.courses:
            if course.state == "running":
                states["not_scored" if course.problem else "data_warning" if course.warning else "scored"] += 1
        yield _build_gauge("running_courses", "Running courses, by the state of their predictions.", "state", states)
        description = "For how many days a running course's data has had a gap."
        gaps = GaugeMetricFamily("forewarn_data_gap_days", description, labels=["course", "kind"])
        for course in self.health.courses:
            day_counts: dict[str, float] = {}
            for warning in course.warning.flatten() if course.state == "running" and course.warning else ():
                if "days" in warning.values:
                    day_counts[warning.code] = max(day_counts.get(warning.code, 0), float(warning.values["days"]))
            for code, day_count in day_counts.items():
                gaps.add_metric([course.key, code], day_count)
        yield gaps


def _build_gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(f"forewarn_{name}", description, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge
