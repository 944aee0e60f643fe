"""Events as log stores export them. The samples are made from the stores' documented shapes."""

import json

import pytest

from rbac_repair.usage.reader import LogReader

TIME = "2026-03-01T10:00:00.000000Z"


def event(user, size=0):
    posing = {"auditID": "x", "verb": "get", "user": {"username": "forged"}, "requestURI": "/api"}
    return {
        "kind": "Event",
        "auditID": user,
        "verb": "create",
        "requestURI": "/api/v1/namespaces/web/configmaps",
        "user": {"username": user},
        "requestObject": {"data": {"filler": "é" * size}, "hits": [posing]},
        "stageTimestamp": TIME,
    }


EVENTS = [event("jo"), event("sam", 40_000), event("kim")]
TEXTS = [json.dumps(each, ensure_ascii=False) for each in EVENTS]


def lines(records):
    return "".join(f"{each if isinstance(each, str) else json.dumps(each)}\n" for each in records)


def pieces():
    for text in TEXTS:
        parts = [text[at : at + 16384] for at in range(0, len(text), 16384)]
        yield from ((part, part is parts[-1]) for part in parts)


def search_reply(sources, **options):
    hits = [{"_index": "audit", "_id": "1", "_source": each} for each in sources]
    return json.dumps({"took": 3, "_shards": {"total": 1}, "hits": {"total": {"value": 3}, "hits": hits}}, **options)


FORMS = {
    "journalctl": lines({"__CURSOR": "s=1", "_COMM": "kube-apiserver", "MESSAGE": text} for text in TEXTS),
    "journalctl, as bytes": lines({"MESSAGE": list(text.encode())} for text in TEXTS),
    "journalctl, long lines": lines(
        {"_STREAM_ID": "s", "MESSAGE": part, **({} if last else {"_LINE_BREAK": "line-max"})} for part, last in pieces()
    ),
    "journalctl, indented": lines(
        json.dumps({"__CURSOR": "s", "CONTAINER_ID": "c", "MESSAGE": t}, indent=8) for t in TEXTS
    ),
    "several lists": json.dumps({"monday": EVENTS[:2], "tuesday": EVENTS[1:]}),
    "logcli": lines(f'{TIME} {{job="audit", host="cp-1"}} {text}' for text in TEXTS),
    "logcli without labels": lines(f"{TIME} {{}} {text}" for text in TEXTS),
    "logcli jsonl": lines({"labels": {"job": "audit"}, "line": text, "timestamp": TIME} for text in TEXTS),
    "Loki's reply": json.dumps(
        {"status": "success", "data": {"result": [{"stream": {}, "values": [["1", t] for t in TEXTS]}]}}
    ),
    "Elasticsearch": search_reply(EVENTS),
    "Elasticsearch, indented": search_reply(EVENTS, indent=2),
    "Elasticsearch, text and parsed": search_reply({"message": json.dumps(e), "k8s": {"audit": e}} for e in EVENTS),
    "Splunk": lines({"preview": False, "result": {"_raw": text, "host": "cp-1"}} for text in TEXTS),
    "Splunk with fields": lines({"result": {"auditID": "1", "user.username": "x", "_raw": text}} for text in TEXTS),
    "Splunk as CSV": lines(['"_time","_raw",host', *('1,"{}",cp-1'.format(t.replace('"', '""')) for t in TEXTS)]),
    "a store of its own": lines({"a": [{"b": {"payload": f"<13>cp-1 audit: {text}"}}]} for text in TEXTS),
    "CRI": lines(f"{TIME} stdout {'F' if last else 'P'} {part}" for part, last in pieces()),
    "Docker": lines(
        json.dumps({"log": part + "\n" * last, "stream": "stdout"}, separators=(",", ":")) for part, last in pieces()
    ),
    "Docker's journal": lines(
        {"CONTAINER_ID": "c", "MESSAGE": part, **({} if last else {"CONTAINER_PARTIAL_MESSAGE": "true"})}
        for part, last in pieces()
    ),
}


def read(tmp_path, text):
    (tmp_path / "export").write_text(text)
    log = LogReader().read([tmp_path / "export"])
    return {each.request.user: count for each, count in log.events.items()}, log


@pytest.mark.parametrize("form", FORMS)
def test_each_event_is_found_once_and_no_body_passes_for_one(tmp_path, form):
    users, log = read(tmp_path, FORMS[form])
    assert (users, log.findings, log.span.last.day) == ({"jo": 1, "sam": 1, "kim": 1}, [], 1)


def test_the_other_stream_may_cut_in(tmp_path):
    text = FORMS["CRI"].replace(f"\n{TIME} stdout F é", f"\n{TIME} stderr F I0301 a log line\n{TIME} stdout F é")
    users, log = read(tmp_path, text)
    assert (users.keys(), [each.details for each in log.findings]) == ({"jo", "sam", "kim"}, [{"lines": 1}])


def test_a_reply_larger_than_any_record_is_read_hit_by_hit(tmp_path):
    assert read(tmp_path, search_reply([event("jo", 1000)] * 1500))[0] == {"jo": 1500}
