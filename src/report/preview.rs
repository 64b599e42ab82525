//! All that `plan` knows beforehand.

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
    /// With nothing beyond the report.
    pub fn of(report: Report) -> Self {
        Self { report, traffic: Effect::default(), edit: None, flows: None }
    }

    /// The changes to show, with their effect: those of the edit, if there is a base.
    pub fn shown(&self) -> (&Report, &Effect) {
        self.edit
            .as_ref()
            .map_or((&self.report, &self.traffic), |edit| (&edit.report, &edit.traffic))
    }

    pub fn has_changes(&self) -> bool {
        self.edit.as_ref().map_or(self.report.has_drift(), |edit| {
            edit.report.changed() || !edit.settings.is_empty()
        })
    }
}
