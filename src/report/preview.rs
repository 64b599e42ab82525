//! Everything that `plan` prints.

use serde::Serialize;

use super::Report;
use super::edit::Edit;
use super::effect::Effect;
use super::flows::Replay;

#[derive(Serialize)]
pub struct Preview {
    #[serde(flatten)]
    pub report: Report,
    pub traffic: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edit: Option<Edit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flows: Option<Replay>,
}

impl Preview {
    /// A preview that has only the report.
    pub fn of(report: Report) -> Self {
        Self { report, traffic: Effect::default(), edit: None, flows: None }
    }

    /// The changes to show, and their effect. With `--base`, these are the edit's alone.
    pub fn shown(&self) -> (&Report, &Effect) {
        match &self.edit {
            Some(edit) => (&edit.report, &edit.traffic),
            None => (&self.report, &self.traffic),
        }
    }

    pub fn has_changes(&self) -> bool {
        match &self.edit {
            Some(edit) => edit.report.changed() || !edit.settings.is_empty(),
            None => self.report.has_drift(),
        }
    }
}
