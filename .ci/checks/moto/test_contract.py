"""`nodegate contract` and `nodegate doctor`."""

from world import Case, Cluster, Events, rule

# Where moto is known to differ from AWS's documentation.
KNOWN = {
    "authorize_whole": "it adds the rules that come before the duplicate",
    "canonical_network": "it keeps the host bits",
    "paging": "it gives every rule in one page",
    "referenced": "it deletes a group that another refers to",
    "repeated": "it calls the second one a duplicate",
}
LACKING = {"description": "it ignores a change of description by the rule's id"}


class Contract(Case):
    def test_moto_differs_only_where_it_is_known_to(self) -> None:
        prod = Cluster()
        before = prod.ec2.describe_security_groups()["SecurityGroups"]
        results = self.nodegate("contract", "--vpc", prod.vpc, "--yes", code=1)
        others = [it for it in results["assumptions"] if it["result"] != "holds"]
        found = {it["name"]: it["result"] for it in others}
        expected = dict.fromkeys(KNOWN, "differs") | dict.fromkeys(LACKING, "not_tried")
        self.assertEqual(found, expected, others)
        self.assertEqual(results["errors"], [])
        after = prod.ec2.describe_security_groups()["SecurityGroups"]
        self.assertEqual(after, before)

    def test_the_doctor_passes_and_changes_nothing(self) -> None:
        prod, events = Cluster(), Events()
        group = prod.tagged_node_group("web")
        events.sqs.send_message(QueueUrl=events.url, MessageBody="{}")
        self.config["rules"] = {"ssh": rule("all", 22)}
        before = prod.live(group)
        diagnosis = self.nodegate("doctor", "--events-queue", events.url)
        passed = {it["action"] for it in diagnosis["checks"] if it["result"] == "ok"}
        self.assertIn("ec2:AuthorizeSecurityGroupIngress", passed)
        self.assertIn("sqs:DeleteMessage", passed)
        self.assertEqual(prod.live(group), before)
        self.assertEqual(events.attribute("ApproximateNumberOfMessages"), "1")
