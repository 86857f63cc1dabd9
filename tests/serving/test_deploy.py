"""The deployment files are consistent with each other. These tests run neither Docker nor Kubernetes."""

import json
import tomllib
from pathlib import Path

import yaml
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import serving
from tests.serving.raw_clients import send_http_request

DEPLOY_DIRECTORY = Path(serving.__file__).parent / "deploy"


def read_file(name):
    return (DEPLOY_DIRECTORY / name).read_text()


def read_model_config():
    (config,) = text_format.Parse(read_file("models.config"), ModelServerConfig()).model_config_list.config
    return config


def read_entrypoint(dockerfile="Dockerfile"):
    return json.loads(read_file(dockerfile).split("ENTRYPOINT")[1].replace("\\\n", ""))


def read_flags(dockerfile="Dockerfile"):
    return dict(flag.removeprefix("--").split("=") for flag in read_entrypoint(dockerfile) if "=" in flag)


def read_copy_instructions(dockerfile):
    return [line.split()[1:] for line in read_file(dockerfile).splitlines() if line.startswith("COPY")]


def read_kubernetes_workload(name):
    """Return the pod's container, ports and HTTP paths, after checking that the Service matches the pod."""
    resources = yaml.safe_load_all(read_file("kubernetes.yaml"))
    deployment, service = (resource for resource in resources if resource["metadata"]["name"] == name)
    pod = deployment["spec"]["template"]
    (container,) = pod["spec"]["containers"]
    ports = {port["name"]: str(port["containerPort"]) for port in container["ports"]}
    assert {port["targetPort"]: str(port["port"]) for port in service["spec"]["ports"]} == ports
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
    probes = [value for key, value in container.items() if key.endswith("Probe") and "httpGet" in value]
    paths = [probe["httpGet"]["path"] for probe in probes]
    return container, ports, [*paths, pod["metadata"]["annotations"]["prometheus.io/path"]]


def get_model_url():
    return f"grpc://ssgn:{read_flags()['port']}/{read_model_config().name}"


def test_image_contains_every_config_that_its_flags_reference():
    ((*sources, destination),) = read_copy_instructions("Dockerfile")
    config_paths = {value for flag, value in read_flags().items() if flag.endswith("_file")}
    assert config_paths == {destination + source for source in sources}
    assert all((DEPLOY_DIRECTORY / source).is_file() for source in sources)


def test_stock_server_does_not_batch_and_does_not_run_as_pid_1():
    assert not [flag for flag in read_flags() if "batching" in flag]
    assert read_entrypoint()[:3] == ["tini", "--", "tensorflow_model_server"]


def test_gateway_image_contains_every_package():
    root = DEPLOY_DIRECTORY.parents[1]
    setuptools = tomllib.loads((root / "pyproject.toml").read_text())["tool"]["setuptools"]
    directories = {setuptools["package-dir"].get(name, name).split(".")[0] for name in setuptools["packages"]}
    sources = {source for paths in read_copy_instructions("gateway.Dockerfile") for source in paths[:-1]}
    assert directories <= sources
    assert all((root / source).exists() for source in sources)


def test_compose_publishes_on_loopback_and_connects_the_services():
    services = yaml.safe_load(read_file("compose.yaml"))["services"]
    ports = [read_flags()[flag] for flag in ("port", "rest_api_port")]
    assert services["ssgn"]["ports"] == [f"127.0.0.1:{port}:{port}" for port in ports]
    assert services["ssgn"]["volumes"][0].endswith(f":{read_model_config().base_path}:ro")
    gateway = services["ssgn-gateway"]
    assert gateway["command"] == [get_model_url()]
    assert gateway["ports"] == [f"127.0.0.1:8502:{read_flags('gateway.Dockerfile')['rest-port']}"]
    assert (DEPLOY_DIRECTORY / gateway["build"]["context"] / gateway["build"]["dockerfile"]).is_file()


def test_kubernetes_model_server_has_matching_ports_and_valid_probes(server):
    container, ports, http_paths = read_kubernetes_workload("ssgn")
    assert ports == {"grpc": read_flags()["port"], "rest": read_flags()["rest_api_port"]}
    assert container["volumeMounts"][0]["mountPath"] == read_model_config().base_path
    assert server.name == read_model_config().name
    assert [send_http_request(server.rest_port, path)[0] for path in http_paths] == [200] * 3


def test_kubernetes_gateway_has_matching_ports_and_valid_probes(gateway):
    container, ports, http_paths = read_kubernetes_workload("ssgn-gateway")
    assert ports == {"rest": read_flags("gateway.Dockerfile")["rest-port"]}
    assert container["args"] == [get_model_url()]
    assert [send_http_request(gateway.rest_port, path)[0] for path in http_paths] == [200] * 3
