//! EC2's writes. Each happens whole or not at all.

use std::collections::BTreeSet;

use super::{Answer, Group, PeerKind, Permission, Refusal, Region, Rule, RuleRequest, Tags};

const MAX_TAGS: usize = 50;
const MAX_RESOURCES_TAGGED: usize = 1000;

impl Region {
    pub fn find_group(&self, id: &str) -> Answer<&Group> {
        if !well_formed(id, "sg-") {
            return Err(Refusal::new("InvalidGroupId.Malformed", format!("Invalid id: \"{id}\"")));
        }
        self.groups.get(id).ok_or_else(|| {
            Refusal::new(
                "InvalidGroup.NotFound",
                format!("The security group '{id}' does not exist"),
            )
        })
    }

    /// The id of the rule that a revoke by value means.
    pub fn find_rule(&self, group: &str, permission: &Permission) -> Answer<String> {
        let rule = self.find_group(group)?.rules.iter().find(|rule| rule.permission == *permission);
        let message = "The specified rule does not exist in this security group.";
        rule.map(|rule| rule.id.clone()).ok_or(Refusal::new("InvalidPermission.NotFound", message))
    }

    pub fn authorize(
        &mut self,
        id: &str,
        requests: &[RuleRequest],
        tags: &Tags,
    ) -> Answer<Vec<Rule>> {
        let group = self.find_group(id)?;
        if requests.is_empty() {
            return Err(Refusal::missing("ipPermissions"));
        }
        check_tags(&Tags::new(), tags)?;
        let kept: Vec<&Permission> = group.rules.iter().map(|rule| &rule.permission).collect();
        self.check_additions(group, kept, requests.iter())?;
        let made: Vec<Rule> = requests
            .iter()
            .map(|request| Rule {
                id: self.new_id("sgr"),
                permission: request.permission.clone(),
                description: request.description.clone().filter(|text| !text.is_empty()),
                tags: tags.clone(),
            })
            .collect();
        self.group(id).rules.extend(made.iter().cloned());
        Ok(made)
    }

    pub fn revoke(&mut self, id: &str, egress: bool, rules: &[String]) -> Answer<Vec<Rule>> {
        let group = self.find_group(id)?;
        if rules.is_empty() {
            return Err(Refusal::missing("securityGroupRuleIds"));
        }
        for rule in rules {
            if rule_of(group, rule)?.permission.egress != egress {
                return Err(no_rule(rule));
            }
        }
        Ok(self.group(id).rules.extract_if(.., |rule| rules.contains(&rule.id)).collect())
    }

    /// A rule keeps its id, tags and direction. An absent description clears the one it had.
    pub fn modify(&mut self, id: &str, changes: &[(String, RuleRequest)]) -> Answer<()> {
        let group = self.find_group(id)?;
        if changes.is_empty() {
            return Err(Refusal::missing("securityGroupRules"));
        }
        let mut changes = changes.to_vec();
        for (rule, request) in &mut changes {
            let old = &rule_of(group, rule)?.permission;
            if old.peer_kind() != request.permission.peer_kind() {
                return Err(Refusal::invalid(format!("The kind of peer of {rule} cannot change.")));
            }
            request.permission.egress = old.egress;
            request.peer_account = self.peered_groups.get(&request.permission.peer).cloned();
        }
        let kept = group.rules.iter().filter(|rule| changes.iter().all(|(id, _)| *id != rule.id));
        let kept = kept.map(|rule| &rule.permission).collect();
        self.check_additions(group, kept, changes.iter().map(|(_, request)| request))?;
        for (rule, request) in changes {
            let rule = self.group(id).rules.iter_mut().find(|it| it.id == rule).unwrap();
            rule.permission = request.permission;
            rule.description = request.description.filter(|text| !text.is_empty());
        }
        Ok(())
    }

    pub fn set_descriptions(
        &mut self,
        id: &str,
        egress: bool,
        rules: &[(String, Option<String>)],
    ) -> Answer<()> {
        let group = self.find_group(id)?;
        let change = |(rule, description): &(String, Option<String>)| {
            let permission = rule_of(group, rule)?.permission.clone();
            if permission.egress != egress {
                return Err(no_rule(rule));
            }
            Ok((
                rule.clone(),
                RuleRequest { permission, description: description.clone(), peer_account: None },
            ))
        };
        self.modify(id, &rules.iter().map(change).collect::<Answer<Vec<_>>>()?)
    }

    pub fn create_tags(&mut self, resources: &[String], tags: &Tags) -> Answer<()> {
        if tags.is_empty() {
            return Err(Refusal::missing("tagSet"));
        }
        let mut found = self.tags_of(resources)?;
        found.iter().try_for_each(|old| check_tags(old, tags))?;
        for old in &mut found {
            old.extend(tags.clone());
        }
        Ok(())
    }

    /// A key without a value deletes any value, and no key at all deletes every tag.
    pub fn delete_tags(
        &mut self,
        resources: &[String],
        keys: &[(String, Option<String>)],
    ) -> Answer<()> {
        for tags in self.tags_of(resources)? {
            tags.retain(|key, value| {
                let named = |(it, only): &(String, Option<String>)| {
                    it == key && only.as_ref().is_none_or(|only| only == value)
                };
                key.starts_with("aws:") || !(keys.is_empty() || keys.iter().any(named))
            });
        }
        Ok(())
    }

    pub fn create_group(
        &mut self,
        vpc: &str,
        name: &str,
        description: &str,
        tags: Tags,
    ) -> Answer<String> {
        let allowed =
            |it: char| it.is_ascii_alphanumeric() || " ._-:/()#,@[]+=&;{}!$*".contains(it);
        let valid = |text: &str| (1..=255).contains(&text.len()) && text.chars().all(allowed);
        if !valid(name) || name.starts_with("sg-") || !valid(description) {
            return Err(Refusal::invalid("Invalid security group name or description."));
        }
        check_tags(&Tags::new(), &tags)?;
        if self.groups.values().any(|it| it.vpc == vpc && it.name.eq_ignore_ascii_case(name)) {
            let message = format!("The security group '{name}' already exists for VPC '{vpc}'");
            return Err(Refusal::new("InvalidGroup.Duplicate", message));
        }
        let id = self.add_group_in(vpc, name);
        self.group(&id).description = description.into();
        self.group(&id).tags = tags;
        self.open_egress(&id);
        Ok(id)
    }

    pub fn delete_group(&mut self, id: &str) -> Answer<()> {
        let vpc = &self.find_group(id)?.vpc;
        let carried = self.interfaces.values().any(|interface| interface.groups.contains(id));
        let others = self.groups.values().filter(|other| other.id != id && other.vpc == *vpc);
        if carried || others.flat_map(|it| &it.rules).any(|rule| rule.permission.peer == id) {
            let message = format!("resource {id} has a dependent object");
            return Err(Refusal::new("DependencyViolation", message));
        }
        self.groups.remove(id);
        Ok(())
    }

    /// Replaces the interface's whole list.
    pub fn set_groups(&mut self, id: &str, groups: BTreeSet<String>) -> Answer<()> {
        let interface = self.interfaces.get(id).ok_or_else(|| no_interface(id))?;
        let vpc = &interface.vpc;
        if self.is_operated(interface) {
            return Err(Refusal::new("OperationNotPermitted", "AWS operates this interface."));
        }
        if groups.is_empty() {
            return Err(Refusal::new("InvalidParameterCombination", "No attributes specified."));
        }
        for group in &groups {
            self.group_in(vpc, group)?;
        }
        if groups.len() > self.groups_per_interface {
            let message = "The maximum number of security groups per interface has been reached.";
            return Err(Refusal::new("SecurityGroupsPerInterfaceLimitExceeded", message));
        }
        self.interfaces.get_mut(id).unwrap().groups = groups;
        Ok(())
    }

    /// What a permission counts in the IPv4 and the IPv6 pool of its direction.
    pub fn weights(&self, permission: &Permission) -> [usize; 2] {
        match permission.peer_kind() {
            PeerKind::Ipv4 => [1, 0],
            PeerKind::Ipv6 => [0, 1],
            PeerKind::Group => [1, 1],
            PeerKind::PrefixList => {
                [self.prefix_lists.get(&permission.peer).map_or(1, |it| it.weight); 2]
            }
        }
    }

    fn check_additions<'a>(
        &self,
        group: &Group,
        mut all: Vec<&'a Permission>,
        requests: impl Iterator<Item = &'a RuleRequest>,
    ) -> Answer<()> {
        let kept = all.len();
        for request in requests {
            request.check_description()?;
            self.check_peer(group, request)?;
            let permission = &request.permission;
            match all.iter().position(|it| *it == permission) {
                Some(index) if index < kept => {
                    let message = format!("the specified rule \"{permission}\" already exists");
                    return Err(Refusal::new("InvalidPermission.Duplicate", message));
                }
                Some(_) => {
                    return Err(Refusal::invalid(
                        "The same permission must not appear multiple times",
                    ));
                }
                None => all.push(permission),
            }
        }
        let quota = group.max_rules.unwrap_or(self.rules_per_group);
        for (egress, family) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
            let count = |permissions: &[&Permission]| -> usize {
                let pool = permissions.iter().filter(|it| it.egress == egress);
                pool.map(|it| self.weights(it)[family]).sum()
            };
            if count(&all[kept..]) > 0 && count(&all) > quota {
                let message = "The maximum number of rules per security group has been reached.";
                return Err(Refusal::new("RulesPerSecurityGroupLimitExceeded", message));
            }
        }
        Ok(())
    }

    fn check_peer(&self, group: &Group, request: &RuleRequest) -> Answer<()> {
        let peer = &request.permission.peer;
        let elsewhere = request.peer_account.as_ref().filter(|account| **account != self.account);
        match request.permission.peer_kind() {
            PeerKind::PrefixList if !self.prefix_lists.contains_key(peer) => {
                Err(no_prefix_list(peer))
            }
            PeerKind::Group if elsewhere.is_none() => self.group_in(&group.vpc, peer),
            PeerKind::Group if self.peered_groups.get(peer) != elsewhere => {
                let message = format!("The security group '{peer}' does not exist");
                Err(Refusal::new("InvalidGroup.NotFound", message))
            }
            _ => Ok(()),
        }
    }

    fn group_in(&self, vpc: &str, id: &str) -> Answer<()> {
        if self.find_group(id)?.vpc == vpc {
            return Ok(());
        }
        let message = "You have specified two resources that belong to different networks.";
        Err(Refusal::new("InvalidGroup.NotFound", message))
    }

    fn tags_of(&mut self, resources: &[String]) -> Answer<Vec<&mut Tags>> {
        if !(1..=MAX_RESOURCES_TAGGED).contains(&resources.len()) {
            return Err(Refusal::invalid("A call takes from 1 to 1000 resources."));
        }
        let mut wanted: BTreeSet<&String> = resources.iter().collect();
        let mut found = Vec::new();
        for Group { id, tags, rules, .. } in self.groups.values_mut() {
            let rules = rules.iter_mut().map(|rule| (&rule.id, &mut rule.tags));
            let all = rules.chain([(&*id, tags)]);
            found.extend(all.filter(|(id, _)| wanted.remove(id)).map(|(_, tags)| tags));
        }
        match wanted.first() {
            None => Ok(found),
            Some(id) if id.starts_with("sgr-") => Err(no_rule(id)),
            Some(id) => {
                Err(Refusal::new("InvalidGroup.NotFound", format!("'{id}' does not exist")))
            }
        }
    }
}

fn well_formed(id: &str, prefix: &str) -> bool {
    let hex = |byte: u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    id.strip_prefix(prefix).is_some_and(|rest| !rest.is_empty() && rest.bytes().all(hex))
}

fn rule_of<'a>(group: &'a Group, id: &str) -> Answer<&'a Rule> {
    group.rules.iter().find(|rule| rule.id == id).ok_or_else(|| no_rule(id))
}

fn check_tags(old: &Tags, new: &Tags) -> Answer<()> {
    for (key, value) in new {
        if !(1..=128).contains(&key.chars().count())
            || key.starts_with("aws:")
            || value.chars().count() > 256
        {
            return Err(Refusal::invalid(format!("The tag '{key}' is not valid.")));
        }
    }
    let others = old.keys().filter(|key| !key.starts_with("aws:") && !new.contains_key(*key));
    if others.count() + new.len() > MAX_TAGS {
        return Err(Refusal::new(
            "TagLimitExceeded",
            "The maximum number of tags has been reached.",
        ));
    }
    Ok(())
}

pub fn no_rule(id: &str) -> Refusal {
    let message = format!("The security group rule ID '{id}' does not exist");
    Refusal::new("InvalidSecurityGroupRuleId.NotFound", message)
}

pub fn no_interface(id: &str) -> Refusal {
    let message = format!("The networkInterface ID '{id}' does not exist");
    Refusal::new("InvalidNetworkInterfaceID.NotFound", message)
}

pub fn no_prefix_list(id: &str) -> Refusal {
    let message = format!("The prefix list ID '{id}' does not exist");
    Refusal::new("InvalidPrefixListID.NotFound", message)
}
