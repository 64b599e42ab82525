//! `--team`, which limits a command to one team.

use std::sync::Arc;

use crate::config::{Config, quote};
use crate::model::text::{list, nearest};
use crate::model::{Code, Finding, TeamName};
use crate::plan::planners::OneTeam;
use crate::reconcile::Options;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Flag {
    /// Consider only this team's connections, both in the result and for the exit code
    // This flag has no environment variable, because one left set would hide other teams' problems
    // from later runs.
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
}

impl Flag {
    /// Looks the team up in the configuration. Returns `None` if the flag is not given.
    pub fn find(&self, config: &Config) -> Result<Option<TeamName>, Box<Finding>> {
        let Some(name) = &self.team else { return Ok(None) };
        if let Some(team) = TeamName::new(name).and_then(|name| config.team(name)) {
            return Ok(Some(team.name));
        }
        let names = || config.teams.iter().map(|team| team.name.as_str());
        let fix = match nearest(name, names()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if config.teams.is_empty() => "add it under `teams`".into(),
            None => format!("choose from {}", list(names(), 8)),
        };
        let message = format!("the configuration has no team named {}", quote(name));
        Err(Finding::new(Code::Usage, message).fix(fix).into())
    }
}

/// Limits a dry run to the team's connections, if a team is given.
pub fn limit_to(mut options: Options, team: Option<TeamName>) -> Options {
    if let Some(team) = team {
        options.intent.planner = Arc::new(OneTeam(team));
    }
    options
}
