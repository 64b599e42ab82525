//! Makes a random history from a seed.

mod teams;

use std::collections::BTreeMap;

use fastrand::Rng;

use super::declared::{
    DeclaredRule, Enforced, Exclusive, KEPT, Peer, Policy, SettingTypo, Settings, Typo, Webhooks,
};
use super::events::{
    APP, BALANCER, BASE, CLUSTERS, COMMON, DATABASE, Event, GPU, LABEL, NO_SUCH_GROUP, OFFERED,
    PODS, PREFIX_LIST, RuleEdit, World,
};
use super::history::{Command, Faults, History, Operation, Run};
use crate::sim::{Region, tags};

const OWNERS: [&str; 3] = ["alpha", "beta", "gamma"];
/// Both clusters draw on the same names, so a tag never tells their groups apart.
const NODE_GROUPS: [&str; 4] = ["default", "db", "web-a", "web-b"];
const OTHER_POOLS: [&str; 4] =
    ["karpenter/gpu", "karpenter/spot", "auto/system", "self-managed/vms"];
const SELECTORS: [&str; 3] = ["default", "db", "web-*"];
const REASONS: [&str; 3] = ["INC-1", "INC-1", "INC-12"];

const WEBHOOKS: [&str; 2] = ["mesh", "metrics"];
/// The first two are in rules too. Terraform's module opens the third, and nobody the last.
const WEBHOOK_PORTS: [u16; 5] = [5432, 5001, 9443, 15017, 15017];

// Few values, so that owners and people often want the same rule, or overlapping ones.
const NETWORKS: [&str; 5] =
    ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "192.0.2.7/32", "2001:db8::/32"];
const INGRESS: [&str; 8] =
    ["tcp 22", "tcp 22", "tcp 443", "tcp 5432", "tcp 5000-6000", "tcp 10250", "icmp -1/-1", "all"];
const EGRESS: [&str; 6] = ["tcp 443", "tcp 10250", "udp 53", "tcp 0-65535", "all", "all"];
const KUBERNETES_OUTAGES: [&str; 3] = ["kubernetes", "kubernetes:nodepools", "kubernetes:services"];
const OUTAGES: [&str; 8] = [
    "ec2:Authorize",
    "ec2:AuthorizeSecurityGroupEgress",
    "ec2:Revoke",
    "ec2:CreateTags",
    "ec2:ModifyNetwork",
    "ec2:DescribeLaunch",
    "ec2:DescribeInstances",
    "ec2:DescribeNetworkInterfaces",
];

struct Generator {
    rng: Rng,
    history: History,
    /// The world as it would be without nodegate, for picking events that apply.
    aws: Region,
    owners: Vec<Owner>,
    /// Owners read Kubernetes, and things happen there.
    has_kubernetes: bool,
    /// The first owner has connections and teams.
    has_teams: bool,
}

#[derive(Default)]
struct Owner {
    name: String,
    is_daemon: bool,
    settings: Settings,
    rules: BTreeMap<String, DeclaredRule>,
    last_grant: Option<DeclaredRule>,
}

pub fn history(seed: u64) -> History {
    let (history, aws, owners) = Default::default();
    let mut generator = Generator {
        rng: Rng::with_seed(seed),
        history,
        aws,
        owners,
        has_kubernetes: false,
        has_teams: seed.is_multiple_of(4),
    };
    generator.has_kubernetes = generator.chance(35);
    generator.fleet();
    generator.owners();
    if generator.has_teams {
        generator.first_teams();
    }
    generator.storm();
    generator.history
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

/// The course of a history.
impl Generator {
    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn text(&mut self, choices: &[&str]) -> String {
        self.pick(choices).into()
    }

    fn push(&mut self, operation: Operation) {
        self.history.operations.push(operation);
    }

    /// Says whether the event applied.
    fn happen(&mut self, event: Event) -> bool {
        // These may be about rules and groups that nodegate has made.
        let applies = event.apply(&mut self.aws).is_some()
            || matches!(event, Event::EditRule { .. } | Event::AddRule { .. });
        if applies {
            self.push(Operation::Event(event));
        }
        applies
    }

    fn fleet(&mut self) {
        self.history.world = World {
            rules_per_group: self.pick(&[Some(4), Some(7), None, None, None]),
            groups_per_interface: self.pick(&[Some(3), None, None]),
            ipv6: self.chance(20),
            module: self.chance(35),
            auto_mode: self.chance(25),
        };
        self.aws = self.history.world.build();
        let discovery = ("karpenter.sh/discovery", "prod");
        for (percent, group, (key, value)) in [
            (60, GPU, ("nodegate/cluster", "prod")),
            (90, GPU, ("nodegate/node-group", OTHER_POOLS[0])),
            (50, PODS, ("kubernetes.io/cluster/prod", "shared")),
            (15, DATABASE, ("kubernetes.io/cluster/prod", "owned")),
            (15, "cluster/prod", discovery),
            (30, "control-plane/prod", discovery),
            (50, "nodes/prod", discovery),
        ] {
            if self.chance(percent) {
                self.happen(Event::Tag {
                    group: group.into(),
                    key: key.into(),
                    value: Some(value.into()),
                });
            }
        }
        if self.chance(50) {
            let (group, traffic, peer) = (COMMON.into(), "egress all".into(), NETWORKS[0].into());
            self.happen(Event::AddRule { group, traffic, peer, description: None, tag: None });
        }
        for (cluster, most) in CLUSTERS.into_iter().zip([3, 2]) {
            for name in &NODE_GROUPS[..self.rng.usize(most - 1..=most)] {
                let event = self.new_node_group(cluster, name, false);
                self.happen(event);
                if self.chance(40) {
                    self.happen(Event::ToggleLabel {
                        cluster: cluster.into(),
                        name: (*name).into(),
                    });
                }
            }
        }
        for _ in 0..self.rng.u8(..4) {
            for event in [self.someones_rule(), self.new_node()] {
                self.happen(event);
            }
        }
        for _ in 0..if self.has_kubernetes { 6 } else { 0 } {
            let event = self.kubernetes_event();
            self.happen(event);
        }
    }

    fn owners(&mut self) {
        let attach = self.chance(40);
        for (index, name) in OWNERS[..self.pick(&[2, 2, 3])].iter().enumerate() {
            let settings = Settings {
                with_staging: self.chance(30),
                paused: None,
                attach: attach && self.chance(80),
                every_kind: self.chance(50),
                webhooks: self.webhooks(),
                max_revokes: self.pick(&[Some(1), Some(2), Some(3), None]),
                exclusive: self.chance(25).then(|| self.exclusive()),
                policy: self.chance(10).then(|| self.policy()),
                enforced: self.chance(18).then(|| self.enforced()),
                reserve: None,
                typo: None,
            };
            let owner =
                Owner { name: (*name).into(), is_daemon: self.chance(40), ..Owner::default() };
            self.owners.push(owner);
            self.configure(index, settings);
            for number in 0..self.rng.u8(1..=4) {
                let rule = self.rule(index);
                if rule.node_group.as_deref() == Some("all") && self.chance(25) {
                    self.leave_an_earlier_form(name, &rule);
                }
                self.declare(index, format!("r{number}"), rule);
            }
        }
    }

    /// As if the rule had had another peer, at a time when it went on a shared group.
    fn leave_an_earlier_form(&mut self, owner: &str, rule: &DeclaredRule) {
        let (group, peer) = (self.usual_group("prod"), self.text(&NETWORKS));
        let (traffic, tag) =
            (rule.traffic.clone(), Some((format!("nodegate/{owner}/prod"), "1".into())));
        self.happen(Event::AddRule { group, traffic, peer, description: None, tag });
    }

    fn storm(&mut self) {
        // Each history has its own mix, as one fault at a high rate would hide what the others do.
        let weather = Weather {
            errors: self.pick(&[None, None, Some(1), Some(4)]),
            lost_replies: self.pick(&[None, Some(5), Some(25)]),
            lies: self.pick(&[None, Some(3), Some(10)]),
            outages: self.pick(&[0, 10, 25]),
            lag: self.pick(&[0, 15, 40]),
            crashes: self.pick(&[0, 10, 30]),
        };
        let (overlap, unrest) = (self.pick(&[5, 30, 80]), self.pick(&[0, 1, 3]));
        for number in 0..self.rng.usize(5..10) {
            let owner = self.rng.usize(..self.owners.len());
            for _ in 0..self.rng.u8(..3) {
                self.event();
            }
            if number > 0 && self.chance(65) {
                (0..self.rng.u8(1..3)).for_each(|_| self.edit(owner));
            }
            if self.has_teams && owner == 0 {
                (0..self.rng.u8(..4)).for_each(|_| self.edit_teams());
            }
            let run = self.run(owner, &weather);
            // Owners must leave at the same moment for all of a rule's claims to be given up.
            if run.command == Command::Release && self.chance(50) {
                let owner = self.owners[(owner + 1) % self.owners.len()].name.clone();
                self.push(Operation::Start(Run { owner, ..run.clone() }));
            }
            self.push(Operation::Start(run));
            for _ in 0..self.rng.u8(..=unrest) {
                let turns = self.rng.usize(1..60);
                self.push(Operation::Turns(turns));
                self.event();
            }
            let turns = self.rng.usize(1..80);
            let next =
                if self.chance(overlap) { Operation::Turns(turns) } else { Operation::Finish };
            self.push(next);
        }
    }

    fn run(&mut self, owner: usize, weather: &Weather) -> Run {
        let command = match (self.rng.u8(..100), self.owners[owner].last_grant.clone()) {
            (0..2, _) => Command::Plan,
            (2..7, _) => Command::LastGood,
            (7..12, _) => Command::Release,
            (12..15, _) => Command::ReleaseStranded,
            (15..18, _) => Command::ReleaseTo(OWNERS[(owner + 1) % self.owners.len()].into()),
            (18..28, _) => Command::Grant(self.grant(owner)),
            (28..42, Some(grant)) => Command::EndGrant(grant),
            (42..50, Some(_)) => Command::EndReason(self.text(&REASONS)),
            _ => Command::Converge,
        };
        let may_loop = self.owners[owner].is_daemon
            && matches!(command, Command::Converge | Command::LastGood);
        let faults = Faults {
            errors: weather.errors,
            lost_replies: weather.lost_replies,
            lies: weather.lies,
            outage: if self.has_kubernetes && self.chance(20) {
                Some(self.text(&KUBERNETES_OUTAGES))
            } else {
                self.chance(weather.outages).then(|| self.text(&OUTAGES))
            },
            short_rules: self.chance(weather.lies.unwrap_or(0)),
            stale_start: self.chance(weather.lag / 2).then(|| self.rng.usize(1..20)),
            lag: self.chance(weather.lag).then(|| self.rng.usize(1..12)),
            crash: self.chance(weather.crashes).then(|| self.rng.usize(10..70)),
            longest_page: self.chance(20).then_some(9),
            empty_pages: self.chance(10),
        };
        Run {
            owner: self.owners[owner].name.clone(),
            command,
            approves: self.chance(50),
            force: self.chance(6),
            daemon_turns: (may_loop && self.chance(70)).then(|| self.rng.usize(50..400)),
            faults: Some(faults),
            dice: Some(self.rng.u64(..1000)),
        }
    }
}

/// How often things go wrong, in percent: the first three of calls, the rest of commands.
struct Weather {
    errors: Option<u8>,
    lost_replies: Option<u8>,
    lies: Option<u8>,
    outages: u8,
    lag: u8,
    crashes: u8,
}

/// Configurations, and their edits.
impl Generator {
    fn configure(&mut self, owner: usize, settings: Settings) {
        self.owners[owner].settings = settings.clone();
        self.push(Operation::Configure { owner: self.owners[owner].name.clone(), settings });
    }

    fn declare(&mut self, owner: usize, name: String, rule: DeclaredRule) {
        self.owners[owner].rules.insert(name.clone(), rule.clone());
        self.push(Operation::Declare { owner: self.owners[owner].name.clone(), name, rule });
    }

    fn delete(&mut self, owner: usize, name: String) {
        self.owners[owner].rules.remove(&name);
        self.push(Operation::Delete { owner: self.owners[owner].name.clone(), name });
    }

    fn webhooks(&mut self) -> Option<Webhooks> {
        let choices = [
            None,
            Some(Webhooks::Guard),
            Some(Webhooks::Guard),
            Some(Webhooks::Open),
            Some(Webhooks::Open),
        ];
        self.has_kubernetes.then(|| self.pick(&choices)).flatten()
    }

    fn exclusive(&mut self) -> Exclusive {
        Exclusive {
            ingress: self.chance(70),
            egress: self.chance(50),
            shared: self.chance(40),
            except: self.chance(20).then(|| self.text(&NODE_GROUPS[..2])),
        }
    }

    fn policy(&mut self) -> Policy {
        Policy {
            ports: self.pick(&[22, 5432]),
            labels: tags(&[LABEL]),
            node_group: self.chance(30).then(|| self.text(&SELECTORS)),
            cluster: self.chance(30).then(|| CLUSTERS[0].into()),
        }
    }

    /// Someone then opens what the policy forbids, as few of the other events would.
    fn enforced(&mut self) -> Enforced {
        let ports = self.pick(&[22, 22, 22, 443, 5432, 10250]);
        for _ in 0..3 {
            let traffic = self.text(&[&format!("tcp {ports}"), &format!("tcp {ports}"), "all"]);
            let peer = self.text(&[NETWORKS[0], NETWORKS[3], PREFIX_LIST]);
            let (group, traffic) = (self.group(), format!("ingress {traffic}"));
            self.happen(Event::AddRule { group, traffic, peer, description: None, tag: None });
        }
        Enforced {
            ports,
            node_group: self.chance(20).then(|| self.text(&SELECTORS)),
            except: self.chance(20).then(|| self.text(&NODE_GROUPS[..2])),
        }
    }

    fn traffic(&mut self) -> String {
        if self.chance(35) {
            format!("egress {}", self.pick(&EGRESS))
        } else {
            format!("ingress {}", self.pick(&INGRESS))
        }
    }

    fn peers(&mut self) -> Vec<Peer> {
        let mut peers = Vec::new();
        for _ in 0..self.pick(&[1, 1, 1, 2, 2, 4]) {
            let peer = match self.rng.u8(..100) {
                0..15 if self.has_kubernetes => Peer::ControlPlane,
                0..58 => Peer::Fixed(self.text(&NETWORKS)),
                58..64 => Peer::Fixed(APP.into()),
                64 => Peer::Fixed(NO_SUCH_GROUP.into()),
                65..69 => Peer::Fixed(PREFIX_LIST.into()),
                69..75 => Peer::GroupNamed(self.text(&["app", "late"])),
                75..86 => Peer::NodeGroup(self.text(&SELECTORS)),
                86..92 => Peer::NodeGroup("all".into()),
                92..96 => Peer::Holder,
                _ => Peer::ClusterGroup,
            };
            if !peers.contains(&peer) {
                peers.push(peer);
            }
        }
        peers
    }

    fn node_rule(&mut self, owner: usize) -> DeclaredRule {
        let node_group = if self.chance(50) { "all".into() } else { self.text(&SELECTORS) };
        let clusters = &CLUSTERS[..=usize::from(self.owners[owner].settings.with_staging)];
        DeclaredRule {
            except: (node_group == "all" && self.chance(12)).then(|| self.text(&NODE_GROUPS)),
            node_group: Some(node_group),
            labels: self.chance(if self.has_kubernetes { 25 } else { 8 }).then(|| tags(&[LABEL])),
            cluster: self.chance(10).then(|| self.text(clusters)),
            traffic: self.traffic(),
            peers: self.peers(),
            description: self.pick(&[None, Some("one"), Some("two")]).map(Into::into),
            allow_shared: self.chance(25),
            adopt: self.chance(20),
            lasts: self.chance(14).then(|| self.rng.u64(5..120)),
            ..DeclaredRule::default()
        }
    }

    /// One of the owner's rules, so that two rules often stand for one permission.
    fn existing_rule(&mut self, owner: usize) -> Option<DeclaredRule> {
        self.rng.choice(self.owners[owner].rules.values()).cloned()
    }

    fn rule(&mut self, owner: usize) -> DeclaredRule {
        let mut rule = self.node_rule(owner);
        if let Some(twin) = self.existing_rule(owner).filter(|_| self.chance(25)) {
            rule.traffic = twin.traffic;
            if self.chance(70) {
                rule.peers = twin.peers;
            }
        }
        if self.owners[owner].settings.every_kind && self.chance(25) {
            let pools =
                self.text(&["karpenter/gpu", "karpenter/*", "auto/system", "self-managed/vms"]);
            if self.chance(70) {
                (rule.node_group, rule.except) = (Some(pools), None);
            } else {
                rule.peers = vec![Peer::NodeGroup(pools)];
            }
        }
        if self.chance(22) {
            let group = self.text(&[DATABASE, "cluster"]);
            if group == DATABASE {
                let pools = self.text(&["all", "default", "db", "web-*"]);
                rule.peers =
                    vec![if self.chance(20) { Peer::ClusterGroup } else { Peer::NodeGroup(pools) }];
            }
            (rule.node_group, rule.except, rule.labels, rule.security_group) =
                (None, None, None, Some(group));
        }
        rule
    }

    fn edit(&mut self, owner: usize) {
        if self.chance(15) {
            return if self.chance(65) {
                self.misspell_a_rule(owner);
            } else {
                self.misspell_a_setting(owner);
            };
        }
        let name = format!("r{}", self.rng.u8(..5));
        let mut settings = self.owners[owner].settings.clone();
        match (self.rng.u8(..100), self.owners[owner].rules.get(&name).cloned()) {
            (0..6, _) => {
                return self.owners[owner]
                    .rules
                    .clone()
                    .into_keys()
                    .for_each(|name| self.delete(owner, name));
            }
            (6..12, _) => settings.exclusive = Some(self.exclusive()),
            (12..15, _) => settings.paused = settings.paused.xor(Some("prod".into())),
            (15..19, _) => settings.attach = !settings.attach,
            (19..22, _) => settings.policy = settings.policy.xor(Some(self.policy())),
            (91..94, _) => settings.enforced = settings.enforced.xor(Some(self.enforced())),
            (94.., _) if self.has_kubernetes => settings.webhooks = self.webhooks(),
            (_, None) => {
                let rule = self.rule(owner);
                return self.declare(owner, name, rule);
            }
            (22..42, _) => return self.delete(owner, name),
            (_, Some(mut rule)) => {
                self.edit_rule(&mut rule);
                return self.declare(owner, name, rule);
            }
        }
        self.configure(owner, settings);
    }

    /// Or corrects one. The typo may come with a new selector, or in one edit with other networks.
    fn misspell_a_rule(&mut self, owner: usize) {
        let rules = self.owners[owner].rules.clone();
        let misspelt = rules.iter().find(|(_, rule)| rule.typo.is_some());
        let Some((name, rule)) = misspelt.or(self.rng.choice(&rules)) else { return };
        let mut rule = rule.clone();
        let (for_nodes, for_all) = (rule.node_group.is_some(), rule.is_for_all());
        let has_peer = |is_it: fn(&Peer) -> bool| rule.peers.iter().any(is_it);
        let typos = [
            (Typo::NodeGroup, for_nodes),
            (Typo::Except, for_all || rule.except.is_some()),
            (Typo::Label, for_nodes),
            (Typo::Cluster, true),
            (Typo::Region, self.chance(50)),
            (Typo::Account, self.chance(50)),
            (Typo::PeerNodeGroup, has_peer(|it| matches!(it, Peer::NodeGroup(_)))),
            (Typo::PeerGroupName, has_peer(|it| matches!(it, Peer::GroupNamed(_)))),
        ];
        let typos: Vec<_> =
            typos.into_iter().filter_map(|(typo, fits)| fits.then_some(typo)).collect();
        rule.typo = rule.typo.xor(Some(self.pick(&typos)));
        match rule.typo {
            Some(Typo::Except) if for_all => rule.except = Some(self.text(&NODE_GROUPS[..2])),
            Some(Typo::Label) => rule.labels = Some(tags(&[LABEL])),
            Some(Typo::Cluster) => _ = rule.cluster.get_or_insert(CLUSTERS[0].into()),
            _ => {}
        }
        if rule.security_group.is_none() && self.chance(40) {
            rule.peers.retain(|it| !matches!(it, Peer::Fixed(_)));
            rule.peers.push(Peer::Fixed(self.text(&NETWORKS)));
        }
        self.declare(owner, name.clone(), rule);
    }

    /// Or corrects it.
    fn misspell_a_setting(&mut self, owner: usize) {
        use SettingTypo::{
            EnforcedExcept, ExclusiveExcept, Paused, PolicyCluster, PolicyLabel, PolicyNodeGroup,
        };
        let mut settings = self.owners[owner].settings.clone();
        let typo = self.pick(&[
            Paused,
            ExclusiveExcept,
            PolicyNodeGroup,
            PolicyLabel,
            PolicyCluster,
            EnforcedExcept,
        ]);
        settings.typo = settings.typo.xor(Some(typo));
        let pool = Some(self.text(&NODE_GROUPS[..2]));
        match settings.typo {
            None => {}
            Some(Paused) => settings.paused = Some(CLUSTERS[0].into()),
            Some(ExclusiveExcept) => {
                settings.exclusive = Some(Exclusive { except: pool, ..self.exclusive() });
            }
            Some(PolicyNodeGroup) => {
                settings.policy = Some(Policy { node_group: pool, ..self.policy() });
            }
            Some(EnforcedExcept) => {
                settings.enforced = Some(Enforced { except: pool, ..self.enforced() });
            }
            Some(PolicyLabel) => settings.policy = Some(self.policy()),
            Some(PolicyCluster) => {
                settings.policy =
                    Some(Policy { cluster: Some(CLUSTERS[0].into()), ..self.policy() });
            }
        }
        self.configure(owner, settings);
    }

    fn edit_rule(&mut self, rule: &mut DeclaredRule) {
        match self.rng.u8(..100) {
            0..40 if rule.security_group.as_deref() != Some(DATABASE) => rule.peers = self.peers(),
            40..50 => rule.description = self.pick(&[None, Some("three".into())]),
            50..62 => rule.allow_shared = !rule.allow_shared,
            62..74 => rule.lasts = rule.lasts.xor(Some(self.rng.u64(..120))),
            74..80 if rule.is_for_all() => {
                (rule.except, rule.allow_shared) = (Some(self.text(&NODE_GROUPS)), true);
            }
            80..90 if rule.node_group.is_some() => rule.node_group = Some(self.text(&SELECTORS)),
            _ => rule.traffic = self.traffic(),
        }
    }

    /// What `grant` asks for: often what a rule of the file does too.
    fn grant(&mut self, owner: usize) -> DeclaredRule {
        let twin =
            self.existing_rule(owner).filter(|rule| rule.node_group.is_some() && self.chance(60));
        let like = twin.unwrap_or_else(|| self.node_rule(owner));
        let network = like
            .peers
            .iter()
            .find(|peer| matches!(peer, Peer::Fixed(it) if NETWORKS.contains(&&**it)));
        let security_group = self.chance(20).then(|| "cluster".into());
        let grant = DeclaredRule {
            peers: vec![network.cloned().unwrap_or_else(|| Peer::Fixed(self.text(&NETWORKS)))],
            node_group: like.node_group.filter(|_| security_group.is_none()),
            security_group,
            description: Some(format!("{} [granted by alice]", self.pick(&REASONS))),
            traffic: like.traffic,
            allow_shared: self.chance(40),
            lasts: Some(self.rng.u64(20..120)),
            ..DeclaredRule::default()
        };
        self.owners[owner].last_grant = Some(grant.clone());
        grant
    }
}

/// What someone other than nodegate does.
impl Generator {
    fn event(&mut self) {
        let seconds = self.pick(&[1, 3, 8, 8, 40]);
        self.push(Operation::Wait(seconds));
        if self.chance(10) {
            let owner = self.rng.usize(..self.owners.len());
            self.push(Operation::Forget(self.owners[owner].name.clone()));
        }
        for _ in 0..5 {
            let event = self.any_event();
            if self.happen(event) {
                return;
            }
        }
    }

    fn kubernetes_event(&mut self) -> Event {
        let (cluster, name) =
            (self.text(&["prod", "prod", "prod", "staging"]), self.text(&WEBHOOKS));
        let pool = self.text(&OTHER_POOLS[..2 + usize::from(self.history.world.auto_mode)]);
        match self.rng.u8(..100) {
            0..35 => Event::InstallWebhook {
                cluster,
                name,
                port: self.pick(&WEBHOOK_PORTS),
                is_named: self.chance(40),
            },
            35..50 => Event::UninstallWebhook { cluster, name },
            50..62 => Event::ScaleToZero { cluster, name },
            62..92 => {
                let mut groups =
                    if self.chance(92) { self.class_groups(&pool) } else { Vec::new() };
                groups.extend(pool.starts_with("auto/").then(|| "cluster/prod".into()));
                Event::SetNodePool { pool, has_label: self.chance(50), groups }
            }
            _ => Event::DeleteNodePool(pool),
        }
    }

    fn any_event(&mut self) -> Event {
        if self.has_kubernetes && self.chance(35) {
            return self.kubernetes_event();
        }
        let (cluster, name) = (self.text(&["prod", "prod", "staging"]), self.text(&NODE_GROUPS));
        match self.rng.u8(..130) {
            0..12 => self.someones_rule(),
            12..32 => {
                let peer = RuleEdit::SetPeer(self.text(&NETWORKS[1..]));
                let edits = [
                    RuleEdit::Delete,
                    RuleEdit::Delete,
                    RuleEdit::StripTags,
                    RuleEdit::MarkAsKept,
                    peer,
                ];
                Event::EditRule {
                    group: self.group(),
                    nth: self.rng.usize(..12),
                    edit: self.pick(&edits),
                }
            }
            32..35 => {
                let value = self.chance(50).then(|| "true".into());
                Event::Tag { group: DATABASE.into(), key: "nodegate/allow/alpha".into(), value }
            }
            35..37 => Event::Tag {
                group: format!("own/{cluster}/{name}"),
                key: "nodegate/node-group".into(),
                value: None,
            },
            37..39 => Event::CreateGroup("late".into()),
            39..44 => Event::EditNode {
                cluster,
                pool: name,
                group: self.pick(&[None, Some(BASE), Some(APP)]).map(Into::into),
            },
            44..49 => Event::RunCni,
            49..85 => Event::Advance { cluster, name },
            85..97 => self.new_node(),
            97..102 => Event::EndNode { cluster: "prod".into(), pool: self.text(&OTHER_POOLS) },
            102..104 => Event::EndNode { cluster, pool: name },
            104..113 => self.new_node_group(&cluster, &name, true),
            113..120 => Event::UpdateNodeGroup { template: self.template(&cluster), cluster, name },
            120..127 => Event::DeleteNodeGroup { cluster, name },
            _ => Event::ToggleLabel { cluster, name },
        }
    }

    /// The role of a group that may hold rules.
    fn group(&mut self) -> String {
        let (cluster, name) =
            (self.pick(&["prod", "prod", "staging"]), self.pick(&NODE_GROUPS[..3]));
        match self.rng.u8(..12) {
            0..3 => format!("cluster/{cluster}"),
            3..7 => format!("own/{cluster}/{name}"),
            7 => format!("attached/{cluster}/{name}"),
            8 => "nodes/prod".into(),
            _ => self.text(&[COMMON, OFFERED, DATABASE, GPU, BASE]),
        }
    }

    fn someones_rule(&mut self) -> Event {
        let traffic = self.traffic();
        let peer = match self.rng.u8(..10) {
            0 => self.text(&[BALANCER, APP]),
            1 => self.group(),
            _ => self.text(&NETWORKS),
        };
        let is_ingress = traffic.starts_with("ingress");
        let (description, tag) = match self.rng.u8(..14) {
            0 => (Some(KEPT), None),
            1 if is_ingress => (Some("elbv2.k8s.aws/targetGroupBinding=shared"), None),
            2 if is_ingress => (Some("kubernetes.io/rule/nlb/health=a1b2"), None),
            3 if is_ingress => (None, Some(("eks:eks-cluster-name", "prod"))),
            4 => (None, Some(("nodegate/retired-team/prod", "1"))),
            // From a later release.
            5 => (None, Some(("nodegate/alpha/prod", "2"))),
            // What a crash leaves, between giving up the last claim and revoking.
            6 => (None, Some(("nodegate/beta/prod", "0"))),
            _ => (None, None),
        };
        let (description, tag) =
            (description.map(Into::into), tag.map(|(key, value)| (key.into(), value.into())));
        Event::AddRule { group: self.group(), traffic, peer, description, tag }
    }

    /// The group that the cluster's maker means for all of its nodes.
    fn usual_group(&mut self, cluster: &str) -> String {
        let is_module = self.history.world.module && cluster == "prod" && self.chance(85);
        format!("{}/{cluster}", if is_module { "nodes" } else { "cluster" })
    }

    fn template(&mut self, cluster: &str) -> Vec<String> {
        let (shared, own) = (self.usual_group(cluster), self.pick(&["new", "new-open"]));
        // Another node group's, which is then no longer that one's alone.
        let borrowed = format!("own/{cluster}/{}", self.pick(&NODE_GROUPS));
        let is_ekss = self.aws.clusters[cluster]
            .node_groups
            .values()
            .any(|it| it.remote_access && borrowed.ends_with(&it.name));
        match self.rng.u8(..12) {
            0 => strings(&[BASE]),
            1 => strings(&[COMMON]),
            2 => strings(&[&shared, BASE, COMMON]),
            3 => strings(&[own, "new"]),
            4 => strings(&[own, BASE]),
            5 | 6 if !is_ekss => strings(&[&shared, &borrowed]),
            7 => strings(&[&shared]),
            _ => strings(&[&shared, own]),
        }
    }

    fn new_node_group(&mut self, cluster: &str, name: &str, slowly: bool) -> Event {
        let has_template = self.chance(if self.history.world.module { 80 } else { 35 });
        Event::CreateNodeGroup {
            cluster: cluster.into(),
            name: name.into(),
            template: if has_template { self.template(cluster) } else { Vec::new() },
            remote_access: !has_template && self.chance(55),
            slowly,
        }
    }

    /// What a Karpenter pool's node class selects.
    fn class_groups(&mut self, pool: &str) -> Vec<String> {
        if !pool.starts_with("karpenter/") {
            return Vec::new();
        }
        let usual = self.usual_group("prod");
        let mut groups = vec![self.text(&[OFFERED, &usual])];
        if pool == OTHER_POOLS[0] {
            groups.push(GPU.into());
        } else if self.chance(15) {
            // A node class that also selects some node group's own group.
            groups.push(format!("own/prod/{}", self.pick(&NODE_GROUPS)));
        }
        groups
    }

    fn new_node(&mut self) -> Event {
        let pool = if self.chance(50) { self.text(&OTHER_POOLS) } else { self.text(&NODE_GROUPS) };
        let (usual, mut groups) = (self.usual_group("prod"), self.class_groups(&pool));
        if pool.starts_with("self-managed/") {
            groups.push(usual.clone());
        }
        let pods = strings(self.pick(&[
            &[][..],
            &[],
            &["copied"],
            &["copied"],
            &[PODS],
            &[usual.as_str()],
        ]));
        Event::AddNode { cluster: "prod".into(), pool, groups, pods }
    }
}
