//! Decides how many tasks of each revision to launch, and divides them into RunTask calls.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::allocation::{Allocation, CapacityAllocation, PlacementAllocation, RevisionDemand};
use super::replica_targets::{ReplicaTargets, TargetMode};
use super::task_selection::TaskSelection;
use crate::inventory::{Launch, Placement, Readiness, RegistrationState, TrackedTask};
use crate::model::api::RunTask;
use crate::model::{CapacityPool, Time, WaitReason, timing};
use crate::planner::actions::{LaunchDraft, LaunchPlan};
use crate::planner::crash_loop::{CrashLoopBackoff, compute_crash_loop_backoff};
use crate::planner::input::PlanningInput;
use crate::planner::plan::Plan;
use crate::planner::quota_headroom::QuotaHeadroom;
use crate::rate_limit::Cost;

/// The maximum number of unsent launches in the claim for each capacity, which covers the largest burst.
const MAX_QUEUED_LAUNCHES: usize = 100;
/// Launches stop while this many running tasks have been unregistered for `REGISTRATION_BACKLOG_AGE`.
const MAX_REGISTRATION_BACKLOG: usize = 100;

/// The reason why `task_count` desired tasks cannot be launched.
pub struct LaunchBlocker {
    pub task_count: u32,
    /// `None` if the limit is `max_total`, which the scale-down of excess tasks resolves.
    pub wait_reason: Option<WaitReason>,
    /// Whether stopping one of the service's tasks would allow another launch.
    pub is_unblocked_by_scale_down: bool,
}

/// Fills `launches` for every revision in `targets`. Returns the first revision's blocker, if any.
pub fn plan_launches(
    input: &PlanningInput,
    targets: &ReplicaTargets,
    selection: &TaskSelection,
    headroom: &mut QuotaHeadroom,
    launches: &mut LaunchPlan,
    plan: &mut Plan,
) -> Option<LaunchBlocker> {
    let sent_launches = input.inventory.iter_sent_launches().collect_vec();
    launches.resend_tokens = (sent_launches.iter())
        .filter(|launch| {
            let desired_count =
                targets.desired_counts.get(&launch.intent.revision).copied().unwrap_or(0);
            launch.is_unconfirmed() && desired_count >= launch.intent.replicas
        })
        .map(|launch| launch.intent.token.clone())
        .collect();
    if targets.mode == TargetMode::Abandoned {
        return None;
    }

    let total_count = selection.iter().count() as u32 + count_launched_tasks(&sent_launches);
    let surge_limit = targets.bounds.max_total.saturating_sub(total_count);
    let mut blocker = None;
    // The stable revision is planned first, because its tasks restore availability.
    let desired_counts = targets
        .desired_counts
        .iter()
        .sorted_by_key(|(revision_id, _)| !input.is_stable_revision(revision_id));
    for (revision_id, &desired_count) in desired_counts {
        let is_blocked = matches!(targets.mode, TargetMode::Blocked(_))
            && !input.is_stable_revision(revision_id);
        let Some(revision) = input.record.find_revision(revision_id).filter(|_| !is_blocked) else {
            continue;
        };
        let demand = RevisionDemand {
            input,
            revision,
            desired_count,
            retained_tasks: selection.get_retained_tasks(revision_id),
            sent_launches: sent_launches
                .iter()
                .copied()
                .filter(|launch| launch.intent.revision == *revision_id)
                .collect(),
        };
        let remaining_surge = surge_limit - launches.task_count;
        blocker =
            blocker.or(plan_revision_launches(&demand, remaining_surge, headroom, launches, plan));
    }
    blocker
}

fn count_launched_tasks(sent_launches: &[&Launch]) -> u32 {
    sent_launches.iter().map(|launch| launch.intent.count).sum()
}

/// Adds at most `surge_limit` tasks of one revision to `launches`.
fn plan_revision_launches(
    demand: &RevisionDemand,
    surge_limit: u32,
    headroom: &mut QuotaHeadroom,
    launches: &mut LaunchPlan,
    plan: &mut Plan,
) -> Option<LaunchBlocker> {
    let current_count =
        demand.retained_tasks.len() as u32 + count_launched_tasks(&demand.sent_launches);
    let missing_count = demand.desired_count.saturating_sub(current_count);
    let pin_deadline = request_pinned_definition(demand, missing_count, plan);
    if missing_count == 0 {
        return None;
    }
    let (launch_limit, limit_reason) = match pin_deadline {
        Some(pin_deadline) => {
            plan.schedule_replan(pin_deadline);
            (0, Some(WaitReason::Launches { tasks: missing_count }))
        }
        None => compute_launch_limit(demand, plan),
    };
    let allowed_count = missing_count.min(launch_limit);
    let mut allocation = Allocation::new(demand, headroom);
    let allocated_count = allocation.allocate_tasks(allowed_count.min(surge_limit), headroom);
    launches.task_count += allocated_count;
    for share in &allocation.shares {
        draft_launch_intents(demand, share, launches);
    }

    let (task_count, wait_reason, is_unblocked_by_scale_down) =
        if allocated_count < allowed_count.min(surge_limit) {
            let (wait_reason, is_unblocked_by_scale_down) = allocation.find_blocker(headroom, plan);
            (allowed_count - allocated_count, Some(wait_reason), is_unblocked_by_scale_down)
        } else if allocated_count < allowed_count {
            (allowed_count - allocated_count, None, true)
        } else {
            (missing_count - allocated_count, limit_reason, false)
        };
    (task_count > 0).then_some(LaunchBlocker {
        task_count,
        wait_reason,
        is_unblocked_by_scale_down,
    })
}

/// Sets `revision_to_pin` if the revision needs its pinned definition, and returns the time until which
/// launches wait for it. Only replacements of the stable revision wait, because its image tag may have
/// been overwritten. If the tag is known to be overwritten, they wait without a timeout.
fn request_pinned_definition(
    demand: &RevisionDemand,
    missing_count: u32,
    plan: &mut Plan,
) -> Option<Time> {
    let RevisionDemand { input, revision, retained_tasks, .. } = *demand;
    if revision.pinned_definition.is_some() || revision.digests.is_empty() {
        return None;
    }
    if missing_count > 0
        || retained_tasks.iter().any(|tracked_task| tracked_task.task.has_other_digest(revision))
    {
        plan.revision_to_pin = Some(revision.id.clone());
    }
    if !input.is_stable_revision(&revision.id) {
        return None;
    }
    if input.record.has_moved_tag(revision) {
        return Some(Time::NEVER);
    }
    let requested_at =
        input.observations.pin_requested_at.get(&revision.id).copied().unwrap_or(input.now);
    let deadline = requested_at + timing::PIN_TIMEOUT;
    let can_launch_by_tag = input.observations.unpinned_revisions.contains(&revision.id);
    (!can_launch_by_tag && deadline > input.now).then_some(deadline)
}

/// Returns the launch limit that a crash loop or a registration backlog imposes, with its wait reason.
fn compute_launch_limit(demand: &RevisionDemand, plan: &mut Plan) -> (u32, Option<WaitReason>) {
    let RevisionDemand { input, revision, retained_tasks, .. } = *demand;
    if let Some(CrashLoopBackoff { until, reason }) =
        compute_crash_loop_backoff(input, &revision.id)
    {
        let is_starting = |tracked_task: &&TrackedTask| {
            matches!(tracked_task.readiness, Readiness::Starting | Readiness::AwaitingMinReady)
                && tracked_task.available_since.is_none()
        };
        let has_pending_attempt =
            !demand.sent_launches.is_empty() || retained_tasks.iter().any(is_starting);
        if until > input.now {
            plan.schedule_replan(until);
        }
        return (
            u32::from(!has_pending_attempt && until <= input.now),
            Some(WaitReason::CrashLoop { reason, until }),
        );
    }
    let is_in_backlog = |tracked_task: &&&TrackedTask| {
        let is_unregistered = !tracked_task.registrations.is_empty()
            && tracked_task
                .registrations
                .iter()
                .all(|registration| registration.state == RegistrationState::NeverRegistered);
        is_unregistered
            && tracked_task.has_healthy_containers(&revision.definition_summary)
            && tracked_task.running_since.is_some_and(|running_since| {
                input.now - running_since > timing::REGISTRATION_BACKLOG_AGE
            })
    };
    match retained_tasks.iter().filter(is_in_backlog).count() {
        backlog_count @ MAX_REGISTRATION_BACKLOG.. => {
            (0, Some(WaitReason::Registration { tasks: backlog_count as u32 }))
        }
        _ => (u32::MAX, None),
    }
}

/// Retains the unsent launches that fit `share`, and drafts launches for its remaining tasks.
fn draft_launch_intents(
    demand: &RevisionDemand,
    share: &CapacityAllocation,
    launches: &mut LaunchPlan,
) {
    let RevisionDemand { input, revision, desired_count, .. } = *demand;
    let definition = revision.get_launch_definition();
    let batch_size = compute_batch_size(input, share.capacity.get_pool());
    let mut remaining_counts: BTreeMap<&Placement, u32> = share
        .placements
        .iter()
        .map(|allocation| (&allocation.placement, allocation.allocated_count))
        .collect();
    let unsent_launches = input.inventory.launches.iter().filter(|launch| {
        launch.is_unsent()
            && launch.intent.revision == revision.id
            && launch.intent.capacity == share.capacity
            && launch.intent.definition == *definition
    });
    let mut queued_count = 0;
    for launch in unsent_launches {
        let intent = &launch.intent;
        let Some(remaining_count) = remaining_counts
            .get_mut(&launch.get_placement())
            .filter(|task_count| **task_count >= intent.count)
        else {
            continue;
        };
        // A partial batch that is not first in the queue is redrafted, to merge it with newer tasks.
        let can_grow = intent.count < batch_size.min(*remaining_count) && queued_count > 0;
        if !can_grow && intent.count <= batch_size && intent.replicas <= desired_count {
            *remaining_count -= intent.count;
            queued_count += 1;
            launches.retained_tokens.push(intent.token.clone());
        }
    }
    // The queue is refilled only when it is half empty, to reduce the number of claim writes.
    let max_draft_count =
        if queued_count > MAX_QUEUED_LAUNCHES / 2 { 0 } else { MAX_QUEUED_LAUNCHES - queued_count };
    let batches = share.placements.iter().flat_map(|PlacementAllocation { placement, .. }| {
        let remaining_count = remaining_counts.get(placement).copied().unwrap_or(0);
        (0..remaining_count.div_ceil(batch_size).min(max_draft_count as u32)).map(
            move |batch_index| {
                (
                    batch_index,
                    (remaining_count - batch_index * batch_size).min(batch_size),
                    placement,
                )
            },
        )
    });
    let batches = batches
        .sorted_by_key(|&(batch_index, task_count, _)| (task_count < batch_size, batch_index));
    launches.drafts.extend(batches.take(max_draft_count).map(|(_, task_count, placement)| {
        LaunchDraft {
            revision: revision.id.clone(),
            definition: definition.clone(),
            count: task_count,
            placement: placement.clone(),
            replicas: desired_count,
        }
    }));
}

/// Returns `RunTask::MAX_BATCH_SIZE`, or the burst size of a per-task rate limit if that is smaller.
fn compute_batch_size(input: &PlanningInput, pool: CapacityPool) -> u32 {
    let per_task_limits =
        (Cost::from_run_task(pool, RunTask::MAX_BATCH_SIZE, false).tokens.into_iter())
            .filter(|(_, token_count)| *token_count > 1);
    let burst_sizes = per_task_limits
        .filter_map(|(limit, _)| input.rate_limiter.get_rate(limit))
        .map(|rate| rate.burst as u32);
    burst_sizes.fold(RunTask::MAX_BATCH_SIZE, u32::min).max(1)
}
