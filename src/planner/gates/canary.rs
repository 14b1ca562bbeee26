//! Blocks a canary at a `pause` step, until its duration has elapsed or it is promoted.

use super::status::GateStatus;
use crate::model::{CanaryStep, CountOrPercent, WaitReason};
use crate::planner::input::PlanningInput;
use crate::rollout::{RolloutEvent, ServiceRecord};

/// Waits while the current canary step is a pause.
pub fn evaluate_gate(input: &PlanningInput) -> GateStatus {
    match get_current_step(input.record) {
        Some(CanaryStep::Pause(duration)) => {
            let started_at = input.record.current_rollout.timer_started_at.unwrap_or(input.now);
            let until = duration.map(|duration| started_at + duration);
            GateStatus::Wait(WaitReason::Canary { weight: get_current_weight(input.record), until })
        }
        Some(CanaryStep::SetWeight(_)) | None => GateStatus::Pass,
    }
}

/// Returns the event that starts or completes a timed pause, if one is due.
pub fn find_event(input: &PlanningInput) -> Option<RolloutEvent> {
    let rollout = &input.record.current_rollout;
    let CanaryStep::Pause(Some(duration)) = get_current_step(input.record)? else { return None };
    match rollout.timer_started_at {
        None => Some(RolloutEvent::TimerStarted),
        Some(started_at) => (started_at + duration <= input.now)
            .then_some(RolloutEvent::StepCompleted { step_index: rollout.canary_step_index }),
    }
}

pub fn get_current_step(record: &ServiceRecord) -> Option<CanaryStep> {
    record.get_canary_steps().get(record.current_rollout.canary_step_index).copied()
}

/// Returns the weight of the last `setWeight` step up to the current step, or 0 if there is none.
pub fn get_current_weight(record: &ServiceRecord) -> u32 {
    let started_steps =
        record.get_canary_steps().iter().take(record.current_rollout.canary_step_index + 1);
    started_steps.fold(0, |weight, step| match step {
        CanaryStep::SetWeight(step_weight) => *step_weight,
        CanaryStep::Pause(_) => weight,
    })
}

/// Returns `weight` percent of `replicas`, rounded up.
pub fn compute_canary_task_count(weight: u32, replicas: u32) -> u32 {
    CountOrPercent::Percent(weight).resolve_rounding_up(replicas)
}
