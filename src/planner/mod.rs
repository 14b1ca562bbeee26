//! The rollout rules: pure functions from the record and the observed state to the safe actions.
//!
//! | Term | Meaning |
//! |---|---|
//! | desired state | The revision, replica count and policy that should be running |
//! | gate | A condition that blocks or fails a rollout, such as `dependsOn` or an alarm |
//! | replica targets | The desired task count of each revision at the current step |
//! | `min_available` | The minimum number of ready tasks that a scale-down must leave |
//! | `max_total` | The maximum number of tasks that launches may produce |
//! | retained task | A task that counts towards the replica targets |
//! | excess task | Any other task. It is scaled down when `min_available` allows |
//! | registration | One task's membership of one target group or Cloud Map service |
//!
//! The planner keeps no state between plans. An action that is not executed is planned again.

mod actions;
mod bounds;
mod capacity;
mod compute;
mod crash_loop;
mod deadline;
mod direct;
mod gates;
mod input;
pub mod native;
mod observations;
mod outcome;
mod plan;
mod quota_headroom;
pub mod quota_preflight;
pub mod quotas;
#[cfg(test)]
mod tests;

pub use actions::{
    Actions, DirectActions, LaunchDraft, LaunchPlan, MutationKind, PreDeployAction, PreDeployDraft,
    RegistrationStep, ServiceMutation,
};
pub use bounds::Bounds;
pub use capacity::{select_one_off_capacity, split_by_capacity};
pub use compute::compute_plan;
pub use deadline::ProgressTimer;
pub use direct::registration::get_drain_interval;
pub use direct::unrecorded::{can_recover_revisions, describe_unrecorded_tasks};
pub use gates::alarms::is_monitoring_alarms;
pub use gates::canary::compute_canary_task_count;
pub use input::PlanningInput;
pub use observations::{
    DependencyObservation, EcsServiceObservation, PreDeployObservation, PreDeployStatus,
    RolloutObservations,
};
pub use plan::Plan;
