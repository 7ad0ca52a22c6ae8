"""The gateway's figures in Prometheus's text format. They are read when scraped, never pushed."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from edgead.incidents.alerts import SEVERITIES, Change, Kind
from edgead.web.status import Observable


def registry_for(view: Observable) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Figures(view))
    ProcessCollector(registry=registry)
    return registry


class _Figures(Collector):
    def __init__(self, view: Observable) -> None:
        self._view = view

    def collect(self) -> Iterator[Metric]:
        status = self._view.status()
        for name, text, count in (
            ("messages", "Messages received.", status.messages),
            ("rows", "Rows scored.", status.rows),
            ("reconnects", "Connections to the broker after the first.", status.reconnects),
        ):
            yield CounterMetricFamily(f"edgead_{name}", text, count)
        age = status.uptime if status.last_message_age is None else status.last_message_age
        for name, text, value in (
            ("healthy", "1 while /healthz answers 200.", status.health.ok),
            ("connected", "1 while connected to the broker.", status.connected),
            ("state_writable", "1 while changes reach the disk.", self._view.is_state_writable()),
            ("devices", "Devices followed.", status.devices),
            ("lag_seconds", "Time since the broker last had nothing more for us.", status.lag),
            ("last_message_age_seconds", "Time since the last message, or the start.", age),
            ("outbox_depth", "Messages that the broker has yet to accept.", status.outbox),
            ("expected_false_alarms_per_day", "For the whole site.", status.false_alarms_per_day),
        ):
            yield GaugeMetricFamily(f"edgead_{name}", text, value)
        dropped = CounterMetricFamily("edgead_dropped", "Messages passed over.", labels=["reason"])
        for reason, count in status.dropped.items():
            dropped.add_metric([reason], count)
        now_open = GaugeMetricFamily("edgead_open_incidents", "Open incidents.", labels=["kind"])
        changes = CounterMetricFamily(
            "edgead_alerts", "Incident changes.", labels=["kind", "event"]
        )
        for kind in get_args(Kind):
            now_open.add_metric([kind], status.open_incidents.get(kind, 0))
            for event in get_args(Change):
                changes.add_metric([kind, event], self._view.alert_counts()[kind, event])
        yield from (dropped, now_open, changes, *self._of_devices())

    def _of_devices(self) -> tuple[Metric, Metric]:
        scores = GaugeMetricFamily("edgead_device_score", "1 is the threshold.", labels=["device"])
        incidents = GaugeMetricFamily(
            "edgead_device_open_incidents", "Open incidents.", labels=["device", "severity"]
        )
        for device in self._view.device_figures():
            scores.add_metric([device.name], device.score)
            for severity in SEVERITIES:
                incidents.add_metric([device.name, severity], device.open_incidents[severity])
        return scores, incidents
