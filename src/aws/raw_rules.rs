//! Calls with which `nodegate contract` checks how EC2 normalises and pages rules. They bypass the
//! model's types, which would do the normalising themselves.

use aws_sdk_ec2::types::{IpPermission, IpRange};

use super::encode::filter;
use super::failure::{confirmed, required};
use super::{Api, Page, Regional, Reply, Token};
use crate::model::GroupId;

impl Regional {
    /// Adds an ingress rule for one port, with the protocol and network exactly as they are given.
    pub async fn authorize_raw(
        &self,
        group: &GroupId,
        protocol: &str,
        port: i32,
        network: &str,
    ) -> Reply<()> {
        let api = Api::AuthorizeSecurityGroupIngress;
        let permission =
            IpPermission::builder().ip_protocol(protocol).from_port(port).to_port(port);
        let permission = permission.ip_ranges(IpRange::builder().cidr_ip(network).build());
        let request = self.ec2.authorize_security_group_ingress().group_id(group.to_string());
        let request = request.ip_permissions(permission.build());
        confirmed(api, self.caller.call(api, request.send()).await?.r#return)
    }

    /// One page of a group's rules, at the smallest page size that EC2 allows. Each rule is the
    /// text `ID PROTOCOL PORT NETWORK`, as EC2 returned it.
    pub async fn raw_rules(&self, group: &GroupId, token: Token) -> Reply<Page<String>> {
        let api = Api::DescribeSecurityGroupRules;
        let request = self.ec2.describe_security_group_rules().filters(filter("group-id", [group]));
        let reply =
            self.caller.call(api, request.max_results(5).set_next_token(token).send()).await?;
        let rules = required(api, "the list of rules", reply.security_group_rules)?;
        let items = rules.iter().map(|rule| {
            let [id, protocol, network] =
                [rule.security_group_rule_id(), rule.ip_protocol(), rule.cidr_ipv4()]
                    .map(|part| part.unwrap_or("-"));
            format!("{id} {protocol} {} {network}", rule.from_port().unwrap_or(-1))
        });
        Ok(Page { items: items.collect(), next: reply.next_token })
    }
}
