//! The planner's entry point: combines the scheduler's actions with the gates that both schedulers share.

use super::gates::{dependencies, pre_deploy};
use super::input::PlanningInput;
use super::plan::Plan;
use super::quotas;
use crate::model::{RolloutOutcome, Scheduler};
use crate::planner::direct::compute::compute_direct_plan;
use crate::planner::gates::status::GateStatus;
use crate::planner::native::compute::compute_native_plan;
use crate::rollout::RolloutEvent;

/// Computes the events to commit, the calls to send and the status of one service.
pub fn compute_plan(input: &PlanningInput) -> Plan {
    let mut plan = match input.record.scheduler {
        Scheduler::Direct => compute_direct_plan(input),
        Scheduler::Native => compute_native_plan(input),
    };
    if let GateStatus::Fail { failure, .. } = pre_deploy::evaluate_gate(input) {
        // The gate has blocked every launch of this rollout, so no rollback is required.
        plan.events = vec![RolloutEvent::from_outcome(RolloutOutcome::Failed { failure })];
    }
    let gate_events = [dependencies::find_event(input), pre_deploy::find_event(input)];
    plan.events.splice(0..0, gate_events.into_iter().flatten());
    if plan.has_desired_state_change() {
        plan.cancel_actions();
    }
    plan.pending_dependency = dependencies::find_pending_dependency(input).cloned();
    plan.pre_deploy = pre_deploy::select_action(input, &plan);
    plan.is_waiting_for_other_rollout = (plan.exhausted_quota.as_ref())
        .is_some_and(|quota| input.quota_usage.is_used_by_other_rollout(quota, &input.record.key));
    plan.active_measured_quotas = is_releasing_quota(input, &plan).then(|| {
        let revisions = input.record.get_desired_revision().into_iter();
        revisions
            .flat_map(|revision| quotas::list_measured_quotas(&revision.fields, input.resources))
            .collect()
    });
    plan
}

/// Whether the rollout is progressing, and so will release the quota that its surge tasks use.
fn is_releasing_quota(input: &PlanningInput, plan: &Plan) -> bool {
    let has_launches = plan.actions.get_launch_count() > 0;
    let is_blocked_by_quota = plan.exhausted_quota.is_some()
        && !has_launches
        && plan.counts.starting_count + plan.counts.draining_count == 0;
    input.record.current_rollout.get_outcome().is_none()
        && !is_blocked_by_quota
        && (!plan.is_idle() || has_launches || plan.counts.draining_count > 0)
}
