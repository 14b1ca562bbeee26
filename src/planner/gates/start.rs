//! The order of the gates that block the launches of a rollout.

use super::status::GateStatus;
use super::{dependencies, pause, pre_deploy};
use crate::model::WaitReason;
use crate::planner::input::PlanningInput;

const START_GATES: [fn(&PlanningInput) -> GateStatus; 3] =
    [pause::evaluate_gate, dependencies::evaluate_gate, pre_deploy::evaluate_gate];

/// Returns the wait reason of the first gate in `START_GATES` that does not pass. Gates do not block a
/// rollback.
pub fn find_blocking_gate(input: &PlanningInput) -> Option<WaitReason> {
    let mut gates = START_GATES.iter().filter(|_| input.is_progressing());
    gates.find_map(|evaluate_gate| evaluate_gate(input).into_wait_reason())
}
