//! The result of comparing an ECS service with the desired state.

use crate::model::{RolloutFailure, WaitReason};
use crate::planner::outcome::Convergence;
use crate::planner::plan::Plan;
use crate::rollout::{DeploymentRef, RolloutEvent};

/// The failure message for an ECS service that disappeared during a rollout.
pub const SERVICE_DELETED_MESSAGE: &str = "the ECS service was deleted outside ecs-roll";

pub struct DeploymentAssessment {
    pub convergence: Convergence,
    pub failure: Option<RolloutFailure>,
}

impl DeploymentAssessment {
    pub const PENDING: Self = Self { convergence: Convergence::Pending, failure: None };
    pub const AVAILABLE: Self = Self { convergence: Convergence::Available, failure: None };
    pub const COMPLETE: Self = Self { convergence: Convergence::Complete, failure: None };

    pub fn from_failure(failure: impl Into<RolloutFailure>) -> Self {
        Self { convergence: Convergence::Pending, failure: Some(failure.into()) }
    }
}

/// Sets `wait_reason` and suspends the progress deadline.
pub fn report_wait(plan: &mut Plan, wait_reason: WaitReason) -> DeploymentAssessment {
    plan.suspend_deadline(wait_reason);
    DeploymentAssessment::PENDING
}

/// Reports a wait for the ECS scheduler, with `event` as its description.
pub fn report_scheduler_wait(plan: &mut Plan, event: Option<&str>) -> DeploymentAssessment {
    report_wait(plan, WaitReason::Scheduler { event: event.map(str::to_owned) })
}

/// Adds the event that stores the rollout's deployment, or the deployment that it is about to replace.
pub fn link_deployment(plan: &mut Plan, deployment: DeploymentRef) -> DeploymentAssessment {
    plan.events.push(RolloutEvent::DeploymentLinked(deployment));
    report_scheduler_wait(plan, None)
}
