//! Delays success for `bakeSeconds` after the new tasks are available, while alarms are monitored.

use super::alarms::is_monitoring_alarms;
use super::status::GateStatus;
use crate::model::{WaitReason, seconds};
use crate::planner::input::PlanningInput;
use crate::rollout::RolloutEvent;

/// Passes once the alarms have been read at or after the end of the bake.
pub fn evaluate_gate(input: &PlanningInput) -> GateStatus {
    let rollout = &input.record.current_rollout;
    if !is_monitoring_alarms(input.record) {
        return GateStatus::Pass;
    }
    let until = rollout.timer_started_at.unwrap_or(input.now)
        + seconds(rollout.desired_state.policy.bake_seconds);
    let is_complete = rollout.timer_started_at.is_some()
        && input
            .observations
            .alarms
            .as_ref()
            .is_some_and(|(_, requested_at)| *requested_at >= until);
    if is_complete { GateStatus::Pass } else { GateStatus::Wait(WaitReason::Bake { until }) }
}

/// Returns `TimerStarted` if the bake has not started. Call it only when the new tasks are available.
pub fn find_event(input: &PlanningInput) -> Option<RolloutEvent> {
    (is_monitoring_alarms(input.record) && input.record.current_rollout.timer_started_at.is_none())
        .then_some(RolloutEvent::TimerStarted)
}
