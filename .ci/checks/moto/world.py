"""Builds clusters in moto, and runs nodegate against them."""

import json
import os
import subprocess
import time
import unittest
import urllib.request
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import boto3

Json = dict[str, Any]

ROLE = "arn:aws:iam::123456789012:role/eks"


def tags(kind: str, pairs: dict[str, str]) -> list[Json]:
    listed = [{"Key": key, "Value": value} for key, value in pairs.items()]
    return [{"ResourceType": kind, "Tags": listed}] if pairs else []


def rule(node_group: str, port: int, **more: object) -> Json:
    """An ingress rule of a configuration, from 10.60.192.0/28 unless told otherwise."""
    return {
        "node_group": node_group,
        "type": "ingress",
        "protocol": "tcp",
        "ports": port,
        "cidr_blocks": "10.60.192.0/28",
        **more,
    }


class Cluster:
    """The cluster `prod`, in a VPC of its own."""

    def __init__(self, account: str | None = None, region: str = "us-east-1") -> None:
        keys = {}
        if account:
            arn = f"arn:aws:iam::{account}:role/setup"
            role = boto3.client("sts").assume_role(RoleArn=arn, RoleSessionName="setup")
            keys = {
                "aws_access_key_id": role["Credentials"]["AccessKeyId"],
                "aws_secret_access_key": role["Credentials"]["SecretAccessKey"],
                "aws_session_token": role["Credentials"]["SessionToken"],
            }
        self.ec2 = boto3.client("ec2", region, **keys)
        self.eks = boto3.client("eks", region, **keys)
        self.vpc = self.ec2.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]
        subnet = self.ec2.create_subnet(VpcId=self.vpc, CidrBlock="10.0.0.0/24")
        self.subnet = subnet["Subnet"]["SubnetId"]
        network = {"subnetIds": [self.subnet]}
        self.eks.create_cluster(name="prod", roleArn=ROLE, resourcesVpcConfig=network)

    def group(self, name: str, tagged: dict[str, str] | None = None) -> str:
        made = self.ec2.create_security_group(
            GroupName=name,
            Description=name,
            VpcId=self.vpc,
            TagSpecifications=tags("security-group", tagged or {}),
        )
        return str(made["GroupId"])

    def node_group(self, name: str, **more: object) -> None:
        self.eks.create_nodegroup(
            clusterName="prod",
            nodegroupName=name,
            nodeRole=ROLE,
            subnets=[self.subnet],
            **more,
        )

    def tagged_node_group(self, name: str) -> str:
        """A node group, and a group tagged as EKS tags the one for remote access."""
        self.node_group(name)
        return self.group(f"eks-remoteAccess-{name}", {"eks": name})

    def template_node_group(self, name: str, data: Json) -> None:
        self.ec2.create_launch_template(
            LaunchTemplateName=name, LaunchTemplateData=data
        )
        self.node_group(name, launchTemplate={"name": name, "version": "1"})

    def live(self, group: str) -> list[Json]:
        by_group = [{"Name": "group-id", "Values": [group]}]
        found = self.ec2.describe_security_group_rules(Filters=by_group)
        return list(found["SecurityGroupRules"])

    def rules(self, group: str, egress: bool = False) -> list[str]:
        """Sorted, as `tcp 22 10.0.0.0/8`."""

        def text(it: Json) -> str:
            peer = it.get("CidrIpv4") or it.get("CidrIpv6") or it.get("PrefixListId")
            peer = peer or it["ReferencedGroupInfo"]["GroupId"]
            return f"{it['IpProtocol']} {it.get('FromPort', -1)} {peer}"

        return sorted(text(it) for it in self.live(group) if it["IsEgress"] == egress)


class Events:
    """A queue, and a rule that sends EC2's events to it."""

    def __init__(self) -> None:
        self.sqs, self.bus = boto3.client("sqs"), boto3.client("events")
        self.url = str(self.sqs.create_queue(QueueName="nodegate")["QueueUrl"])
        self.bus.put_rule(Name="ec2", EventPattern='{"source": ["aws.ec2"]}')
        target = {"Id": "queue", "Arn": self.attribute("QueueArn")}
        self.bus.put_targets(Rule="ec2", Targets=[target])

    def attribute(self, name: str) -> str:
        found = self.sqs.get_queue_attributes(QueueUrl=self.url, AttributeNames=[name])
        return str(found["Attributes"][name])

    def put(self, kind: str, detail: Json) -> None:
        event = {"Source": "aws.ec2", "DetailType": kind, "Detail": json.dumps(detail)}
        self.bus.put_events(Entries=[event])

    def are_deleted(self) -> bool:
        counts = [f"ApproximateNumberOfMessages{it}" for it in ["", "NotVisible"]]
        return all(self.attribute(name) == "0" for name in counts)


class Case(unittest.TestCase):
    """Each test starts with an empty moto, and the configuration `self.config`."""

    def setUp(self) -> None:
        reset = os.environ["AWS_ENDPOINT_URL"] + "/moto-api/reset"
        urllib.request.urlopen(reset, data=b"").close()
        self.config: Json = {"owner": "platform", "clusters": ["prod"], "rules": {}}

    def nodegate(self, *args: str, code: int = 0) -> Json:
        with TemporaryDirectory() as folder:
            Path(folder, "nodegate.yaml").write_text(json.dumps(self.config))
            command = [os.environ["NODEGATE"], *args, "--output", "json"]
            run = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, check=False
            )
        self.assertEqual(run.returncode, code, run.stdout + run.stderr)
        return dict(json.loads(run.stdout))

    def converge(self, **expected: int) -> None:
        """The plan and the pass make these changes, and a second pass makes none."""
        for command in ["plan", "--once"]:
            report = self.nodegate(command)
            counts = {key: count for key, count in report["summary"].items() if count}
            self.assertEqual(counts, expected, json.dumps(report, indent=1))
        self.assertFalse(self.nodegate("--once")["changed"])

    def daemon(self, events: Events) -> None:
        """Runs until the test ends. Its timer makes only the first pass."""
        folder = Path(self.enterContext(TemporaryDirectory()))
        config = json.dumps({**self.config, "interval": "1h"})
        (folder / "nodegate.yaml").write_text(config)
        log = self.enterContext((folder / "log").open("w"))
        command = [os.environ["NODEGATE"], "--events-queue", events.url]
        process = self.enterContext(subprocess.Popen(command, cwd=folder, stderr=log))
        self.addCleanup(process.terminate)
        self.wait_until(lambda: "first pass done" in (folder / "log").read_text())

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it never came true")
            time.sleep(0.1)
