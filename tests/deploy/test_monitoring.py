import json
import re

from tests.deploy.programs import ROOT, run

MONITORING = ROOT / "monitoring"


def queries():
    dashboard = json.loads((MONITORING / "grafana.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


def metrics_used():
    return set(re.findall(r"\b(?:comove|process)_\w+", " ".join([*queries(), (MONITORING / "rules.yml").read_text()])))


def test_the_rules_fire_on_faults_and_not_otherwise():
    run("promtool", "test", "rules", ROOT / "tests/deploy/rules_test.yml")


def test_prometheus_takes_the_scrape_configs_and_every_query_of_the_dashboard(tmp_path):
    rules = [{"record": f"q{n}", "expr": query.replace("$__rate_interval", "1m")} for n, query in enumerate(queries())]
    groups = [{"name": "dashboard", "rules": rules}]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": groups}))
    # Debian builds Prometheus without discovery for Kubernetes.
    config = re.sub(r"(?m)^  # (.*kubernetes_sd.*)?", "  ", (MONITORING / "prometheus.yml").read_text())
    (tmp_path / "prometheus.yml").write_text(config)
    assert f"{len(rules)} rules found" in run("promtool", "check", "config", tmp_path / "prometheus.yml").stdout
