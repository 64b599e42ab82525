//! The flags that every command takes, and parsers for values that several take.

use std::path::PathBuf;

use clap::ValueEnum;

use crate::config::{NamedGroup, Pattern, Patterns, named_group};
use crate::model::{AccountId, Owner, Protocol};
use crate::reconcile::Options;

#[derive(Debug, clap::Args)]
pub struct Global {
    /// The configuration file, or a folder of them. Repeat the flag to combine several [default:
    /// ./nodegate.yaml, else /etc/nodegate]
    #[arg(short, long, global = true, value_name = "PATH", env = "NODEGATE_CONFIG")]
    pub config: Vec<PathBuf>,
    /// The format of the result on stdout. Only `plan` supports `markdown`, and only `explain`
    /// supports `csv`
    #[arg(
        short,
        long,
        global = true,
        default_value = "text",
        value_name = "FORMAT",
        env = "NODEGATE_OUTPUT"
    )]
    pub output: Output,
    /// Work only on the configuration's clusters that match this name or glob. Repeat the flag for
    /// several
    #[arg(long, global = true, value_name = "NAME", value_delimiter = ',', env = "NODEGATE_CLUSTER", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub cluster: Vec<String>,
    /// Work only on this one of the configuration's accounts, given as its 12-digit id. Repeat the
    /// flag for several
    #[arg(long, global = true, value_name = "ID", value_delimiter = ',', env = "NODEGATE_ACCOUNT", value_parser = account_id)]
    pub account: Vec<AccountId>,
    /// The format of the log on stderr. The variable `RUST_LOG` sets the log's level
    #[arg(
        long,
        global = true,
        default_value = "text",
        value_name = "FORMAT",
        env = "NODEGATE_LOG_FORMAT"
    )]
    pub log_format: LogFormat,
}

impl Global {
    /// The default options for a pass, limited by `--cluster` and `--account`.
    pub fn options(&self) -> Options {
        Options {
            clusters: Patterns(self.cluster.iter().map(|name| Pattern::new(name, None)).collect()),
            accounts: self.account.clone(),
            ..Options::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Markdown,
    Csv,
}

impl Output {
    /// Whether findings are printed as text on stderr. That includes CSV, which has no place for
    /// them.
    pub fn has_findings_as_text(self) -> bool {
        matches!(self, Self::Text | Self::Csv)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Transport {
    Tcp,
    Udp,
}

impl From<Transport> for Protocol {
    fn from(transport: Transport) -> Self {
        if transport == Transport::Tcp { Self::TCP } else { Self::UDP }
    }
}

fn account_id(text: &str) -> Result<AccountId, &'static str> {
    let valid = text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit());
    valid.then(|| AccountId::new(text)).ok_or("an account id has 12 digits")
}

pub fn owner(text: &str) -> Result<Owner, &'static str> {
    crate::config::owner(text).map_err(|_| "use up to 32 lower-case letters, digits and `-`")
}

pub fn duration(text: &str) -> Result<std::time::Duration, &'static str> {
    let parsed = text.parse::<jiff::SignedDuration>().ok();
    parsed
        .and_then(|duration| duration.try_into().ok())
        .ok_or("expected a time in seconds, minutes or hours, such as 90s, 15m or 1h")
}

pub fn security_group(text: &str) -> Result<NamedGroup, &'static str> {
    named_group(text.trim()).map_err(|_| "give `cluster`, or a security group's name or id")
}
