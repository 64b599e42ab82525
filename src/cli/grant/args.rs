//! The flags of `grant`, and the rule that they describe.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, ValueEnum};
use jiff::{SignedDuration, Timestamp};

use crate::cli::approval::Approval;
use crate::cli::args::{Transport, duration, security_group};
use crate::cli::confirm::Confirmation;
use crate::config::{Config, DeclaredPeer, NamedGroup, Pattern, Patterns, PeerSpec, Rule, Scope};
use crate::model::{Code, Direction, Finding, Origin, Peer, Source, Traffic, text};
use crate::report::explain::Party;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("place").args(["node_group", "security_group"]).requires_all(["port", "peer"]))]
pub struct Args {
    /// The node groups to open the rule on: a name, a glob or `all`. Repeat the flag for several
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    node_group: Vec<String>,
    /// Open the rule on this security group instead of a node group; repeat the flag for several.
    /// Give the name or id of an outside group that has a consent tag, or `cluster` for the cluster
    /// security group, which the API server and often the nodes carry
    #[arg(long, value_name = "NAME", value_parser = security_group)]
    security_group: Vec<NamedGroup>,
    /// The port to open, or a range such as 8000-8099. Repeat the flag for several
    #[arg(long, required_unless_present = "end", requires = "place", value_name = "N", value_delimiter = ',', value_parser = ports)]
    port: Vec<(u16, u16)>,
    /// The other end of the rule: an address, a network, a security group's id, or one of the
    /// configuration's sets, quoted as `'$name'`. Repeat the flag for several
    #[arg(long, requires = "place", value_name = "ADDRESS", value_delimiter = ',', value_parser = peer)]
    peer: Vec<PeerFlag>,
    /// How long the rule stays open, such as 30m or 1h, up to `limits.max_grant`. A daemon or a
    /// scheduled pass must be running to close it on time
    #[arg(long = "for", value_name = "TIME", required_unless_present = "end", requires = "place", value_parser = duration)]
    time: Option<Duration>,
    /// Why you need the rule, such as an incident's number. It is stored in the rule's description,
    /// together with your name
    #[arg(long, value_name = "TEXT")]
    pub reason: Option<String>,
    /// The rule's direction: `ingress` allows traffic from the peer, and `egress` allows traffic to
    /// it
    #[arg(long = "type", default_value = "ingress", requires = "place")]
    direction: DirectionFlag,
    /// The protocol that `--port` refers to
    #[arg(long, default_value = "tcp", requires = "place")]
    protocol: Transport,
    /// Allow the rule to go on a shared security group, where it also applies to other machines
    #[arg(long, requires = "place", conflicts_with = "security_group")]
    allow_shared: bool,
    /// Close the grant that the other flags describe, before it expires. With only `--reason`,
    /// close every grant that has that reason
    #[arg(long)]
    pub end: bool,
    #[command(flatten)]
    pub confirmation: Confirmation,
    #[command(flatten)]
    pub approval: Approval,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum DirectionFlag {
    Ingress,
    Egress,
}

#[derive(Clone, Debug)]
enum PeerFlag {
    Fixed(Peer),
    /// The name of a set, without the `$`.
    Set(String),
}

impl Args {
    /// The rule that the flags describe, without its description. `None` if they describe no rule,
    /// as with `--end --reason`.
    pub fn rule(&self, config: &Config) -> Result<Option<Rule>, Box<Finding>> {
        if self.port.is_empty() {
            return Ok(None);
        }
        let protocol = self.protocol.into();
        let traffic = self
            .port
            .iter()
            .filter_map(|&(from, to)| Traffic::new(protocol, from.into(), to.into()).ok());
        let is_all = self.node_group.iter().any(|name| Pattern::new(name, None).is_all());
        let names = self.node_group.iter().filter(|_| !is_all).map(|name| Pattern::new(name, None));
        let rule = Rule {
            name: "grant".into(),
            scope: Scope {
                node_groups: Patterns(names.collect()),
                groups: self.security_group.clone(),
                ..Scope::default()
            },
            direction: if self.direction == DirectionFlag::Ingress {
                Direction::Ingress
            } else {
                Direction::Egress
            },
            traffic: Vec::from_iter(traffic.collect::<BTreeSet<_>>()),
            peers: self.peers(config)?,
            description: None,
            allow_shared: self.allow_shared,
            adopt: false,
            expires: match self.time {
                Some(time) if !self.end => Some(expiry_after(time, config)?),
                _ => None,
            },
            source: Source::Grants,
            origin: origin(),
        };
        if let Some(peer) = rule.peer_forbidden_on_outside_group() {
            let message = format!(
                "a name or id in `--security-group` stands for an outside group, which admits only the cluster's own groups, and {peer} is not one of those"
            );
            let fix = "for the API server, write `--security-group cluster`; for nodes, use `--node-group`; for an outside group, give one of the cluster's groups as `--peer`";
            return Err(usage_error(message, fix));
        }
        Ok(Some(rule))
    }

    /// The peers, with sets expanded and duplicates removed.
    fn peers(&self, config: &Config) -> Result<Vec<DeclaredPeer>, Box<Finding>> {
        let mut peers = BTreeMap::new();
        for flag in &self.peer {
            let (members, via): (Vec<_>, Arc<[Arc<str>]>) = match flag {
                PeerFlag::Fixed(peer) => (vec![(peer.clone(), None)], [].into()),
                PeerFlag::Set(name) => {
                    let members = config.sets.expand(name);
                    if members.is_empty() {
                        return Err(no_such_set(config, name));
                    }
                    (members.into_iter().cloned().collect(), [name.as_str().into()].into())
                }
            };
            for (peer, account) in members {
                let spec = PeerSpec::Fixed { peer: peer.clone(), account };
                peers.entry(peer).or_insert(DeclaredPeer {
                    spec,
                    via: via.clone(),
                    origin: origin(),
                });
            }
        }
        Ok(peers.into_values().collect())
    }

    /// The command that a hold's message suggests running with `--approve`.
    pub fn command(&self) -> String {
        format!("grant{} (with the same flags)", if self.end { " --end" } else { "" })
    }
}

fn origin() -> Origin {
    Origin { file: "the command line".into(), line: 0 }
}

pub fn usage_error(message: impl Into<String>, fix: impl Into<String>) -> Box<Finding> {
    Box::new(Finding::new(Code::Usage, message).fix(fix))
}

fn no_such_set(config: &Config, name: &str) -> Box<Finding> {
    let fix = match text::nearest(name, config.sets.names()).filter(|meant| *meant != name) {
        Some(meant) => format!("did you mean `${meant}`?"),
        None => "check the name against the configuration's `sets`".into(),
    };
    usage_error(format!("there is no set named `{name}`, or it is empty"), fix)
}

/// When a grant that starts now expires, rounded up to a whole second so that it is easy to read on
/// the rule.
fn expiry_after(time: Duration, config: &Config) -> Result<Timestamp, Box<Finding>> {
    let in_words = |duration| {
        format!("{:#}", SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX))
    };
    let longest = config.limits.max_grant;
    let is_allowed = (Duration::from_secs(1)..=longest).contains(&time);
    let end = if is_allowed { Timestamp::now().checked_add(time).ok() } else { None };
    end.and_then(|end| Timestamp::from_second(end.as_second() + 1).ok()).ok_or_else(|| {
        let message = format!(
            "a grant lasts from 1s up to `limits.max_grant`, which is {}, and `--for` is {}",
            in_words(longest),
            in_words(time)
        );
        usage_error(message, "give `--for` a time in that range, or declare a rule with `expires`")
    })
}

fn peer(text: &str) -> Result<PeerFlag, String> {
    if let Some(name) = text.trim().strip_prefix('$') {
        return Ok(PeerFlag::Set(name.into()));
    }
    let with_tip = |error| format!("{error}. A set needs single quotes in a shell: '$vpn'");
    Party::fixed(text).map(PeerFlag::Fixed).map_err(with_tip)
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (from, to) = text.split_once('-').unwrap_or((text, text));
    let range = from.trim().parse().ok().zip(to.trim().parse().ok());
    range
        .filter(|(from, to)| from <= to)
        .ok_or("give a port from 0 to 65535, or a range with the lower one first")
}
