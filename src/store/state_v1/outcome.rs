//! The outcome of a rollout, and the cause of its failure.

use serde::{Deserialize, Serialize};

use super::service::ServiceKeyV1;
use crate::model::{
    ContainerName, DefinitionArn, Diagnostic, DiagnosticKind, FailedContainer, RolloutFailure,
    RolloutOutcome, TaskId,
};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", tag = "result")]
pub(super) enum RolloutOutcomeV1 {
    Succeeded,
    Failed {
        failure: RolloutFailureV1,
    },
    RolledBack {
        failure: RolloutFailureV1,
        to_revision: u32,
    },
    Superseded {
        #[serde(rename = "by")]
        superseded_by: String,
    },
}

impl From<RolloutOutcome> for RolloutOutcomeV1 {
    fn from(outcome: RolloutOutcome) -> Self {
        match outcome {
            RolloutOutcome::Succeeded => Self::Succeeded,
            RolloutOutcome::Failed { failure } => Self::Failed { failure: failure.into() },
            RolloutOutcome::RolledBack { failure, to_revision } => {
                Self::RolledBack { failure: failure.into(), to_revision }
            }
            RolloutOutcome::Superseded { superseded_by } => Self::Superseded { superseded_by },
        }
    }
}

impl From<RolloutOutcomeV1> for RolloutOutcome {
    fn from(dto: RolloutOutcomeV1) -> Self {
        match dto {
            RolloutOutcomeV1::Succeeded => Self::Succeeded,
            RolloutOutcomeV1::Failed { failure } => Self::Failed { failure: failure.into() },
            RolloutOutcomeV1::RolledBack { failure, to_revision } => {
                Self::RolledBack { failure: failure.into(), to_revision }
            }
            RolloutOutcomeV1::Superseded { superseded_by } => Self::Superseded { superseded_by },
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RolloutFailureV1 {
    #[serde(flatten)]
    diagnostic: DiagnosticV1,
    #[serde(rename = "culprit", default, skip_serializing_if = "Option::is_none")]
    failed_container: Option<FailedContainerV1>,
    #[serde(rename = "heldBackBy", default, skip_serializing_if = "Option::is_none")]
    failed_dependency: Option<ServiceKeyV1>,
}

impl From<RolloutFailure> for RolloutFailureV1 {
    fn from(failure: RolloutFailure) -> Self {
        Self {
            diagnostic: failure.diagnostic.into(),
            failed_container: failure.failed_container.map(Into::into),
            failed_dependency: failure.failed_dependency.map(Into::into),
        }
    }
}

impl From<RolloutFailureV1> for RolloutFailure {
    fn from(dto: RolloutFailureV1) -> Self {
        Self {
            diagnostic: dto.diagnostic.into(),
            failed_container: dto.failed_container.map(Into::into),
            failed_dependency: dto.failed_dependency.map(Into::into),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiagnosticV1 {
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
    #[serde(default)]
    kind: DiagnosticKindV1,
}

impl From<Diagnostic> for DiagnosticV1 {
    fn from(diagnostic: Diagnostic) -> Self {
        Self { message: diagnostic.message, hint: diagnostic.hint, kind: diagnostic.kind.into() }
    }
}

impl From<DiagnosticV1> for Diagnostic {
    fn from(dto: DiagnosticV1) -> Self {
        Self { message: dto.message, hint: dto.hint, kind: dto.kind.into() }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum DiagnosticKindV1 {
    InvalidInput,
    Denied,
    Transient,
    #[default]
    Other,
}

impl From<DiagnosticKind> for DiagnosticKindV1 {
    fn from(kind: DiagnosticKind) -> Self {
        match kind {
            DiagnosticKind::InvalidInput => Self::InvalidInput,
            DiagnosticKind::Denied => Self::Denied,
            DiagnosticKind::Transient => Self::Transient,
            DiagnosticKind::Other => Self::Other,
        }
    }
}

impl From<DiagnosticKindV1> for DiagnosticKind {
    fn from(dto: DiagnosticKindV1) -> Self {
        match dto {
            DiagnosticKindV1::InvalidInput => Self::InvalidInput,
            DiagnosticKindV1::Denied => Self::Denied,
            DiagnosticKindV1::Transient => Self::Transient,
            DiagnosticKindV1::Other => Self::Other,
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct FailedContainerV1 {
    task: TaskId,
    container: ContainerName,
    definition: DefinitionArn,
}

impl From<FailedContainer> for FailedContainerV1 {
    fn from(container: FailedContainer) -> Self {
        Self {
            task: container.task,
            container: container.container,
            definition: container.definition,
        }
    }
}

impl From<FailedContainerV1> for FailedContainer {
    fn from(dto: FailedContainerV1) -> Self {
        Self { task: dto.task, container: dto.container, definition: dto.definition }
    }
}
