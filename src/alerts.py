"""Gauges for node-exporter's textfile collector, and alert rules for whoever relates over cos-agent."""

from __future__ import annotations

import json
import logging
import os
from pathlib import Path

import ops
import yaml

import rbac_repair
from machine import machine_root, replace_file
from rbac_repair import Report

logger = logging.getLogger(__name__)

_ENDPOINT = "cos-agent"
_RULES = Path(__file__).with_name("prometheus_alert_rules") / "rbac-repair.yaml"
# That of the distribution's package, and those that the opentelemetry-collector charm gives its snap and its binary.
_FOLDERS = (
    "var/lib/prometheus/node-exporter",
    "var/snap/node-exporter/common/textfile-collector.d",
    "opt/prometheus/node-exporter/textfile-collector.d",
)


class Alerts(ops.Object):
    def __init__(self, charm: ops.CharmBase) -> None:
        super().__init__(charm, _ENDPOINT)
        self._files = [machine_root() / folder / f"{self.model.app.name}.prom" for folder in _FOLDERS]
        for event in (charm.on[_ENDPOINT].relation_joined, charm.on.upgrade_charm):
            self.framework.observe(event, self._offer_rules)
        self.framework.observe(charm.on.remove, self._remove_metrics)

    def write_metrics(self, report: Report | None, pending_requests: int | None = None) -> list[str]:
        """Returns remarks for the status. Without a report the last gauges stay, and their time shows their age."""
        text, remarks = rbac_repair.format_metrics(report, pending_requests=pending_requests), []
        for file in [each for each in self._files if os.path.isdir(each.parent)] or self._files[:1]:  # noqa: PTH112
            try:
                if report or not file.exists():
                    replace_file(file, text, 0o644)
            except OSError as error:
                logger.warning("Cannot write %s: %s", file, error.strerror)
                remarks = ["Cannot write metrics."]
        return remarks

    def _remove_metrics(self, _: ops.RemoveEvent) -> None:
        for file in self._files:
            try:
                file.unlink(missing_ok=True)
            except OSError as error:
                logger.warning("Cannot remove %s: %s", file, error.strerror)

    def _offer_rules(self, _: ops.EventBase) -> None:
        for relation in self.model.relations[_ENDPOINT]:
            data: dict[str, object] = {
                "log_alert_rules": {},
                "dashboards": [],
                "metrics_scrape_jobs": [],
                "log_slots": [],
            }
            relation.data[self.model.unit]["config"] = json.dumps({"metrics_alert_rules": self._rules(), **data})

    def _rules(self) -> object:
        """COS matches a rule's series by its labels. They name no application: the collector scrapes, and not we."""
        model, rules = self.model, yaml.safe_load(_RULES.read_text())
        for group in rules["groups"]:
            group["name"] = f"{model.name}_{model.uuid[:8]}_{model.app.name}_alerts"
            for rule in group["rules"]:
                rule["labels"] |= {"juju_model": model.name, "juju_model_uuid": model.uuid}
        return rules
