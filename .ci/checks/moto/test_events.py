"""The daemon on moto's SQS. moto's EC2 sends no events, so the test puts them on the bus."""

from world import Case, Cluster, Events, rule


class Repair(Case):
    def test_a_rule_that_is_revoked_by_hand_is_back_when_its_event_arrives(
        self,
    ) -> None:
        prod, events = Cluster(), Events()
        group = prod.tagged_node_group("default")
        self.config["rules"] = {"ssh": rule("all", 22)}
        self.daemon(events)

        [ssh] = [it for it in prod.live(group) if not it["IsEgress"]]
        prod.ec2.revoke_security_group_ingress(
            GroupId=group, SecurityGroupRuleIds=[ssh["SecurityGroupRuleId"]]
        )
        self.assertEqual(prod.rules(group), [])
        call = {
            "eventName": "RevokeSecurityGroupIngress",
            "requestParameters": {"groupId": group},
        }
        events.put("AWS API Call via CloudTrail", call)
        self.wait_until(lambda: prod.rules(group) == ["tcp 22 10.60.192.0/28"])
        self.wait_until(events.are_deleted)
