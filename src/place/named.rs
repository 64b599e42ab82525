//! Rules with `security_group`: on a group that they name, whatever nodes there are.

use super::expand::{Applied, Expansion, Item};
use super::{Cause, Extent, Situation};
use crate::config::NamedGroup;
use crate::model::{GroupId, Peer};
use crate::topology::belongs_to_cluster;
use crate::topology::named::{self, Unusable};

impl<'a> Expansion<'a, '_> {
    pub(super) fn on_named_group(&mut self, applied: &Applied<'a>, named: &NamedGroup) {
        let (Situation { config, snapshot, .. }, Applied { rule, peers, .. }) =
            (self.situation, applied);
        let group = match named::find(snapshot, config, named) {
            Ok(group) => group,
            Err(why) => {
                let extent = match &why {
                    Unusable::NoConsent(group, _) => Extent::Group(group.clone()),
                    Unusable::NotFound(_) => Extent::SomeNamedGroup,
                };
                return self.lack(
                    rule,
                    None,
                    &extent,
                    peers.found.len(),
                    &Cause::Unusable(named.clone(), why),
                );
            }
        };
        let extent = Extent::Group(group.clone());
        if let Some(cause) =
            self.foreign_peer(applied, group).filter(|_| *named != NamedGroup::Cluster)
        {
            return self.lack(rule, None, &extent, peers.found.len(), &cause);
        }
        self.lack_peers(rule, peers, None, &extent);
        for item in Item::all(rule, &peers.found, None) {
            match self.breach(item, group) {
                None => self.want(item, group),
                Some(cause) => {
                    self.keep_if_there(item, group);
                    self.placement.gaps.push(item.lacking(extent.clone(), 1, cause));
                }
            }
        }
        for item in Item::all(rule, &peers.lingering, None) {
            self.linger(item, group);
        }
    }

    /// The keeper's consent is to admit the cluster, and not whomever the configuration likes.
    fn foreign_peer(&self, applied: &Applied<'a>, holder: &GroupId) -> Option<Cause> {
        let Situation { snapshot, topology, .. } = self.situation;
        applied.peers.found.iter().find_map(|it| {
            let Some(Peer::Group(id)) = &it.peer else { return None };
            let is_ours = matches!(id, GroupId::Planned(_)) || topology.is_the_clusters(id) || belongs_to_cluster(snapshot, &snapshot.cluster, id);
            (!is_ours).then(|| Cause::PeerUnresolved {
                origin: it.declared.origin.clone(),
                why: format!("is not put on the outside group {holder}: its peer {id} is none of the cluster's groups"),
                fix: "leave that peer to the group's keeper".into(),
            })
        })
    }
}
