"""An operator that gives each Site a ConfigMap and a Service. Only `kopf run` loads this file."""

import kopf
import kubernetes

SITES = ("trial.example", "v1", "sites")

kubernetes.config.load_kube_config()
core = kubernetes.client.CoreV1Api()


@kopf.on.login()
def login(**arguments):
    return kopf.login_with_kubeconfig(**arguments)


@kopf.on.create(*SITES)
def create(name, namespace, spec, body, **_):
    page = {"metadata": {"name": name}, "data": {"text": spec["text"]}}
    service = {"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}}
    kopf.adopt([page, service])
    core.create_namespaced_config_map(namespace, page)
    core.create_namespaced_service(namespace, service)
    kopf.info(body, reason="Published", message="The page and its Service exist.")
    return "done"


@kopf.on.update(*SITES)
def update(name, namespace, spec, **_):
    core.patch_namespaced_config_map(name, namespace, {"data": {"text": spec["text"]}})
    return "done"


@kopf.on.delete(*SITES)
def delete(name, namespace, **_):
    core.delete_namespaced_service(name, namespace)
