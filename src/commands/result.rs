//! The result of a command that modifies services, and its exit code.

use std::time::Duration;

use crate::model::{
    ClusterName, Diagnostic, RolloutFailure, RolloutOutcome, Scheduler, ServiceKey, ServiceSpec,
    ServiceStatus,
};

/// The result of a command that modifies services.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CommandReport {
    pub services: Vec<ServiceReport>,
    /// The clusters that have `direct` tasks and no live controller to replace stopped tasks.
    pub clusters_without_controller: Vec<ClusterName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceReport {
    pub key: ServiceKey,
    pub scheduler: Scheduler,
    /// The number of the requested revision. `None` until a number is assigned.
    pub revision: Option<u32>,
    pub outcome: ServiceOutcome,
    /// The last observed status of the service.
    pub status: Option<ServiceStatus>,
    pub elapsed: Duration,
    /// Whether the service runs a `latest` tag whose digest could not be compared. Only `restart`
    /// pulls such a tag again.
    pub has_unchecked_latest_tag: bool,
    /// Caveats of `outcome`, such as an alarm that had no data.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ServiceOutcome {
    /// The service already matched the request.
    Unchanged,
    /// The `--wait serving` condition was met.
    Serving,
    /// The request was persisted, and the command did not wait for the rollout.
    Accepted,
    /// The service was not modified, because `dependency` did not become available.
    Blocked {
        dependency: ServiceKey,
    },
    TimedOut,
    Interrupted,
    Finished(RolloutOutcome),
}

impl ServiceOutcome {
    pub(super) fn from_error(diagnostic: Diagnostic) -> ServiceOutcome {
        ServiceOutcome::Finished(RolloutOutcome::Failed { failure: diagnostic.into() })
    }

    /// Whether the service is known to be available on the requested revision.
    pub(super) fn is_available(&self) -> bool {
        matches!(
            self,
            ServiceOutcome::Unchanged
                | ServiceOutcome::Serving
                | ServiceOutcome::Finished(RolloutOutcome::Succeeded)
        )
    }

    pub fn get_exit_code(&self) -> u8 {
        match self {
            // The outcome of the dependency determines the exit code.
            ServiceOutcome::Blocked { .. } => 0,
            ServiceOutcome::Unchanged
            | ServiceOutcome::Serving
            | ServiceOutcome::Accepted
            | ServiceOutcome::Finished(RolloutOutcome::Succeeded) => 0,
            ServiceOutcome::Finished(RolloutOutcome::Failed { .. }) => 1,
            ServiceOutcome::Finished(RolloutOutcome::RolledBack { .. }) => 3,
            ServiceOutcome::Finished(RolloutOutcome::Superseded { .. }) => 4,
            ServiceOutcome::TimedOut => 5,
            ServiceOutcome::Interrupted => 130,
        }
    }
}

impl ServiceReport {
    pub fn get_failure(&self) -> Option<&RolloutFailure> {
        match &self.outcome {
            ServiceOutcome::Finished(outcome) => outcome.get_failure(),
            _ => None,
        }
    }

    pub(super) fn new_interrupted(key: &ServiceKey, scheduler: Scheduler) -> ServiceReport {
        ServiceReport {
            key: key.clone(),
            scheduler,
            revision: None,
            outcome: ServiceOutcome::Interrupted,
            status: None,
            elapsed: Duration::ZERO,
            has_unchecked_latest_tag: false,
            notes: Vec::new(),
        }
    }
}

impl CommandReport {
    pub(super) fn new_interrupted(specs: &[ServiceSpec]) -> CommandReport {
        let services =
            specs.iter().map(|spec| ServiceReport::new_interrupted(&spec.key, spec.scheduler));
        CommandReport { services: services.collect(), clusters_without_controller: Vec::new() }
    }

    pub fn get_exit_code(&self) -> u8 {
        let has_exit_code = |code: &u8| {
            self.services.iter().any(|service| service.outcome.get_exit_code() == *code)
        };
        let is_blocked =
            |service: &ServiceReport| matches!(service.outcome, ServiceOutcome::Blocked { .. });
        // A dependency that failed outside this command has no report, so `Blocked` alone exits 1.
        [130, 1, 3, 5, 4]
            .into_iter()
            .find(has_exit_code)
            .unwrap_or(self.services.iter().any(is_blocked).into())
    }
}
