//! Whose claims a rule has, as one owner and cluster see them.

use super::Situation;
use crate::model::{Claim, Claimant, ClusterName, Interface, LiveRule, Source};

/// The claims on one rule. "Ours" are this owner's, for this cluster.
#[derive(Clone, Debug, Default)]
pub struct Claims {
    /// Sorted by source. One that has expired reads as released.
    ours: Vec<(Source, Claim)>,
    /// A claim that is not ours stands.
    pub others_want_it: bool,
    /// No claim stands, and at least one ran out.
    pub has_expired: bool,
    /// One of ours is a grant whose time has passed.
    has_expired_grant: bool,
}

impl Situation<'_> {
    pub fn claims(self, rule: &LiveRule) -> Claims {
        let mut claims = Claims::default();
        let mut some_ran_out = false;
        for (claimant, claim) in rule.tags.claims() {
            let stands = claim.stands(self.now);
            let is_ours = claimant.owner == self.config.owner.as_str()
                && claimant.is_for(&self.snapshot.cluster.name);
            if let Some(source) = claimant.source.filter(|_| is_ours) {
                claims.ours.push((source, if stands { claim } else { Claim::Released }));
                claims.has_expired_grant |= claim.is_grant() && !stands;
            } else {
                claims.others_want_it |= stands && !self.is_ours_for_a_deleted_cluster(&claimant);
            }
            some_ran_out |= claim.has_expired(self.now);
        }
        claims.ours.sort();
        claims.has_expired =
            some_ran_out && !claims.others_want_it && claims.standing().next().is_none();
        claims
    }

    /// A control plane's interfaces are a second witness, should the list of clusters be short.
    fn is_ours_for_a_deleted_cluster(self, claimant: &Claimant<'_>) -> bool {
        let Self { config, snapshot, .. } = self;
        let mut control_planes = snapshot.seen_interfaces().filter_map(Interface::control_plane_of);
        claimant.owner == config.owner.as_str()
            && !claimant.is_for(&snapshot.cluster.name)
            && !snapshot.listed.iter().any(|name| claimant.is_for(name))
            && !control_planes.any(|name| claimant.is_for(&ClusterName::new(name)))
    }
}

impl Claims {
    pub fn of(&self, source: Source) -> Option<Claim> {
        self.ours().find(|(its, _)| *its == source).map(|(_, claim)| claim)
    }

    /// Ours, whether or not they stand.
    pub fn ours(&self) -> impl Iterator<Item = (Source, Claim)> {
        self.ours.iter().copied()
    }

    /// Ours that keep the rule open.
    pub fn standing(&self) -> impl Iterator<Item = (Source, Claim)> {
        self.ours().filter(|(_, claim)| *claim != Claim::Released)
    }

    /// The source's claim, if it stands and a file's rule made it.
    pub fn declared_by(&self, source: Source) -> Option<Claim> {
        self.of(source).filter(|claim| matches!(claim, Claim::Permanent | Claim::Until(_)))
    }

    /// The sources that have such a claim.
    pub fn declaring(&self) -> impl Iterator<Item = Source> {
        self.ours().map(|(source, _)| source).filter(|source| self.declared_by(*source).is_some())
    }

    /// Whether a claim of ours stands that a file's rule made.
    pub fn is_declared(&self) -> bool {
        self.declaring().next().is_some()
    }

    /// Whether a grant of ours stands, or has expired and left the rule open.
    pub fn is_granted(&self) -> bool {
        self.grant().is_some() || (self.has_expired && self.has_expired_grant)
    }

    /// The longest of our standing grants.
    pub fn grant(&self) -> Option<Claim> {
        self.standing()
            .map(|(_, claim)| claim)
            .filter(|claim| claim.is_grant())
            .reduce(Claim::or_longer)
    }
}
