//! The `result` field of a service or a history entry, and the fields that depend on its value.

use serde::Serialize;

use super::diagnostic::DiagnosticV1;
use super::service::ServiceKeyV1;
use crate::commands::ServiceOutcome;
use crate::model::{FailedContainer, RolloutFailure, RolloutOutcome};

#[derive(Serialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "result")]
pub enum OutcomeV1<'a> {
    Succeeded,
    Failed {
        failure: FailureV1<'a>,
    },
    RolledBack {
        failure: FailureV1<'a>,
        to_revision: u32,
    },
    Superseded {
        #[serde(rename = "by")]
        superseded_by: &'a str,
    },
    Unchanged,
    Serving,
    Accepted,
    #[serde(rename = "heldBack")]
    Blocked {
        dependency: ServiceKeyV1<'a>,
    },
    TimedOut,
    Interrupted,
}

impl<'a> From<&'a RolloutOutcome> for OutcomeV1<'a> {
    fn from(outcome: &'a RolloutOutcome) -> Self {
        match outcome {
            RolloutOutcome::Succeeded => Self::Succeeded,
            RolloutOutcome::Failed { failure } => Self::Failed { failure: failure.into() },
            RolloutOutcome::RolledBack { failure, to_revision } => {
                Self::RolledBack { failure: failure.into(), to_revision: *to_revision }
            }
            RolloutOutcome::Superseded { superseded_by } => Self::Superseded { superseded_by },
        }
    }
}

impl<'a> From<&'a ServiceOutcome> for OutcomeV1<'a> {
    fn from(outcome: &'a ServiceOutcome) -> Self {
        match outcome {
            ServiceOutcome::Unchanged => Self::Unchanged,
            ServiceOutcome::Serving => Self::Serving,
            ServiceOutcome::Accepted => Self::Accepted,
            ServiceOutcome::Blocked { dependency } => {
                Self::Blocked { dependency: dependency.into() }
            }
            ServiceOutcome::TimedOut => Self::TimedOut,
            ServiceOutcome::Interrupted => Self::Interrupted,
            ServiceOutcome::Finished(rollout_outcome) => rollout_outcome.into(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailureV1<'a> {
    #[serde(flatten)]
    diagnostic: DiagnosticV1<'a>,
    #[serde(rename = "culprit", skip_serializing_if = "Option::is_none")]
    failed_container: Option<FailedContainerV1<'a>>,
    #[serde(rename = "heldBackBy", skip_serializing_if = "Option::is_none")]
    failed_dependency: Option<ServiceKeyV1<'a>>,
}

impl<'a> From<&'a RolloutFailure> for FailureV1<'a> {
    fn from(failure: &'a RolloutFailure) -> Self {
        Self {
            diagnostic: (&failure.diagnostic).into(),
            failed_container: failure.failed_container.as_ref().map(Into::into),
            failed_dependency: failure.failed_dependency.as_ref().map(Into::into),
        }
    }
}

#[derive(Serialize)]
struct FailedContainerV1<'a> {
    task: &'a str,
    container: &'a str,
    definition: &'a str,
}

impl<'a> From<&'a FailedContainer> for FailedContainerV1<'a> {
    fn from(FailedContainer { task, container, definition }: &'a FailedContainer) -> Self {
        Self { task, container, definition }
    }
}
