//! Why `apply_event` rejects an event.

use super::record::ServiceRecord;
use crate::model::{Diagnostic, RolloutOutcome, RolloutTrigger, ServiceKey};

/// An event that is not valid for the record of `service`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RejectedEvent {
    pub service: ServiceKey,
    pub reason: RejectionReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RejectionReason {
    DeletionInProgress,
    DeletionFailed,
    Deleted,
    /// `restart` or `scale` would supersede a new release and skip its `preDeploy` or canary steps.
    ReleaseInProgress,
    /// The scheduler cannot pause a deployment that ECS has started.
    DeploymentStarted,
    /// The state machine has no such transition. This indicates a bug in the caller.
    InvalidTransition,
}

impl RejectedEvent {
    pub(super) fn new(record: &ServiceRecord, reason: RejectionReason) -> RejectedEvent {
        RejectedEvent { service: record.key.clone(), reason }
    }
}

/// Fails if the current generation of `record` is a `delete`, in any state.
pub fn check_not_deleted(record: &ServiceRecord) -> Result<(), RejectedEvent> {
    if record.current_rollout.trigger != RolloutTrigger::Delete {
        return Ok(());
    }
    let reason = match record.current_rollout.get_outcome() {
        Some(RolloutOutcome::Succeeded) => RejectionReason::Deleted,
        Some(_) => RejectionReason::DeletionFailed,
        None => RejectionReason::DeletionInProgress,
    };
    Err(RejectedEvent::new(record, reason))
}

impl From<RejectedEvent> for Diagnostic {
    fn from(RejectedEvent { service, reason }: RejectedEvent) -> Diagnostic {
        let (message, hint) = match reason {
            RejectionReason::DeletionInProgress => (
                format!("service {service} is being deleted"),
                format!("run `ecs-roll resume {service}` to finish the deletion"),
            ),
            RejectionReason::DeletionFailed => (
                format!("service {service} could not be deleted"),
                format!("run `ecs-roll delete {service}` to retry the deletion"),
            ),
            RejectionReason::Deleted => (
                format!("service {service} has been deleted"),
                "run `ecs-roll apply` to recreate the service".to_owned(),
            ),
            RejectionReason::ReleaseInProgress => (
                format!("service {service} has a release in progress"),
                "wait for the rollout to finish, or run `ecs-roll abort`".to_owned(),
            ),
            RejectionReason::DeploymentStarted => (
                format!("the ECS deployment of service {service} has started and cannot be paused"),
                "run `ecs-roll abort` to roll back the deployment".to_owned(),
            ),
            RejectionReason::InvalidTransition => {
                return Diagnostic::new(format!(
                    "internal error: invalid rollout state transition for service {service}"
                ));
            }
        };
        Diagnostic::from_invalid_input(message).with_hint(hint)
    }
}
