"""`generate` prints no roles that would reach more than the installer."""

from rbac_repair import generate

MANIFEST = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key", "namespace": "web"}}


def test_a_default_account_gets_no_roles_unless_the_stop_is_overridden():
    subject = "system:serviceaccount:ci:default"
    stopped = generate(MANIFEST, subject=subject)
    assert (stopped.ok, stopped.objects) == (False, ())
    overridden = generate(MANIFEST, subject=subject, despite="unsafe-subject")
    assert (overridden.ok, len(overridden.objects)) == (True, 2)
