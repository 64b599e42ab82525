//! The first owner's connections and teams, and what the teams do in Kubernetes.

use super::super::connections::{Bounds, DeclaredConnection, End};
use super::super::events::{DATABASE, Event};
use super::super::history::Operation;
use super::{Generator, NETWORKS, SELECTORS, strings};

const TEAMS: [&str; 2] = ["pay", "shop"];
/// Rules have these too, so that a team and the platform often want the same one.
const PORTS: [(i32, i32); 6] =
    [(22, 22), (443, 443), (5432, 5432), (5432, 5432), (5000, 6000), (10250, 10250)];

impl Generator {
    pub(super) fn first_teams(&mut self) {
        let mut settings = self.owners[0].settings.clone();
        // So high that a team can reach it in a group of a few rules.
        settings.reserve = self.pick(&[None, None, Some(57)]);
        self.configure(0, settings);
        if self.has_kubernetes {
            self.happen(Event::DefineConnections);
        }
        for team in TEAMS {
            self.set_bounds(team);
            for _ in 0..2 {
                self.edit_connection(Some(team), 100);
            }
        }
        self.edit_connection(None, 60);
    }

    pub(super) fn edit_teams(&mut self) {
        let (owner, team) = (self.owners[0].name.clone(), self.pick(&TEAMS));
        match self.rng.u8(..100) {
            0..15 => self.set_bounds(team),
            15..20 => self.push(Operation::SetBounds { owner, team: team.into(), bounds: None }),
            20..35 => {
                let is_broken = self.chance(60);
                self.push(Operation::BreakTeamFile { owner, team: team.into(), is_broken });
            }
            35..45 if self.has_kubernetes => {
                let event = self.pick(&[Event::DefineConnections, Event::DeleteDefinition]);
                self.happen(event);
            }
            45..60 => self.edit_connection(None, 60),
            _ => self.edit_connection(Some(team), 65),
        }
    }

    fn set_bounds(&mut self, team: &str) {
        let bounds = Bounds {
            node_groups: strings(self.pick(&[&["*"][..], &["*"], &SELECTORS, &SELECTORS[..2]])),
            security_groups: Vec::from_iter(self.chance(85).then(|| DATABASE.into())),
            networks: strings(self.pick(&[&NETWORKS[..1], &NETWORKS[1..], &NETWORKS[2..3]])),
            last_port: self.pick(&[443, 5432, 65535, 65535, 65535]),
            max_rules: self.pick(&[Some(1), Some(2), None, None, None]),
            allow_shared: self.chance(35),
        };
        let owner = self.owners[0].name.clone();
        self.push(Operation::SetBounds { owner, team: team.into(), bounds: Some(bounds) });
    }

    /// Declares one, so many times in a hundred. Otherwise it deletes one.
    fn edit_connection(&mut self, team: Option<&str>, percent: u8) {
        let name = format!("c{}", self.rng.u8(..3));
        let connection = self.chance(percent).then(|| self.connection());
        if let Some(team) = team.filter(|_| self.has_kubernetes && self.chance(50)) {
            let connection = connection.map(|it| DeclaredConnection { lasts: None, ..it });
            self.happen(Event::SetConnection { key: format!("{team}/{name}"), connection });
        } else {
            let (owner, team) = (self.owners[0].name.clone(), team.map(Into::into));
            self.push(Operation::Connect { owner, team, name, connection });
        }
    }

    fn connection(&mut self) -> DeclaredConnection {
        let pools = End::NodeGroup(self.pools());
        let other = match self.rng.u8(..10) {
            0..4 => End::SecurityGroup(DATABASE.into()),
            4..7 => End::CidrBlocks([self.text(&NETWORKS)]),
            _ => End::NodeGroup(self.pools()),
        };
        let (from, to) = if self.chance(65) { (pools, other) } else { (other, pools) };
        DeclaredConnection {
            from,
            to,
            protocol: "tcp".into(),
            ports: self.pick(&PORTS),
            lasts: self.chance(10).then(|| self.rng.u64(5..120)),
            expires: None,
        }
    }

    fn pools(&mut self) -> String {
        match self.rng.u8(..10) {
            0 => "all".into(),
            1 if self.owners[0].settings.every_kind => "karpenter/gpu".into(),
            _ => self.text(&["default", "default", "db", "db", "web-*"]),
        }
    }
}
