"""The example for KubeRay against the operator's schema, which is too large to keep here."""

import os
from pathlib import Path

import pytest
from jsonschema import Draft4Validator
from ruamel.yaml import YAML

from tests.clusters.hosts import ROOT


def strict(schema):
    """Kubernetes drops a field that it does not know, and JSON Schema would let it pass."""
    if "properties" in schema:
        fields = {name: strict(field) for name, field in schema["properties"].items()}
        return schema | {"properties": fields, "additionalProperties": False}
    return schema | {"items": strict(schema["items"])} if "items" in schema else schema


@pytest.mark.skipif("KUBERAY_CRD" not in os.environ, reason="set KUBERAY_CRD to KubeRay's file ray.io_rayjobs.yaml")
def test_the_job_fits_the_operators_schema():
    definition = YAML(typ="safe").load(Path(os.environ["KUBERAY_CRD"]))["spec"]
    job = YAML(typ="safe").load(ROOT / "examples/cluster/kuberay-job.yaml")
    schemas = {f"{definition['group']}/{each['name']}": each["schema"] for each in definition["versions"]}
    assert job["kind"] == definition["names"]["kind"]
    Draft4Validator(strict(schemas[job["apiVersion"]]["openAPIV3Schema"])).validate(job)
