//! EC2's reads.

use std::collections::BTreeMap;

use super::ec2_shapes as shapes;
use super::query::{Filters, Query, tag_field};
use super::xml::Xml;
use crate::sim::paging::Pager;
use crate::sim::{
    Answer, Call, Group, Interface, Refusal, Region, no_interface, no_prefix_list, no_rule,
};

pub fn answer(region: &Region, call: &Call, pager: &Pager, xml: &mut Xml) -> Answer<()> {
    let read = Read { region, query: Query::of(call), pager };
    let next = match call.operation() {
        "DescribeSecurityGroups" => read.groups(xml),
        "DescribeSecurityGroupRules" => read.rules(xml),
        "DescribeLaunchTemplateVersions" => read.template_versions(xml),
        "DescribeManagedPrefixLists" => read.prefix_lists(xml),
        "GetManagedPrefixListEntries" => read.prefix_list_entries(xml),
        "DescribeNetworkInterfaces" => read.interfaces(xml),
        "DescribeInstances" => read.instances(xml),
        _ => Err(super::unknown(call)),
    }?;
    xml.optional("nextToken", next.as_deref());
    Ok(())
}

struct Read<'a> {
    region: &'a Region,
    query: Query<'a>,
    pager: &'a Pager,
}

/// The token of the next page.
type Next = Answer<Option<String>>;

impl Read<'_> {
    fn groups(&self, xml: &mut Xml) -> Next {
        let known = [
            "group-id",
            "group-name",
            "vpc-id",
            "owner-id",
            "tag:",
            "tag-key",
            "ip-permission.group-id",
            "egress.ip-permission.group-id",
        ];
        let filters = Filters::read(&self.query, &known)?;
        let (ids, size) = self.ids_or_size("GroupId", |id| self.region.find_group(id).map(drop))?;
        let groups = self.region.groups.values().filter(|group| {
            let peers = |egress| {
                let rules = group.rules.iter().filter(|rule| rule.permission.egress == egress);
                rules.map(|rule| rule.permission.peer.as_str()).collect()
            };
            among(&ids, &group.id)
                && filters.pass(|name| {
                    Some(match name {
                        "group-id" => vec![&group.id],
                        "group-name" => vec![&group.name],
                        "vpc-id" => vec![&group.vpc],
                        "owner-id" => vec![&self.region.account],
                        "ip-permission.group-id" => peers(false),
                        "egress.ip-permission.group-id" => peers(true),
                        _ => tag_field(&group.tags, name),
                    })
                })
        });
        let (groups, next) = self.pager.page(groups, |group| &group.id, size)?;
        xml.list("securityGroupInfo", groups, |xml, group| shapes::group(xml, self.region, group));
        Ok(next)
    }

    fn rules(&self, xml: &mut Xml) -> Next {
        let filters = Filters::read(&self.query, &["group-id", "security-group-rule-id", "tag:"])?;
        let groups = || self.region.groups.values();
        let (ids, size) = self.ids_or_size("SecurityGroupRuleId", |id| {
            let exists = groups().flat_map(|group| &group.rules).any(|rule| rule.id == id);
            exists.then_some(()).ok_or_else(|| no_rule(id))
        })?;
        let chosen =
            |group: &&Group| filters.pass(|name| (name == "group-id").then(|| vec![&*group.id]));
        let rules = groups()
            .filter(chosen)
            .flat_map(|group| group.rules.iter().map(move |rule| (group, rule)));
        let rules = rules.filter(|(_, rule)| {
            among(&ids, &rule.id)
                && filters.pass(|name| match name {
                    "group-id" => None,
                    "security-group-rule-id" => Some(vec![&rule.id]),
                    _ => Some(tag_field(&rule.tags, name)),
                })
        });
        let (rules, next) = self.pager.page(rules, |(_, rule)| &rule.id, size)?;
        xml.list("securityGroupRuleSet", rules, |xml, (group, rule)| {
            shapes::rule(xml, self.region, &group.id, rule);
        });
        Ok(next)
    }

    fn template_versions(&self, xml: &mut Xml) -> Next {
        let mut all = self.region.templates.iter();
        let (found, code) =
            match (self.query.get("LaunchTemplateId"), self.query.get("LaunchTemplateName")) {
                (Some(id), None) => {
                    (all.find(|(it, _)| *it == id), "InvalidLaunchTemplateId.NotFound")
                }
                (None, Some(name)) => (
                    all.find(|(_, it)| it.name == name),
                    "InvalidLaunchTemplateName.NotFoundException",
                ),
                _ => {
                    let message = "Give either the launch template's ID or its name.";
                    return Err(Refusal::new("InvalidParameterCombination", message));
                }
            };
        let (id, template) =
            found.ok_or_else(|| Refusal::new(code, "The launch template does not exist."))?;
        let mut asked = self.query.texts("LaunchTemplateVersion");
        if asked.is_empty() {
            asked.extend(template.versions.keys().map(ToString::to_string));
        }
        let versions = asked.iter().map(|asked| {
            let found = match asked.as_str() {
                "$Latest" => template.versions.last_key_value(),
                "$Default" => template.versions.first_key_value(),
                number => {
                    number.parse().ok().and_then(|it: usize| template.versions.get_key_value(&it))
                }
            };
            let message = format!("Could not find launch template version {asked} of {id}");
            let missing = Refusal::new("InvalidLaunchTemplateId.VersionNotFound", message);
            Ok((asked, found.ok_or(missing)?))
        });
        let versions = versions.collect::<Answer<Vec<_>>>()?;
        let (versions, next) = self.pager.page(versions, |(asked, _)| asked, None)?;
        xml.list("launchTemplateVersionSet", versions, |xml, (_, (number, version))| {
            xml.text("launchTemplateId", id);
            xml.text("launchTemplateName", &template.name);
            xml.value("versionNumber", number);
            xml.within("launchTemplateData", |xml| shapes::template_data(xml, version));
        });
        Ok(next)
    }

    fn prefix_lists(&self, xml: &mut Xml) -> Next {
        let filters = Filters::read(&self.query, &["prefix-list-id", "prefix-list-name"])?;
        let (all, ids) = (&self.region.prefix_lists, self.query.texts("PrefixListId"));
        if let Some(id) = ids.iter().find(|id| !all.contains_key(*id)) {
            return Err(no_prefix_list(id));
        }
        let lists = all.iter().filter(|(id, list)| {
            let field = |name: &str| {
                Some(vec![if name == "prefix-list-id" { id.as_str() } else { &list.name }])
            };
            among(&ids, id) && filters.pass(field)
        });
        let (lists, next) = self.pager.page(lists, |(id, _)| id, self.prefix_page_size()?)?;
        xml.list("prefixListSet", lists, |xml, (id, list)| {
            shapes::prefix_list(xml, self.region, id, list);
        });
        Ok(next)
    }

    fn prefix_list_entries(&self, xml: &mut Xml) -> Next {
        let id = self.query.require("PrefixListId")?;
        let list = self.region.prefix_lists.get(id).ok_or_else(|| no_prefix_list(id))?;
        let (entries, next) = self.pager.page(&list.entries, |it| it, self.prefix_page_size()?)?;
        xml.list("entrySet", entries, |xml, entry| xml.text("cidr", entry));
        Ok(next)
    }

    fn interfaces(&self, xml: &mut Xml) -> Next {
        let known = ["network-interface-id", "group-id", "vpc-id", "attachment.instance-id"];
        let filters = Filters::read(&self.query, &known)?;
        let all = &self.region.interfaces;
        let (ids, size) = self.ids_or_size("NetworkInterfaceId", |id| {
            all.get(id).map(drop).ok_or_else(|| no_interface(id))
        })?;
        let interfaces = all.values().filter(|it| {
            among(&ids, &it.id)
                && (self.shows_operated(&ids) || !self.region.is_operated(it))
                && filters.pass(|name| {
                    Some(match name {
                        "network-interface-id" => vec![&it.id],
                        "group-id" => it.groups.iter().map(String::as_str).collect(),
                        "vpc-id" => vec![&it.vpc],
                        _ => it.instance.as_deref().into_iter().collect(),
                    })
                })
        });
        let (interfaces, next) = self.pager.page(interfaces, |it| &it.id, size)?;
        xml.list("networkInterfaceSet", interfaces, |xml, it| {
            shapes::interface(xml, self.region, it);
        });
        Ok(next)
    }

    fn instances(&self, xml: &mut Xml) -> Next {
        let known = ["instance-id", "instance-state-name", "vpc-id", "tag:", "tag-key"];
        let filters = Filters::read(&self.query, &known)?;
        let all = &self.region.instances;
        let (ids, size) = self.ids_or_size("InstanceId", |id| {
            let message = format!("The instance ID '{id}' does not exist");
            all.get(id).map(drop).ok_or(Refusal::new("InvalidInstanceID.NotFound", message))
        })?;
        let instances = all.values().filter(|it| {
            among(&ids, &it.id)
                && (self.shows_operated(&ids) || !it.operated)
                && filters.pass(|name| {
                    Some(match name {
                        "instance-id" => vec![&it.id],
                        "instance-state-name" => vec![&it.state],
                        "vpc-id" if it.state == "terminated" => Vec::new(),
                        "vpc-id" => vec![&it.vpc],
                        _ => tag_field(&it.tags, name),
                    })
                })
        });
        let (instances, next) = self.pager.page(instances, |it| &it.id, size)?;
        let mut attached = BTreeMap::<_, Vec<&Interface>>::new();
        for interface in self.region.interfaces.values() {
            attached.entry(interface.instance.as_ref()).or_default().push(interface);
        }
        xml.list("reservationSet", instances, |xml, instance| {
            let interfaces = attached.remove(&Some(&instance.id)).unwrap_or_default();
            xml.text("ownerId", &self.region.account);
            xml.list("instancesSet", [instance], |xml, it| {
                shapes::instance(xml, self.region, it, &interfaces);
            });
        });
        Ok(next)
    }

    fn shows_operated(&self, ids: &[String]) -> bool {
        !ids.is_empty() || self.query.get("IncludeManagedResources") == Some("true")
    }

    /// A list of ids, each of which must exist, or a page size. EC2 refuses both at once.
    fn ids_or_size(
        &self,
        name: &str,
        exists: impl Fn(&str) -> Answer<()>,
    ) -> Answer<(Vec<String>, Option<usize>)> {
        let (ids, size) = (self.query.texts(name), self.query.number("MaxResults")?);
        if size.is_some_and(|size| !(5..=1000).contains(&size)) {
            return Err(Refusal::invalid("MaxResults must be between 5 and 1000."));
        }
        if size.is_some() && !ids.is_empty() {
            let message =
                format!("The parameter {name} cannot be used with the parameter MaxResults");
            return Err(Refusal::new("InvalidParameterCombination", message));
        }
        ids.iter().try_for_each(|id| exists(id))?;
        Ok((ids, size))
    }

    fn prefix_page_size(&self) -> Answer<Option<usize>> {
        super::page_size(self.query.get("MaxResults"), 100, "InvalidParameterValue")
    }
}

/// An empty list of ids asks for everything.
fn among(ids: &[String], id: &String) -> bool {
    ids.is_empty() || ids.contains(id)
}
