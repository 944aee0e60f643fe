"""Replies that are not from Kubernetes."""

import pytest

from rbac_repair import UnreachableError
from rbac_repair.kube.replies import Reply, decoded, is_absent


@pytest.mark.parametrize("status", [200, 404, 502])
@pytest.mark.parametrize("body", [b"", b"<html>", b'{"kind": "Sta', b'{"a": "\xff"}', b"[]"])
def test_a_body_that_is_no_json_object_is_a_clear_error_and_proves_no_absence(status, body):
    reply = Reply(status, body, {})
    assert not is_absent(reply)
    with pytest.raises(UnreachableError, match="not from Kubernetes"):
        decoded(reply, "list roles")
