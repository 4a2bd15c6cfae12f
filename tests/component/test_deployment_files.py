"""The files that deploy Replen, checked offline.

No Python package ships KubeRay's own schema. So the pod templates and the ConfigMap are checked
against Kubernetes' schemas, but the fields around them only against the names that are listed here.
"""

import json
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import ray
import yaml
from ray.autoscaler._private.command_runner import _with_interactive
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from cluster.cli import build_parser
from replen_actors.actors.metrics import GAUGES
from tests.support.folders import with_text

ROOT = Path(__file__).parents[2]
KUBERAY = ROOT / "cluster/deploy/kuberay"
KUBERNETES = "1.34"
RAY_START_OPTIONS = {name for parameter in start.params for name in parameter.opts}
CONFIG_MAP, RAY_CLUSTER = yaml.safe_load_all((KUBERAY / "raycluster.yaml").read_text())
GROUPS = [RAY_CLUSTER["spec"]["headGroupSpec"], *RAY_CLUSTER["spec"]["workerGroupSpecs"]]


def test_cluster_yaml_passes_rays_schema_and_its_providers_checks():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    prepared = prepare_config(config)  # `ray up` too checks the file after its provider has filled it in
    jsonschema.validate(prepared, json.loads((Path(ray.__file__).parent / "autoscaler/ray-schema.json").read_text()))
    validate_config(prepared)
    assert not prepared.get("docker")  # the defaults must not bring an image with another Ray
    assert prepared["max_workers"] == len(config["provider"]["worker_ips"])
    commands = " ".join(config["head_start_ray_commands"] + config["worker_start_ray_commands"])
    assert set(re.findall(r"--[a-z-]+", commands)) <= RAY_START_OPTIONS


def test_the_shell_of_ray_down_finds_ray(tmp_path):
    def shell(*arguments):
        done = subprocess.run(
            arguments, env={"HOME": str(tmp_path)}, capture_output=True, text=True, start_new_session=True
        )
        return done.stdout.strip()

    (stand_in := tmp_path / "replen-venv/bin/ray").parent.mkdir(parents=True)
    stand_in.touch(0o700)
    for _ in range(2):  # every `ray up` runs it again
        shell("bash", "-c", yaml.safe_load((ROOT / "cluster.yaml").read_text())["setup_commands"][-1])
    assert len((tmp_path / ".bashrc").read_text().splitlines()) == 1
    assert shell("bash", "-c", " ".join(_with_interactive("command -v ray"))).endswith(str(stand_in))


@pytest.mark.parametrize("group", GROUPS, ids=["head", "workers"])
def test_each_group_is_a_valid_pod_that_starts_ray(group):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "replen"}} | group["template"]
    kubernetes_validate.validate(pod, KUBERNETES, strict=True)
    assert group.keys() <= {
        "groupName",
        "replicas",
        "minReplicas",
        "maxReplicas",
        "labels",
        "rayStartParams",
        "template",
    }
    assert "labels" not in group["rayStartParams"]  # KubeRay refuses the whole cluster if they are there
    assert {f"--{name}" for name in group["rayStartParams"]} <= RAY_START_OPTIONS
    assert all(isinstance(value, str) for value in group["rayStartParams"].values())
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert pod["spec"]["containers"][0]["image"] == f"replen:{version}"
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(pod | {"spec": pod["spec"] | {"volume": []}}, KUBERNETES, strict=True)


def test_the_ray_cluster_has_this_ray_and_valid_settings(tmp_path, monkeypatch):
    assert RAY_CLUSTER["spec"].keys() == {"rayVersion", "authOptions", "headGroupSpec", "workerGroupSpecs"}
    assert RAY_CLUSTER["spec"]["rayVersion"].split(".")[:2] == ray.__version__.split(".")[:2]
    kubernetes_validate.validate(CONFIG_MAP, KUBERNETES, strict=True)
    monkeypatch.setenv("REPLEN_DATABASE_URL", "postgresql+psycopg://db/replen")
    folder = with_text(tmp_path, CONFIG_MAP["data"]["replen.toml"])
    assert folder.database_url.startswith("postgresql")
    assert folder.settings.job("nightly").node_labels == GROUPS[1]["labels"]


def test_the_ray_job_runs_replen_on_that_cluster():
    job = yaml.safe_load((KUBERAY / "rayjob.yaml").read_text())
    assert (job["apiVersion"], job["kind"]) == (RAY_CLUSTER["apiVersion"], "RayJob")
    assert job["spec"].keys() == {"entrypoint", "clusterSelector"}
    assert job["spec"]["clusterSelector"] == {"ray.io/cluster": RAY_CLUSTER["metadata"]["name"]}
    program, *arguments = shlex.split(job["spec"]["entrypoint"])
    parsed = build_parser().parse_args(arguments)
    assert (program, parsed.call[1]) == ("replen", "run")
    assert str(parsed.dir) == GROUPS[0]["template"]["spec"]["containers"][0]["volumeMounts"][0]["mountPath"]


def test_the_image_copies_every_package():
    copied = {
        name
        for line in re.findall(r"^COPY (.+) \S+$", (KUBERAY / "Dockerfile").read_text(), re.M)
        for name in line.split()
    }
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    assert copied == {"pyproject.toml", "README.md", "LICENSE", *build["targets"]["wheel"]["packages"]}


def test_grafana_shows_every_metric_and_no_other():
    dashboard = json.loads((ROOT / "cluster/deploy/grafana/replen.json").read_text())
    expressions = " ".join(target["expr"] for panel in dashboard["panels"] for target in panel["targets"])
    assert set(re.findall(r"(\w+){", expressions)) == {f"ray_{name}" for name in GAUGES}
