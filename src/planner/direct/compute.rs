//! Computes the plan of a `direct` service.

use super::constraint_mismatch::detect_constraint_mismatch;
use super::launches::plan_launches;
use super::registration::plan_registrations;
use super::replica_targets::{
    ReplicaTargets, TargetMode, compute_replica_targets, get_stable_replicas,
};
use super::scale_down::select_tasks_to_scale_down;
use super::task_selection::{TaskSelection, select_tasks};
use super::unrecorded::{correct_stable_revision, detect_unrecorded_failure};
use super::usage::compute_inventory_usage;
use super::wait_reason::{WaitReasons, find_scale_down_wait_reason, find_scale_up_wait_reason};
use crate::inventory::{QuotaConsumer, Readiness, TrackedTask};
use crate::model::{RevisionId, RolloutFailure, TaskCounts, Time, WaitReason};
use crate::planner::actions::{Actions, DirectActions};
use crate::planner::gates::canary;
use crate::planner::input::PlanningInput;
use crate::planner::outcome::{Convergence, derive_phase, plan_outcome};
use crate::planner::plan::Plan;
use crate::planner::quota_headroom::QuotaHeadroom;
use crate::rollout::RolloutEvent;

pub fn compute_direct_plan(input: &PlanningInput) -> Plan {
    let PlanningInput { record, inventory, now, .. } = *input;
    let desired_state = record.get_latest_desired_state();
    let targets = compute_replica_targets(input);
    let selection = select_tasks(input, &targets);
    let mut actions = DirectActions::default();
    let mut plan =
        Plan::new(desired_state.replicas.unwrap_or(0), Actions::Direct(DirectActions::default()));
    plan.counts = count_tasks(&selection, &desired_state.revision);

    let consumer = QuotaConsumer::Service(record.key.clone());
    let mut headroom = QuotaHeadroom::new(input, consumer, compute_inventory_usage(input));
    let blocker =
        plan_launches(input, &targets, &selection, &mut headroom, &mut actions.launches, &mut plan);
    plan.usage = headroom.usage;
    // When a placement's backoff ends, the tasks that were launched elsewhere can be rebalanced.
    plan.schedule_replan(
        inventory.placement_backoff.get_next_retry_time(now).unwrap_or(Time::NEVER),
    );

    // Degraded tasks are stopped to free capacity only if no launch or transition will free any.
    let has_launches = actions.launches.task_count > 0;
    let has_transitions = has_launches || inventory.tasks.values().any(is_in_transition);
    let blocked_count = (blocker.as_ref())
        .filter(|blocker| blocker.is_unblocked_by_scale_down && !has_transitions)
        .map_or(0, |blocker| blocker.task_count);
    let mut scale_down_tasks =
        select_tasks_to_scale_down(input, &selection, targets.bounds.min_available, blocked_count);
    if inventory.unrecorded_count > 0 {
        scale_down_tasks
            .retain(|tracked_task| record.find_revision(&tracked_task.revision).is_some());
    }
    plan_registrations(input, &selection, &scale_down_tasks, &mut actions, &mut plan);

    let wait_reasons = WaitReasons {
        launch: blocker.and_then(|blocker| blocker.wait_reason),
        scale_up: find_scale_up_wait_reason(input, &selection, &actions),
        scale_down: find_scale_down_wait_reason(input, &scale_down_tasks, &actions),
    };
    plan.actions = Actions::Direct(actions);
    plan.is_only_draining = record.current_rollout.has_been_available
        && wait_reasons.scale_up.is_none()
        && wait_reasons.is_draining()
        && selection
            .excess_tasks
            .iter()
            .all(|tracked_task| tracked_task.readiness == Readiness::Draining);
    plan.is_only_launching = has_launches && is_only_launching(input, &plan);
    plan.is_below_min_available =
        has_launches && is_below_min_available(input, &targets, &selection);

    let convergence = plan_convergence(input, &targets, &selection, wait_reasons, &mut plan);
    plan.phase = derive_phase(record, convergence);
    plan.events.extend(find_first_digests(input, &selection));
    let mismatch = detect_constraint_mismatch(input);
    if record.current_rollout.get_outcome().is_some() {
        plan.warning.clone_from(&mismatch);
    }
    if let Some(correction) = correct_stable_revision(input) {
        plan.events.push(correction);
    } else {
        let failure =
            mismatch.map(RolloutFailure::from).or_else(|| detect_unrecorded_failure(input));
        plan_outcome(input, convergence, failure, &mut plan);
    }
    plan
}

/// Compares the ready tasks with `targets`. Sets the plan's wait reason, and advances the canary.
fn plan_convergence(
    input: &PlanningInput,
    targets: &ReplicaTargets,
    selection: &TaskSelection,
    wait_reasons: WaitReasons,
    plan: &mut Plan,
) -> Convergence {
    let PlanningInput { record, inventory, observations, now, .. } = *input;
    // Only an outcome or a scale-down requires fresh observations. Otherwise polling may be slow.
    let is_stale_allowed = record.current_rollout.get_outcome().is_some() || plan.is_only_draining;
    let has_ready_tasks = |(revision_id, &desired_count): (&RevisionId, &u32)| {
        let ready_tasks =
            (selection.get_retained_tasks(revision_id).iter()).filter(|tracked_task| {
                tracked_task.readiness == Readiness::Ready
                    && (is_stale_allowed || tracked_task.is_fresh(now))
            });
        ready_tasks.count() >= desired_count as usize
    };
    let is_available = targets.desired_counts.iter().all(has_ready_tasks);
    let is_complete = is_available
        && selection.excess_tasks.is_empty()
        && wait_reasons.scale_down.is_none()
        && !inventory.has_sent_launches()
        && !observations.has_possible_untracked_tasks
        && !observations.has_possible_stale_targets;

    plan.is_deadline_suspended = wait_reasons.is_deadline_suspended();
    // If no task or target explains the wait, the plan is waiting for a fresh observation.
    plan.wait_reason =
        wait_reasons.into_first_reason().or((!is_complete).then_some(WaitReason::Inventory));
    // Stale observations mean that reads are rate limited, which the revision did not cause.
    plan.is_deadline_suspended |= plan.wait_reason == Some(WaitReason::Inventory)
        && selection.iter().any(|tracked_task| !tracked_task.is_fresh(now));

    match &targets.mode {
        TargetMode::Converge | TargetMode::Abandoned if is_complete => {
            return Convergence::Complete;
        }
        TargetMode::Converge if is_available => return Convergence::Available,
        TargetMode::Converge | TargetMode::Abandoned => {}
        TargetMode::Blocked(wait_reason) => plan.suspend_deadline(wait_reason.clone()),
        TargetMode::Canary => {
            let canary_target = targets
                .desired_counts
                .get_key_value(&record.current_rollout.desired_state.revision);
            advance_canary(input, canary_target.is_some_and(has_ready_tasks), plan);
        }
    }
    Convergence::Pending
}

/// Completes a `setWeight` step when its tasks are ready, and a `pause` step when its timer expires.
fn advance_canary(input: &PlanningInput, has_ready_canary_tasks: bool, plan: &mut Plan) {
    let Some(wait_reason) = canary::evaluate_gate(input).into_wait_reason() else {
        let step_index = input.record.current_rollout.canary_step_index;
        return plan
            .events
            .extend(has_ready_canary_tasks.then_some(RolloutEvent::StepCompleted { step_index }));
    };
    match (canary::find_event(input), &wait_reason) {
        (Some(event), _) => plan.events.push(event),
        (None, WaitReason::Canary { until: Some(until), .. }) => plan.schedule_replan(*until),
        (None, _) => {}
    }
    plan.suspend_deadline(wait_reason);
}

fn is_only_launching(input: &PlanningInput, plan: &Plan) -> bool {
    let TaskCounts { ready_count, starting_count, unhealthy_count, old_count, .. } = plan.counts;
    !input.inventory.has_sent_launches()
        && (starting_count, unhealthy_count) == (0, 0)
        && ready_count + old_count <= plan.replicas
}

fn is_below_min_available(
    input: &PlanningInput,
    targets: &ReplicaTargets,
    selection: &TaskSelection,
) -> bool {
    let viable_count = selection
        .iter()
        .filter(|tracked_task| tracked_task.readiness > Readiness::Unhealthy)
        .count();
    (viable_count as u32) < targets.bounds.min_available.min(get_stable_replicas(input.record))
}

fn is_in_transition(tracked_task: &TrackedTask) -> bool {
    match tracked_task.readiness {
        Readiness::Terminating | Readiness::Draining | Readiness::AwaitingMinReady => true,
        Readiness::Starting => tracked_task.available_since.is_none(),
        Readiness::Unhealthy | Readiness::Ready => false,
    }
}

fn count_tasks(selection: &TaskSelection, desired_revision_id: &RevisionId) -> TaskCounts {
    let mut task_counts = TaskCounts::default();
    for tracked_task in selection.iter() {
        *match tracked_task.readiness {
            Readiness::Terminating | Readiness::Draining => &mut task_counts.draining_count,
            _ if tracked_task.revision != *desired_revision_id => &mut task_counts.old_count,
            Readiness::Ready => &mut task_counts.ready_count,
            Readiness::Unhealthy => &mut task_counts.unhealthy_count,
            Readiness::Starting | Readiness::AwaitingMinReady => &mut task_counts.starting_count,
        } += 1;
    }
    task_counts
}

/// Returns the digests that the desired revision's first running task pulled, if the record has none.
fn find_first_digests(input: &PlanningInput, selection: &TaskSelection) -> Option<RolloutEvent> {
    let record = input.record;
    let revision = record
        .find_revision(&record.get_desired_state()?.revision)
        .filter(|revision| revision.digests.is_empty())?;
    let tasks =
        selection.get_retained_tasks(&revision.id).iter().map(|tracked_task| &*tracked_task.task);
    let digests = revision.definition_summary.get_pulled_digests(tasks);
    (!digests.is_empty())
        .then(|| RolloutEvent::DigestsResolved { revision: revision.id.clone(), digests })
}
