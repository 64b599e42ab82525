"""`attach`, as far as moto goes: its EKS starts no instances, so the test does."""

from world import Case, Cluster, Events, rule, tags


class Attach(Case):
    def setUp(self) -> None:
        super().setUp()
        self.prod = Cluster()
        self.shared = self.prod.group("nodes", {"kubernetes.io/cluster/prod": "owned"})
        for name in ["db", "web"]:
            self.prod.template_node_group(name, {"SecurityGroupIds": [self.shared]})

    def node(self, node_group: str) -> str:
        """Starts a node, and gives its primary interface."""
        from_eks = {"eks:cluster-name": "prod", "eks:nodegroup-name": node_group}
        started = self.prod.ec2.run_instances(
            ImageId="ami-12c6146b",
            MinCount=1,
            MaxCount=1,
            SubnetId=self.prod.subnet,
            SecurityGroupIds=[self.shared],
            TagSpecifications=tags("instance", from_eks),
        )
        [interface] = started["Instances"][0]["NetworkInterfaces"]
        return str(interface["NetworkInterfaceId"])

    def carried(self, interface: str) -> set[str]:
        found = self.prod.ec2.describe_network_interfaces(
            NetworkInterfaceIds=[interface]
        )
        return {group["GroupId"] for group in found["NetworkInterfaces"][0]["Groups"]}

    def made(self) -> list[str]:
        ours = [{"Name": "tag:nodegate/attached", "Values": ["1"]}]
        found = self.prod.ec2.describe_security_groups(Filters=ours)
        return [group["GroupId"] for group in found["SecurityGroups"]]

    def test_a_group_is_made_attached_and_taken_away_again(self) -> None:
        db, web = self.node("db"), self.node("web")
        self.config["attach"] = True
        self.config["rules"] = {"postgres": rule("db", 5432)}
        self.assertTrue(self.nodegate("--once")["changed"])
        self.converge()
        [group] = self.made()
        self.assertEqual(self.prod.rules(group), ["tcp 5432 10.60.192.0/28"])
        self.assertEqual(self.prod.rules(group, egress=True), [])
        self.assertEqual(self.carried(db), {self.shared, group})
        self.assertEqual(self.carried(web), {self.shared})

        later = self.node("db")
        self.converge(attach=1)
        self.assertEqual(self.carried(later), {self.shared, group})

        self.config["rules"] = {}
        self.assertTrue(self.nodegate("--once")["changed"])
        self.converge()
        self.assertEqual(self.made(), [])
        self.assertEqual(self.carried(db) | self.carried(later), {self.shared})

    def test_a_new_node_gets_its_group_when_its_event_arrives(self) -> None:
        self.node("db")
        self.config["attach"] = True
        self.config["rules"] = {"postgres": rule("db", 5432)}
        events = Events()
        self.daemon(events)
        [group] = self.made()

        later = self.node("db")
        detail = {"instance-id": "i-0123456789abcdef0", "state": "running"}
        events.put("EC2 Instance State-change Notification", detail)
        self.wait_until(lambda: group in self.carried(later))
