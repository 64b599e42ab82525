//! Each read, on its own: a pass stops at the first that is denied, and would hide the rest.

use std::collections::BTreeSet;
use std::fmt::Display;

use futures::future::join_all;

use super::{Check, Doctor};
use crate::aws::{Api, Cloud, GroupFilter, InterfaceFilter, ListFilter, Reply, all_pages};
use crate::model::{ClusterName, FailureKind, PrefixList, Snapshot, Tags};
use crate::report::RegionReport;

/// IAM has no resources for a listing.
const ANY: &str = "*";

impl Doctor<'_> {
    pub(super) fn read<T>(&self, api: Api, resource: impl Display, reply: Reply<T>) -> Check {
        Check::new(
            api,
            resource,
            reply.map(drop),
            [self.policy.allowing(api, None, &Tags::default())],
        )
    }

    pub(super) async fn reads(&self, cloud: &impl Cloud, region: &RegionReport) -> Vec<Check> {
        let listed =
            all_pages(Api::ListClusters.action(), async |it| cloud.clusters(it).await).await;
        let written = self.config.clusters.iter().filter(|it| !it.is_glob());
        let written = written.map(|it| ClusterName::new(it.as_str()));
        let mut names: BTreeSet<_> =
            listed.as_ref().map_or_else(|_| written.collect(), |it| it.iter().cloned().collect());
        names.retain(|it| {
            self.config.clusters.matches(it.as_str()) && self.options.clusters.admits(it.as_str())
        });
        let snapshots =
            || region.clusters.iter().filter_map(|it| Some(&*it.state.as_ref()?.snapshot));

        let mut checks = vec![self.read(Api::ListClusters, ANY, listed)];
        let of_clusters = names
            .iter()
            .map(|name| self.cluster(cloud, name, snapshots().find(|it| it.cluster.name == *name)));
        checks.extend(join_all(of_clusters).await.concat());

        let s3 = PrefixList::names_for("aws/s3", &region.target.region);
        let lists = cloud.prefix_lists(ListFilter::Names(&s3), None).await;
        let rules = snapshots().flat_map(|it| it.rules.values()).flat_map(|it| it.iter());
        let in_use = rules.filter_map(|it| it.permission.peer.prefix_list());
        let list =
            in_use.chain(lists.iter().flat_map(|it| &it.items).map(|it| &it.id)).next().cloned();
        checks.extend([
            self.read(
                Api::DescribeSecurityGroups,
                ANY,
                cloud.groups(GroupFilter::Attached, None).await,
            ),
            self.read(Api::DescribeSecurityGroupRules, ANY, cloud.rules(None, None).await),
            self.read(
                Api::DescribeNetworkInterfaces,
                ANY,
                cloud.interfaces(InterfaceFilter::Vpcs(None), None).await,
            ),
            self.read(Api::DescribeInstances, ANY, cloud.instances(None, None).await),
            self.read(Api::DescribeManagedPrefixLists, ANY, lists),
            match list {
                Some(id) => self.read(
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

    async fn cluster(
        &self,
        cloud: &impl Cloud,
        name: &ClusterName,
        snapshot: Option<&Snapshot>,
    ) -> Vec<Check> {
        let described = cloud.cluster(name).await;
        if described.as_ref().is_err_and(|it| it.kind == FailureKind::NotFound) {
            // With several regions or accounts, a cluster is in only some of them.
            return Vec::new();
        }
        let listed =
            all_pages(Api::ListNodegroups.action(), async |it| cloud.node_groups(name, it).await)
                .await;
        let first = listed.iter().flatten().min().cloned();
        let mut checks = vec![
            self.read(Api::DescribeCluster, name, described),
            self.read(Api::ListNodegroups, name, listed),
        ];
        let Some(first) = first else {
            checks.push(Check::not_tried(
                Api::DescribeNodegroup.action(),
                format!("{name} shows no managed node group"),
            ));
            return checks;
        };
        let described = cloud.node_group(name, &first).await;
        let known = snapshot.into_iter().flat_map(|it| &it.cluster.node_groups);
        // A version that has been deleted is the pass's to report.
        let mut templates =
            known.filter_map(|it| it.launch_template.as_ref()).filter(|it| it.groups.is_some());
        let of_the_first = described
            .as_ref()
            .ok()
            .filter(|_| snapshot.is_none())
            .and_then(|it| it.launch_template.as_ref());
        let template = templates.next().or(of_the_first).cloned();
        checks.push(self.read(Api::DescribeNodegroup, format!("{name}/{first}"), described));
        let api = Api::DescribeLaunchTemplateVersions;
        checks.push(match template {
            Some(template) => self.read(api, ANY, cloud.template_groups(&template).await),
            None => Check::not_tried(api.action(), format!("{name} shows no launch template")),
        });
        checks
    }
}
