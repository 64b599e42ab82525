"""Rules are added and removed, and then left alone."""

from world import Case, Cluster, rule

SSH = "tcp 22 10.60.192.0/28"


class Rules(Case):
    def test_a_rule_through_its_whole_life(self) -> None:
        prod = Cluster()
        default = prod.tagged_node_group("default")
        second = prod.tagged_node_group("node_group_2")
        app = prod.group("app")
        prod.ec2.authorize_security_group_ingress(
            GroupId=default,
            IpProtocol="tcp",
            FromPort=80,
            ToPort=80,
            CidrIp="10.9.0.0/16",
        )
        foreign = "tcp 80 10.9.0.0/16"
        self.config["rules"] = {
            "ssh": rule("all", 22, description="SSH"),
            "db": rule("default", 5432, cidr_blocks=None, source_security_group_id=app),
        }
        self.converge(authorize=3)
        self.assertEqual(prod.rules(default), [SSH, f"tcp 5432 {app}", foreign])
        self.assertEqual(prod.rules(second), [SSH])
        [made] = [it for it in prod.live(second) if not it["IsEgress"]]
        self.assertEqual(made["Description"], "SSH")
        self.assertEqual(
            made["Tags"], [{"Key": "nodegate/platform/prod", "Value": "1"}]
        )

        later = prod.tagged_node_group("later")
        self.converge(authorize=1)
        self.assertEqual(prod.rules(later), [SSH])

        self.config["rules"] = {}
        self.converge(revoke=4)
        self.assertEqual(prod.rules(default), [foreign])
        self.assertEqual(prod.rules(default, egress=True), ["-1 -1 0.0.0.0/0"])

    def test_every_kind_of_traffic_and_peer_reads_back_as_written(self) -> None:
        prod = Cluster()
        group = prod.tagged_node_group("default")
        admin = prod.group("1-admin")
        offices = prod.ec2.create_managed_prefix_list(
            PrefixListName="offices",
            AddressFamily="IPv4",
            MaxEntries=3,
            Entries=[{"Cidr": "192.0.2.0/24"}],
        )["PrefixList"]["PrefixListId"]
        self.config["rules"] = {
            "all": rule("all", 0, protocol="all", ports="all", type="egress"),
            "esp": rule("all", 0, protocol=50, ports=None),
            "ping": rule(
                "all", 0, protocol="icmp", ports=None, from_port=8, to_port=-1
            ),
            "v6": rule("all", 443, cidr_blocks=None, ipv6_cidr_blocks="2001:db8::/32"),
            "list": rule("all", 80, cidr_blocks=None, prefix_list_ids=offices),
            "name": rule(
                "all", 5666, cidr_blocks=None, source_security_group_name="1-admin"
            ),
        }
        listed = {"type": "ingress", "ports": 80, "allow_only": "192.0.2.0/24"}
        self.config["policies"] = {"listed": listed}
        self.converge(authorize=6)
        expected = [
            "50 -1 10.60.192.0/28",
            "icmp 8 10.60.192.0/28",
            "tcp 443 2001:db8::/32",
            f"tcp 5666 {admin}",
            f"tcp 80 {offices}",
        ]
        self.assertEqual(prod.rules(group), expected)
        self.assertIn("-1 -1 10.60.192.0/28", prod.rules(group, egress=True))

    def test_groups_come_from_the_pinned_version_of_a_launch_template(self) -> None:
        prod = Cluster()
        web, db, newer = (
            prod.group(name, {"nodegate/node-group": node_group})
            for name, node_group in [("web", "web"), ("db", "db"), ("newer", "web")]
        )
        base = prod.group("company-wide")
        prod.template_node_group("web", {"SecurityGroupIds": [base, web]})
        interface = {"DeviceIndex": 0, "Groups": [base, db]}
        prod.template_node_group("db", {"NetworkInterfaces": [interface]})
        prod.ec2.create_launch_template_version(
            LaunchTemplateName="web", LaunchTemplateData={"SecurityGroupIds": [newer]}
        )
        self.config["rules"] = {"ssh": rule("all", 22)}
        self.converge(authorize=2)
        found = [prod.rules(group) for group in (web, db, newer, base)]
        self.assertEqual(found, [[SSH], [SSH], [], []])

    def test_a_shared_rule_goes_with_its_last_owner(self) -> None:
        prod = Cluster()
        group = prod.tagged_node_group("default")
        self.config["rules"] = {"ssh": rule("all", 22)}
        self.converge(authorize=1)
        self.config["owner"] = "security"
        self.converge(update=1)
        self.nodegate("release", "--yes")
        self.assertEqual(prod.rules(group), [SSH])
        self.config["owner"] = "platform"
        self.nodegate("release", "--yes")
        self.assertEqual(prod.rules(group), [])
