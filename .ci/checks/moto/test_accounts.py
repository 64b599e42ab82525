"""The organization's tree, and passes through assumed roles."""

import boto3
from world import Case, Cluster, rule

PATHS = [
    "Root/Prod",
    "Root/Prod/Prod_App",
    "Root/Prod/Prod_App2",
    "Root/QA",
    "Root/QA/QA_App",
    "Root/Test",
    "Root/Test/App1",
    "Root/Test/App1/SubDeptA",
    "Root/Test/App1/SubDeptB",
]


class Accounts(Case):
    def setUp(self) -> None:
        super().setUp()
        self.organizations = boto3.client("organizations")
        self.organizations.create_organization()
        self.units = {"Root": self.organizations.list_roots()["Roots"][0]}
        for path in PATHS:
            parent, name = path.rsplit("/", 1)
            self.units[path] = self.organizations.create_organizational_unit(
                ParentId=self.units[parent]["Id"], Name=name
            )["OrganizationalUnit"]

    def account(self, path: str) -> str:
        name = path.rsplit("/", 1)[1]
        made = self.organizations.create_account(
            AccountName=name, Email=f"{name}@example.com"
        )
        account = str(made["CreateAccountStatus"]["AccountId"])
        self.organizations.move_account(
            AccountId=account,
            SourceParentId=self.units["Root"]["Id"],
            DestinationParentId=self.units[path]["Id"],
        )
        return account

    def test_all_nine_units_are_listed(self) -> None:
        expected = [
            {
                "id": self.units[path]["Id"],
                "name": self.units[path]["Name"],
                "arn": self.units[path]["Arn"],
                "parent_id": self.units[path.rsplit("/", 1)[0]]["Id"],
                "parent_name": path.split("/")[-2],
                "path": path,
            }
            for path in PATHS
        ]
        self.assertEqual(self.nodegate("accounts")["organizational_units"], expected)

    def test_rules_reach_the_selected_accounts_and_regions_only(self) -> None:
        paths = [PATHS[1], PATHS[2], PATHS[7], PATHS[4]]
        shop, excluded, deep, unselected = (self.account(path) for path in paths)
        places = [(account, "us-east-1") for account in (shop, excluded, deep)]
        places += [(unselected, "us-east-1"), (shop, "eu-west-1"), (shop, "us-west-2")]
        clusters = [Cluster(account, region) for account, region in places]
        groups = [cluster.tagged_node_group("default") for cluster in clusters]
        self.config["regions"] = ["us-east-1", "eu-west-1"]
        self.config["accounts"] = {
            "role": "nodegate",
            "external_id": "example",
            "organizational_units": ["Root/Prod", "Root/Test"],
            "exclude": ["Root/Prod/Prod_App2"],
        }
        self.config["rules"] = {
            "ssh": rule("all", 22),
            "debug": rule("all", 9229, organizational_unit="Root/Test"),
        }
        listed = self.nodegate("accounts")["accounts"]
        self.assertEqual({it["id"] for it in listed if it["selected"]}, {shop, deep})

        self.converge(authorize=4)
        ports = [
            [text.split()[1] for text in cluster.rules(group)]
            for cluster, group in zip(clusters, groups, strict=True)
        ]
        self.assertEqual(ports, [["22"], [], ["22", "9229"], [], ["22"], []])
