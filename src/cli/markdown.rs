//! A plan as a comment on a pull request.

use super::render::{self, Tense};
use crate::reconcile::Report;

pub fn plan(report: &Report, command: &str) -> String {
    render::report(report, Tense::Planned, command)
}
