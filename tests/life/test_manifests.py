"""What can be checked of deploy/ without a cluster: the sidecar runs as its manifest says, and has every URL."""

import re
import secrets
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.support.admin import ADMIN
from tests.support.sidecar import mirror

DEPLOY = Path(__file__).parents[2] / "deploy"


def documents(name):
    return list(yaml.safe_load_all((DEPLOY / name).read_text()))


def test_the_manifests_fit_the_command_and_its_port(serve, upstream, tmp_path):
    config, deployment, *services = documents("kubernetes/sidecar.yaml")
    [container] = deployment["spec"]["template"]["spec"]["initContainers"]

    def here(text):
        return re.sub("/etc/mirror|/var/lib/mirror", str(tmp_path), text)

    files = {f"config/{name}": here(text).replace("# url", "url") for name, text in config["data"].items()}
    for name, text in (files | {f"secrets/{each}": secrets.token_hex(32) for each in ("key", "admin-token")}).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    checked = mirror(
        "check", *map(here, container["args"][1:]), env={each["name"]: here(each["value"]) for each in container["env"]}
    )
    assert (checked.returncode, checked.stderr, "shop-canary" in checked.stdout) == (0, "", True)
    ports = {each["name"]: each["containerPort"] for each in container["ports"]}
    proxy, admin = (ports[each["spec"]["ports"][0]["targetPort"]] for each in services)
    assert {f"--listen=0.0.0.0:{proxy}", f"--admin=0.0.0.0:{admin}"} <= set(container["args"])

    admin = serve(upstream(), upstream(), *ADMIN).admin
    assert [admin.status(probe["httpGet"]["path"]) for name, probe in container.items() if "Probe" in name] == [200] * 3
    web = documents("argo/gate.yaml")[0]["spec"]["metrics"][0]["provider"]["web"]
    assert admin.json(web["url"].removeprefix("{{args.gate}}"))[web["jsonPath"].strip("{$.}")] == "inconclusive"
    hooks = documents("flagger/canary.yaml")[0]["spec"]["analysis"]["webhooks"]
    statuses = {each["type"]: admin.hook(urlsplit(each["url"]).path.removeprefix("/gate/flagger"))[0] for each in hooks}
    assert statuses == {"pre-rollout": 200, "rollout": 412, "confirm-promotion": 412, "rollback": 412}
