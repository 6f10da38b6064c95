import copy

import pytest

from comove_services.stages.catalog import SERVICES
from tests.deploy.api_server import running_api_server
from tests.deploy.containers import manifests, of_kind

pytestmark = pytest.mark.xdist_group("kubernetes")

OVERLAYS = ["trial", "production"]
STRICTLY = ["--filename", "-", "--validate=strict", "--warnings-as-errors"]
TRY_TO_CREATE = ["create", "--dry-run=server", *STRICTLY]
KEDA = ["ScaledObject", "TriggerAuthentication"]


def built_in(overlay):
    return [each for (kind, _), each in manifests(overlay).items() if kind not in KEDA]


def pods(overlay):
    """Pod security is enforced on pods, which no controller is here to make."""
    for name, workload in of_kind(overlay, "Deployment", "StatefulSet").items():
        spec = copy.deepcopy(workload["spec"]["template"]["spec"])
        for claim in workload["spec"].get("volumeClaimTemplates", []):
            volume = claim["metadata"]["name"]
            spec.setdefault("volumes", []).append({"name": volume, "persistentVolumeClaim": {"claimName": volume}})
        metadata = {"name": name, "namespace": workload["metadata"]["namespace"]}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


@pytest.fixture(scope="module")
def kubectl(tmp_path_factory):
    with running_api_server(tmp_path_factory.mktemp("kubernetes")) as kubectl:
        for overlay in OVERLAYS:
            kubectl("apply", *STRICTLY, objects=of_kind(overlay, "Namespace").values())
        yield kubectl


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_api_server_accepts_every_object_and_admits_every_pod(kubectl, overlay):
    applied = kubectl("apply", *STRICTLY, objects=built_in(overlay))
    assert len(applied.stdout.splitlines()) == len(built_in(overlay))
    admitted = kubectl(*TRY_TO_CREATE, objects=pods(overlay))
    assert all(f"pod/{name} created" in admitted.stdout for name in [*SERVICES, "gateway", "notifier"])


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_namespace_refuses_a_pod_outside_the_restricted_profile(kubectl, overlay):
    pod = next(pods(overlay))
    del pod["spec"]["securityContext"]["runAsNonRoot"]
    refused = kubectl(*TRY_TO_CREATE, objects=[pod], check=False)
    assert 'is forbidden: violates PodSecurity "restricted' in refused.stderr


def test_a_misspelt_field_is_refused(kubectl):
    pod = next(pods("trial"))
    pod["spec"]["volumez"] = []
    assert 'unknown field "spec.volumez"' in kubectl(*TRY_TO_CREATE, objects=[pod], check=False).stderr


@pytest.mark.parametrize("service", ["normalizer", "verifier"])
def test_the_autoscaler_that_keda_would_make_is_accepted(kubectl, service):
    scaled = manifests("production")["ScaledObject", service]
    spec = scaled["spec"]
    target = manifests("production")["Deployment", spec["scaleTargetRef"]["name"]]
    assert "replicas" not in target["spec"], "each apply would undo the scaling"
    autoscaler = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": scaled["metadata"],
        "spec": {
            "scaleTargetRef": {"apiVersion": target["apiVersion"], "kind": target["kind"], **spec["scaleTargetRef"]},
            "minReplicas": spec["minReplicaCount"],
            "maxReplicas": spec["maxReplicaCount"],
            **spec["advanced"]["horizontalPodAutoscalerConfig"],
        },
    }
    assert f"{service} created" in kubectl(*TRY_TO_CREATE, objects=[autoscaler]).stdout


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_each_service_has_its_probes_resources_and_budget(overlay):
    objects = manifests(overlay)
    for name in [*SERVICES, "gateway", "notifier"]:
        template = objects["Deployment", name]["spec"]["template"]
        [container] = template["spec"]["containers"]
        assert container["args"][:2] == ["serve", name]
        assert {"startupProbe", "readinessProbe", "livenessProbe"} <= set(container)
        assert set(container["resources"]["requests"]) == {"cpu", "memory"}
        assert objects["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    workloads = of_kind(overlay, "Deployment", "StatefulSet")
    for name, service in of_kind(overlay, "Service").items():
        assert service["spec"]["selector"] == workloads[name]["spec"]["template"]["metadata"]["labels"]
