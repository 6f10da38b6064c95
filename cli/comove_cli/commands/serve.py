"""`comove serve`."""

from importlib import import_module

import click

from comove_cli.common.connection import config_option
from comove_services.admin.processes import run_service
from comove_services.config.pipeline import load_config
from comove_services.stages.catalog import GATEWAY, NOTIFIER, SERVICES


@click.command()
@click.argument("service", type=click.Choice([*SERVICES, GATEWAY, NOTIFIER]))
@config_option
@click.option("--listen", metavar="[HOST:]PORT", help="For /metrics, /healthz, /readyz and the gateway's dashboard.")
def serve(service: str, path: str, listen: str | None) -> None:
    """Run one replica of a service until SIGTERM. The gateway listens on 127.0.0.1:8080 by default."""
    if service == GATEWAY:
        # Here, so that the other services do not pay for loading it.
        import_module("comove_services.gateway.service").run_gateway(load_config(path), listen)
    elif service == NOTIFIER:
        import_module("comove_services.notifier.service").run_notifier(load_config(path), listen)
    else:
        run_service(load_config(path), SERVICES[service], listen)
