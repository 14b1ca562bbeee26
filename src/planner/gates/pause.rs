//! Blocks a rollout between `ecs-roll pause` and `ecs-roll resume`.

use super::status::GateStatus;
use crate::model::WaitReason;
use crate::planner::input::PlanningInput;

pub fn evaluate_gate(input: &PlanningInput) -> GateStatus {
    if input.is_progressing() && input.record.current_rollout.is_paused {
        GateStatus::Wait(WaitReason::Paused)
    } else {
        GateStatus::Pass
    }
}
