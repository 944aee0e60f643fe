"""The rows that read logs, and the time to start."""

import tempfile
from pathlib import Path

import lab
from benchmarks import audit_logs, inputs
from benchmarks.measure import TOOL, growth, measure, verdict

REQUEST = "[.user.username, .verb, .objectRef.apiGroup, .objectRef.resource, .objectRef.namespace, .objectRef.name]"
_DENIALS = f'select(.annotations["authorization.k8s.io/decision"] == "forbid") | {REQUEST}'


def audit(scale):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "audit.log")
        audit_logs.write_real_log(log, 1200)
        words = (TOOL, "audit", log, "--offline")
        ours, _ = _against_jq("audit", words, _DENIALS, log, at_least=12)
        verdict("audit: memory", ours.megabytes, at_most=100, unit=" MB")
        if scale:
            audit_logs.write_real_log(log, 12_000)
            large, _ = _against_jq("audit, 10× the size,", words, _DENIALS, log, at_least=12)
            growth("audit", ours, large)


def forecast(scale):
    with tempfile.TemporaryDirectory() as folder, lab.ControlPlane(mode="AlwaysAllow") as plane:
        audit_logs.add_tenants(plane)
        log = Path(folder, "audit.log")
        audit_logs.write_varied_log(log, 1000)
        words = (TOOL, "check", "--audit-log", log, "--kubeconfig", plane.kubeconfig)
        ours, ratio = _against_jq("forecast", words, REQUEST, log, at_least=4)
        verdict("forecast: memory", ours.megabytes, at_most=300, unit=" MB")
        if scale:
            audit_logs.write_varied_log(log, 10_000)
            large, _ = _against_jq("forecast, 10× the size,", words, REQUEST, log, at_least=round(ratio, 1))
            growth("forecast", ours, large)


def _against_jq(name, words, program, log, at_least):
    ours = measure(*words, codes=(0, 1))
    theirs = measure(lab.programs.prefix("jq") / "bin/jq", "-c", program, log, times=1 if ours.seconds > 2 else 2)
    verdict(f"{name} against jq", theirs.seconds / ours.seconds, at_least=at_least, detail=f"{ours}; jq {theirs}")
    return ours, theirs.seconds / ours.seconds


def start(scale):
    theirs = measure(lab.programs.kubernetes() / "kubectl", "version", "--client", times=30)
    line = inputs.DENIAL.format(user="jo")
    for name, words in (("--help", ["--help"]), ("explain --offline", ["explain", "--offline", line])):
        ours = measure(TOOL, *words, codes=(0, 1), times=30)
        detail = f"{ours.seconds * 1000:.0f} ms; kubectl {theirs.seconds * 1000:.0f} ms"
        verdict(f"{name} against kubectl version --client", ours.seconds / theirs.seconds, at_most=3, detail=detail)
