//! The trigger and the outcome of a rollout.

use super::{ContainerName, DefinitionArn, Diagnostic, ServiceKey, TaskId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum RolloutTrigger {
    Apply,
    Undo,
    Restart,
    Scale,
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RolloutOutcome {
    Succeeded,
    /// The rollout failed and was not rolled back.
    Failed {
        failure: RolloutFailure,
    },
    RolledBack {
        failure: RolloutFailure,
        to_revision: u32,
    },
    Superseded {
        superseded_by: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct RolloutFailure {
    pub diagnostic: Diagnostic,
    /// The container whose logs may explain the failure.
    pub failed_container: Option<FailedContainer>,
    /// The dependency whose failure prevented the rollout from starting.
    pub failed_dependency: Option<ServiceKey>,
}

impl RolloutOutcome {
    pub fn get_failure(&self) -> Option<&RolloutFailure> {
        match self {
            RolloutOutcome::Failed { failure } | RolloutOutcome::RolledBack { failure, .. } => {
                Some(failure)
            }
            RolloutOutcome::Succeeded | RolloutOutcome::Superseded { .. } => None,
        }
    }
}

impl RolloutFailure {
    /// The failure that `abort` records. `requested_by` is the ARN of the user's IAM identity.
    pub fn from_abort(requested_by: &str) -> RolloutFailure {
        Diagnostic::new(format!("aborted by {requested_by}")).into()
    }
}

impl From<Diagnostic> for RolloutFailure {
    fn from(diagnostic: Diagnostic) -> RolloutFailure {
        RolloutFailure { diagnostic, failed_container: None, failed_dependency: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FailedContainer {
    pub task: TaskId,
    pub container: ContainerName,
    pub definition: DefinitionArn,
}
