"""What an engine would run for the Dockerfile, the Compose file and the manifests."""

import json
import math
import os
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.deploy.programs import ROOT, run


class Container(NamedTuple):
    """`files` has contents by path. `probes` has the port and path of each HTTP probe."""

    command: list[str]
    environment: dict[str, str]
    files: dict[str, str]
    probes: set[tuple[int, str]]

    def extended(self, arguments, environment, files, probes):
        return Container(self.command + arguments, self.environment | environment, self.files | files, probes)


def image():
    last_stage = (ROOT / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    copies = re.findall(r"^COPY ([^-\s]\S*) (\S+)$", last_stage, re.MULTILINE)
    return Container(
        json.loads(re.search(r"^ENTRYPOINT (.*)$", last_stage, re.MULTILINE)[1]),
        dict(re.findall(r"^ENV (\w+)=(.*)$", last_stage, re.MULTILINE)),
        {target: (ROOT / source).read_text() for source, target in copies},
        set(),
    )


def compose_project(**environment):
    options = ["--file", ROOT / "docker-compose.yml", "--env-file", os.devnull]
    done = run("docker-compose", *options, "config", "--format", "json", **environment)
    assert not done.stderr
    return json.loads(done.stdout)


def compose_containers():
    project, containers = compose_project(), {}
    for name, service in project["services"].items():
        if name != "kafka":
            check = " ".join(service.get("healthcheck", {}).get("test", []))
            containers[name] = image().extended(
                service["command"],
                {key: value for key, value in service["environment"].items() if value is not None},
                {
                    mount["target"]: Path(project["configs"][mount["source"]]["file"]).read_text()
                    for mount in service["configs"]
                },
                {(int(port), path) for port, path in re.findall(r":(\d+)(/\w+)", check)},
            )
    return containers


@cache
def manifests(overlay):
    """By kind and name."""
    # An empty patch is kubectl's way to print JSON without a cluster.
    as_json = ["patch", "--local", "--type", "merge", "--patch", "{}", "--output", "json"]
    printed = run("kubectl", *as_json, "--kustomize", ROOT / "k8s/overlays" / overlay).stdout
    objects = json.loads("[" + printed.replace("\n}\n{", "\n},{") + "]")
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def of_kind(overlay, *kinds):
    return {name: each for (kind, name), each in manifests(overlay).items() if kind in kinds}


def kubernetes_containers(overlay, secrets):
    """`secrets` has each Secret's values, by name and key."""
    config_maps = {name: each["data"] for name, each in of_kind(overlay, "ConfigMap").items()}
    return {
        name: _pod_container(deployment["spec"]["template"]["spec"], config_maps, secrets)
        for name, deployment in of_kind(overlay, "Deployment").items()
    }


def _pod_container(pod, config_maps, secrets):
    [container] = pod["containers"]
    environment = {}
    for source in container["envFrom"]:
        environment |= config_maps[source["configMapRef"]["name"]]
    environment |= {variable["name"]: _value(variable, container, secrets) for variable in container["env"]}
    environment = {name: value for name, value in environment.items() if value is not None}
    volumes = {volume["name"]: _volume_files(volume, config_maps, secrets) for volume in pod["volumes"]}
    files = {
        f"{mount['mountPath']}/{name}": text
        for mount in container["volumeMounts"]
        for name, text in volumes[mount["name"]].items()
    }
    ports = {port["name"]: port["containerPort"] for port in container.get("ports", [])}
    requests = [probe["httpGet"] for key, probe in container.items() if key.endswith("Probe")]
    return image().extended(container["args"], environment, files, {(ports[r["port"]], r["path"]) for r in requests})


def _value(variable, container, secrets):
    match variable:
        case {"valueFrom": {"secretKeyRef": {"name": name, "key": key, "optional": True}}}:
            return secrets.get(name, {}).get(key)
        case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
            return secrets[name][key]
        case {"valueFrom": {"resourceFieldRef": {"resource": "requests.cpu"}}}:
            cores = container["resources"]["requests"]["cpu"]
            return str(math.ceil(float(str(cores).replace("m", "e-3"))))
    return variable["value"]


def _volume_files(volume, config_maps, secrets):
    match volume:
        case {"configMap": {"name": name}}:
            return config_maps[name]
        case {"secret": {"secretName": name, "items": items}}:
            return {item["path"]: secrets[name][item["key"]] for item in items}
    return {}
