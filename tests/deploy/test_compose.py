from comove_services.stages.catalog import SERVICES
from tests.broker import IMAGE
from tests.deploy.containers import compose_project, manifests


def test_compose_starts_everything_from_one_image_and_publishes_on_loopback():
    services = compose_project()["services"]
    assert set(services) == {*SERVICES, "gateway", "notifier", "demo", "kafka"}
    published = {(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])}
    assert published == {("kafka", "127.0.0.1"), ("gateway", "127.0.0.1")}
    [built] = [service["image"] for service in services.values() if "build" in service]
    assert {service["image"] for service in services.values()} == {built, IMAGE}


def test_variables_choose_the_config_the_port_and_the_token(tmp_path):
    config = str(tmp_path / "mine.toml")
    project = compose_project(COMOVE_CONFIG=config, COMOVE_PORT="8123", COMOVE_GATEWAY_TOKEN="sesame")
    gateway = project["services"]["gateway"]
    assert project["configs"]["pipeline"]["file"] == config
    assert [(port["published"], port["target"]) for port in gateway["ports"]] == [("8123", 8080)]
    assert gateway["environment"]["COMOVE_GATEWAY_TOKEN"] == "sesame"


def test_the_services_look_for_kafka_where_it_says_it_is():
    services, trial = compose_project()["services"], manifests("trial")
    bootstrap = services["verifier"]["environment"]["COMOVE_KAFKA_BOOTSTRAP_SERVERS"]
    assert f"INSIDE://{bootstrap}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"].split(",")
    assert {"COMOVE_KAFKA_BOOTSTRAP_SERVERS": bootstrap} in [each.get("data") for each in trial.values()]
    assert bootstrap == f"kafka:{trial['Service', 'kafka']['spec']['ports'][0]['port']}"
    assert trial["StatefulSet", "kafka"]["spec"]["template"]["spec"]["containers"][0]["image"] == IMAGE
