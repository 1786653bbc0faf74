"""cluster/gpu.yaml and its template against moto, up to the SSH step."""

import itertools
import json
import os
import re
import runpy
import shlex
import subprocess
import tempfile
import tomllib
from pathlib import Path

import boto3
import pytest
from botocore.exceptions import ClientError
from moto.backends import get_backend
from moto.server import ThreadedMotoServer
from ray.autoscaler._private import commands, util
from ray.autoscaler._private.aws import utils as aws_utils
from ray.autoscaler._private.providers import _clear_provider_cache, _get_node_provider
from ruamel.yaml import YAML

from gaitbench.errors import UserError
from gaitbench.runtime.autoscaler import BOOTSTRAP_FILE, read_autoscaler_limits
from gaitbench.store.remote import RemoteStorage
from gaitbench.store.workspace import Workspace
from tests.support import ROOT, find_free_port

TEMPLATE = (ROOT / "cluster/aws-account.yaml").read_text()
USER_ADDRESS = "203.0.113.7/32"


def load_cluster_file(name):
    return YAML(typ="safe").load(ROOT / "cluster" / name)


@pytest.fixture
def account(tmp_path, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", port := find_free_port(), verbose=False)
    server.start()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_DEFAULT_REGION": "us-west-2",
        "no_proxy": "127.0.0.1",
    }
    environment |= {"AWS_ACCESS_KEY_ID": "x", "AWS_SECRET_ACCESS_KEY": "x", "AWS_EC2_METADATA_DISABLED": "true"}
    for name, value in (environment | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(boto3, "DEFAULT_SESSION", None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))  # Ray caches its configuration there.
    monkeypatch.chdir(ROOT)
    yield
    from moto.core.base_backend import BackendDict

    BackendDict.reset()
    for clear in (aws_utils.client_cache.cache_clear, aws_utils.resource_cache.cache_clear, _clear_provider_cache):
        clear()
    server.stop()


def apply_template(spot):
    image = boto3.client("ec2").describe_images()["Images"][0]["ImageId"]
    boto3.client("ssm").put_parameter(Name="/test/image", Value=image, Type="String", Overwrite=True)
    values = {"SshFrom": USER_ADDRESS, "Spot": spot}
    boto3.client("cloudformation").create_stack(
        StackName="gaitbench",
        TemplateBody=re.sub(r"/aws/service/\S+", "/test/image", TEMPLATE),  # moto lacks AWS's public parameter.
        Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in values.items()],
        Capabilities=["CAPABILITY_NAMED_IAM"],
    )


class ReachedSsh(Exception):
    pass


def run_ray_up(monkeypatch):
    """Returns the configuration that the head would get. moto invents addresses, so nothing may connect to them."""

    def stop(*_, **__):
        raise ReachedSsh

    resolved, bootstrap = [], commands._bootstrap_config
    documented_command = re.search(r"ray up .*", (ROOT / "cluster/gpu.yaml").read_text())[0]
    no_config_cache = "--no-config-cache" in documented_command
    with monkeypatch.context() as patch, pytest.raises(ReachedSsh):
        patch.setattr(commands, "NodeUpdaterThread", stop)
        patch.setattr(commands, "_bootstrap_config", lambda *a, **k: resolved.append(bootstrap(*a, **k)) or resolved[0])
        commands.create_or_update_cluster("cluster/gpu.yaml", None, None, False, False, True, None, no_config_cache)
    return resolved[0]


def list_instances():
    return [i for group in boto3.client("ec2").describe_instances()["Reservations"] for i in group["Instances"]]


@pytest.mark.parametrize("name", ["gpu.yaml", "local.yaml"])
def test_config_passes_rays_schema_with_a_token_and_a_private_dashboard(name):
    config = util.prepare_config(load_cluster_file(name))
    util.validate_config(config)
    start = " ".join(config["head_start_ray_commands"])
    assert config["auth_mode"] == "token" and "--dashboard-host=127.0.0.1" in start and "0.0.0.0" not in start
    assert "bash ~/.gaitbench/source/cluster/install.sh" in config["worker_setup_commands"]
    assert "cluster/libraries.sh" in start and "cluster/libraries.sh" in config["worker_start_ray_commands"][-1]


@pytest.mark.parametrize("name", ["gpu.yaml", "local.yaml"])
def test_file_mounts_are_small_and_hold_the_inputs_of_the_wheel(name):
    mounts = [ROOT / path for path in load_cluster_file(name)["file_mounts"].values()]
    assert ROOT not in mounts and sum(p.stat().st_size for mount in mounts for p in mount.rglob("*")) < 20 * 2**20
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    for path in (*wheel["packages"], *wheel["force-include"], project["project"]["readme"], "constraints.txt"):
        assert any((ROOT / path).is_relative_to(mount) for mount in mounts), path


def test_only_directories_with_cuda_libraries_leave_the_library_path(tmp_path):
    for path in ("cuda/libcudnn.so.9", "nccl/libnccl.so.2", "driver/libcuda.so.1", "my libs/libfftw.so"):
        Path(path).parent.mkdir()
        Path(path).touch()
    script = f"set -euo pipefail; source {shlex.quote(str(ROOT))}/cluster/libraries.sh; printenv LD_LIBRARY_PATH"
    for before, expected in (({"LD_LIBRARY_PATH": "cuda:driver:nccl:my libs"}, "driver:my libs\n"), ({}, "\n")):
        assert subprocess.check_output(["bash", "-c", script], env={"PATH": os.defpath} | before, text=True) == expected


def test_every_documented_ray_up_on_aws_bypasses_the_config_cache():
    texts = [(ROOT / name).read_text() for name in ("README.md", "docs/clusters.md", "cluster/gpu.yaml")]
    documented = [re.findall(r"ray up .*cluster/gpu.yaml", text) for text in texts]
    assert all(documented) and all("--no-config-cache" in command for found in documented for command in found)


@pytest.mark.cluster
def test_second_deployment_takes_effect_and_keeps_the_results(account, monkeypatch, tmp_path, capsys):
    def deploy(spot):
        apply_template(spot)
        config = run_ray_up(monkeypatch)
        (tmp_path / BOOTSTRAP_FILE).write_text(json.dumps(config))
        capsys.readouterr()
        runpy.run_path(str(ROOT / "cluster/create_bucket.py"), run_name="__main__")
        return config["available_node_types"]["gpu"]["node_config"], capsys.readouterr().out

    first_config, uri = deploy("false")
    assert uri == "s3://gaitbench-123456789012\n"
    boto3.client("s3").put_object(Bucket="gaitbench-123456789012", Key="result", Body=b"kept")
    for service in ("cloudformation", "ec2", "iam"):  # moto's delete_stack ignores the dependencies of a VPC.
        for backend in get_backend(service)["123456789012"].values():
            backend.reset()
    _clear_provider_cache()
    second_config, second_uri = deploy("true")
    assert second_uri == uri and first_config["SecurityGroupIds"] != second_config["SecurityGroupIds"]
    assert second_config["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert boto3.client("s3").get_object(Bucket="gaitbench-123456789012", Key="result")["Body"].read() == b"kept"


def test_nothing_launches_without_the_template(account, monkeypatch):
    with pytest.raises(ClientError, match="LaunchTemplate"):
        run_ray_up(monkeypatch)
    assert not list_instances() and not boto3.client("iam").list_roles()["Roles"]
    assert [group["GroupName"] for group in boto3.client("ec2").describe_security_groups()["SecurityGroups"]] == [
        "default"
    ]


@pytest.mark.parametrize("spot", ["false", "true"])
def test_launched_nodes_are_private_and_use_their_roles(account, monkeypatch, tmp_path, spot):
    apply_template(spot)
    config = run_ray_up(monkeypatch)
    [head] = list_instances()  # And no worker.
    provider = _get_node_provider(config["provider"], config["cluster_name"])
    [worker_id] = provider.create_node(config["available_node_types"]["gpu"]["node_config"], {}, 1)
    [worker] = [instance for instance in list_instances() if instance["InstanceId"] == worker_id]
    assert (worker.get("InstanceLifecycle") == "spot") == (spot == "true")
    for instance, role in ((head, "head"), (worker, "worker")):
        assert instance["IamInstanceProfile"]["Arn"].endswith(f"/gaitbench-{role}")
        [group] = boto3.client("ec2").describe_security_groups(
            GroupIds=[g["GroupId"] for g in instance["SecurityGroups"]]
        )["SecurityGroups"]
        open_to = [(rule.get("FromPort"), r["CidrIp"]) for rule in group["IpPermissions"] for r in rule["IpRanges"]]
        assert open_to == [(22, USER_ADDRESS)]
    assert config["idle_timeout_minutes"] <= 5
    provider.terminate_node(worker_id)
    assert [i["State"]["Name"] for i in list_instances() if i["InstanceId"] == worker_id] == ["terminated"]

    (tmp_path / BOOTSTRAP_FILE).write_text(json.dumps(config))
    assert read_autoscaler_limits() == (32, 8)  # So a search on the bare head plans for GPUs.


def test_the_template_grants_least_privilege():
    template = load_cluster_file("aws-account.yaml")
    source, resources = template["Parameters"]["SshFrom"], template["Resources"]
    assert "Default" not in source and re.match(source["AllowedPattern"], USER_ADDRESS)
    assert not any(re.match(source["AllowedPattern"], wide) for wide in ("0.0.0.0/0", "0.0.0.0/1", "10.0.0.0/8"))
    assert resources["WorkerRole"]["Properties"].keys() == {"AssumeRolePolicyDocument"}
    assert "ManagedPolicyArns" not in resources["HeadRole"]["Properties"]
    cluster = load_cluster_file("gpu.yaml")
    worker_type = cluster["available_node_types"]["gpu"]["node_config"]["InstanceType"]
    assert template["Parameters"]["WorkerTypes"]["Default"] == worker_type
    conditions = {}
    for statement in resources["HeadRole"]["Properties"]["Policies"][0]["PolicyDocument"]["Statement"]:
        assert statement["Effect"] == "Allow" and "*" not in "".join(statement["Action"])
        arns = statement["Resource"] if isinstance(statement["Resource"], list) else [statement["Resource"]]
        for action, arn in itertools.product(statement["Action"], arns):
            resource = re.split(r":(?![^{]*})", arn.get("Fn::Sub", "role"))[-1] if arn != "*" else arn
            conditions.setdefault(action, []).append((resource, statement.get("Condition")))
    template_arn = "arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/${WorkerTemplate}"
    from_template = {"ArnEquals": {"ec2:LaunchTemplate": {"Fn::Sub": template_arn}}}
    instance_keys = {"ec2:InstanceType": {"Ref": "WorkerTypes"}, "ec2:Tenancy": "default"}
    instance_keys["aws:RequestTag/ray-cluster-name"] = cluster["cluster_name"]
    other_types = ("image", "snapshot", "key-pair", "network-interface", "spot-instances-request", "volume")
    assert conditions.pop("ec2:RunInstances") == [
        ("instance/*", {"StringEquals": instance_keys}),
        ("subnet/${SubnetA}", None),
        ("subnet/${SubnetB}", None),
        ("security-group/${Nodes.GroupId}", None),
        ("launch-template/${WorkerTemplate}", None),
        *((f"{name}/*", from_template) for name in other_types),
    ]
    in_cluster = ("*", {"StringEquals": {"aws:ResourceTag/ray-cluster-name": cluster["cluster_name"]}})
    in_account = {"StringEquals": {"s3:ResourceAccount": {"Ref": "AWS::AccountId"}}}
    bucket = "gaitbench-${AWS::AccountId}"
    object_actions = ("ListBucket", "GetObject", "PutObject", "DeleteObject", "AbortMultipartUpload")
    assert conditions == {
        "ec2:DescribeInstances": [("*", None)],
        "ec2:DescribeInstanceTypes": [("*", None)],
        "ec2:CreateTags": [("*", {"StringEquals": {"ec2:CreateAction": "RunInstances"}}), in_cluster],
        "ec2:TerminateInstances": [in_cluster],
        "iam:PassRole": [("role", None)],
        "iam:CreateServiceLinkedRole": [("*", {"StringEquals": {"iam:AWSServiceName": "spot.amazonaws.com"}})],
        "s3:CreateBucket": [(bucket, None)],
        **{f"s3:{action}": [(bucket, in_account), (f"{bucket}/*", in_account)] for action in object_actions},
    }
    for name in ("HeadTemplate", "WorkerTemplate"):
        assert resources[name]["Properties"]["LaunchTemplateData"]["MetadataOptions"] == {"HttpTokens": "required"}


def test_s3_storage_is_checked_and_round_trips(account, tmp_path):
    def open_storage(bucket, directory):
        endpoint = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")
        return RemoteStorage(
            f"s3://x:x@{bucket}?region=us-west-2&scheme=http&endpoint_override={endpoint}",
            Workspace(tmp_path / directory),
        )

    boto3.client("s3").create_bucket(Bucket="kept", CreateBucketConfiguration={"LocationConstraint": "us-west-2"})
    with pytest.raises(UserError, match="cannot be written"):
        open_storage("missing", "head/results").check_writable()
    head, laptop = open_storage("kept", "head/results"), open_storage("kept", "laptop/results")
    head.check_writable()
    with head.workspace.acquire_write_lock():
        (head.workspace.root / "studies/a").mkdir(parents=True)
        (head.workspace.root / "studies/a/trial-000001.json").write_text("{}")
    head.push_records()
    assert laptop.pull_records() and laptop.workspace.id == head.workspace.id
    assert (laptop.workspace.root / "studies/a/trial-000001.json").read_text() == "{}"
