//! Tries each read separately. A pass stops at the first read that is denied, and so would hide the others.

use std::collections::BTreeSet;
use std::fmt::Display;

use futures::future::join_all;

use super::{Check, Doctor};
use crate::aws::{Api, Cloud, GroupFilter, InterfaceFilter, ListFilter, Reply, all_pages};
use crate::model::{ClusterName, FailureKind, PrefixList, Snapshot, Tags};
use crate::report::RegionReport;

/// IAM does not check a listing against any particular resource.
const ANY: &str = "*";

impl Doctor<'_> {
    pub(super) fn read_check<T>(&self, api: Api, resource: impl Display, reply: Reply<T>) -> Check {
        Check::new(
            api,
            resource,
            reply.map(drop),
            [self.policy.allowing(api, None, &Tags::default())],
        )
    }

    pub(super) async fn check_reads(
        &self,
        cloud: &impl Cloud,
        region: &RegionReport,
    ) -> Vec<Check> {
        let listed =
            all_pages(Api::ListClusters.action(), async |token| cloud.clusters(token).await).await;
        let mut names: BTreeSet<_> = if let Ok(listed) = &listed {
            listed.iter().cloned().collect()
        } else {
            // Without the listing, only the clusters that the configuration names exactly can be tried.
            let exact = self.config.clusters.iter().filter(|pattern| !pattern.is_glob());
            exact.map(|pattern| ClusterName::new(pattern.as_str())).collect()
        };
        names.retain(|name| {
            self.config.clusters.matches(name.as_str())
                && self.options.clusters.admits(name.as_str())
        });
        let snapshots = || {
            region.clusters.iter().filter_map(|cluster| Some(&*cluster.state.as_ref()?.snapshot))
        };

        let mut checks = vec![self.read_check(Api::ListClusters, ANY, listed)];
        let of_clusters = names.iter().map(|name| {
            self.check_cluster_reads(
                cloud,
                name,
                snapshots().find(|snapshot| snapshot.cluster.name == *name),
            )
        });
        checks.extend(join_all(of_clusters).await.concat());

        let s3 = PrefixList::names_for("aws/s3", &region.target.region);
        let lists = cloud.prefix_lists(ListFilter::Names(&s3), None).await;
        let rules =
            snapshots().flat_map(|snapshot| snapshot.rules.values()).flat_map(|rules| rules.iter());
        let in_use = rules.filter_map(|rule| rule.permission.peer.prefix_list());
        let list = in_use
            .chain(lists.iter().flat_map(|page| &page.items).map(|list| &list.id))
            .next()
            .cloned();
        checks.extend([
            self.read_check(
                Api::DescribeSecurityGroups,
                ANY,
                cloud.groups(GroupFilter::Attached, None).await,
            ),
            self.read_check(Api::DescribeSecurityGroupRules, ANY, cloud.rules(None, None).await),
            self.read_check(
                Api::DescribeNetworkInterfaces,
                ANY,
                cloud.interfaces(InterfaceFilter::Vpcs(None), None).await,
            ),
            self.read_check(Api::DescribeInstances, ANY, cloud.instances(None, None).await),
            self.read_check(Api::DescribeManagedPrefixLists, ANY, lists),
            match list {
                Some(id) => self.read_check(
                    Api::GetManagedPrefixListEntries,
                    &id,
                    cloud.prefix_list_entries(&id, None).await,
                ),
                None => Check::not_tried(
                    Api::GetManagedPrefixListEntries.action(),
                    "no rule has a prefix list",
                ),
            },
        ]);
        checks
    }

    async fn check_cluster_reads(
        &self,
        cloud: &impl Cloud,
        name: &ClusterName,
        snapshot: Option<&Snapshot>,
    ) -> Vec<Check> {
        let described = cloud.cluster(name).await;
        if described.as_ref().is_err_and(|failure| failure.kind == FailureKind::NotFound) {
            // With several regions or accounts, a cluster is in only some of them.
            return Vec::new();
        }
        let listed = all_pages(Api::ListNodegroups.action(), async |token| {
            cloud.node_groups(name, token).await
        })
        .await;
        let first = listed.iter().flatten().min().cloned();
        let mut checks = vec![
            self.read_check(Api::DescribeCluster, name, described),
            self.read_check(Api::ListNodegroups, name, listed),
        ];
        let Some(first) = first else {
            checks.push(Check::not_tried(
                Api::DescribeNodegroup.action(),
                format!("{name} shows no managed node group"),
            ));
            return checks;
        };
        let described = cloud.node_group(name, &first).await;
        let template = match snapshot {
            Some(snapshot) => {
                let node_groups = snapshot.cluster.node_groups.iter();
                let mut templates = node_groups.filter_map(|group| group.launch_template.as_ref());
                // A template version that has been deleted is skipped, as the pass reports it.
                templates.find(|template| template.groups.is_some()).cloned()
            }
            None => described.as_ref().ok().and_then(|group| group.launch_template.clone()),
        };
        checks.push(self.read_check(Api::DescribeNodegroup, format!("{name}/{first}"), described));
        let api = Api::DescribeLaunchTemplateVersions;
        checks.push(match template {
            Some(template) => self.read_check(api, ANY, cloud.template_groups(&template).await),
            None => Check::not_tried(api.action(), format!("{name} shows no launch template")),
        });
        checks
    }
}
