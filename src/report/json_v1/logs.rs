//! The output of `logs` and `run`.

use jiff::Timestamp;
use serde::Serialize;

use crate::commands::OneOffOutcome;

#[derive(Serialize)]
pub struct LogLineV1<'a> {
    #[serde(rename = "at")]
    pub timestamp: Timestamp,
    pub container: &'a str,
    pub line: &'a str,
    pub task: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "result")]
pub enum OneOffOutcomeV1<'a> {
    Exited { task: &'a str, exit_code: i32 },
    Interrupted { task: Option<&'a str> },
}

impl<'a> From<&'a OneOffOutcome> for OneOffOutcomeV1<'a> {
    fn from(outcome: &'a OneOffOutcome) -> Self {
        match outcome {
            OneOffOutcome::Exited { task, exit_code } => {
                Self::Exited { task, exit_code: *exit_code }
            }
            OneOffOutcome::Interrupted { task } => Self::Interrupted { task: task.as_deref() },
        }
    }
}
