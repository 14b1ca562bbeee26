//! Computes the desired task count of each revision at the rollout's current step.

use std::collections::BTreeMap;

use crate::inventory::Readiness;
use crate::model::{RevisionId, WaitReason};
use crate::planner::bounds::Bounds;
use crate::planner::gates::canary;
use crate::planner::gates::start::find_blocking_gate;
use crate::planner::input::PlanningInput;
use crate::rollout::{DesiredState, ServiceRecord};

pub struct ReplicaTargets {
    pub desired_counts: BTreeMap<RevisionId, u32>,
    pub bounds: Bounds,
    pub mode: TargetMode,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetMode {
    /// Only the tasks of the desired state are retained.
    Converge,
    /// The canary tasks run in addition to all stable tasks.
    Canary,
    /// The running tasks are retained, and only tasks of the stable revision are launched.
    Blocked(WaitReason),
    /// The rollout failed and there is no stable revision. Healthy tasks are retained, and none are launched.
    Abandoned,
}

pub fn compute_replica_targets(input: &PlanningInput) -> ReplicaTargets {
    let record = input.record;
    if input.inventory.unrecorded_count > 0 {
        return compute_targets_with_unrecorded_tasks(input);
    }
    let Some(desired_state) = record.get_desired_state() else {
        return ReplicaTargets {
            desired_counts: count_tasks_by_revision(input, Readiness::AwaitingMinReady),
            bounds: Bounds { min_available: 0, max_total: 0 },
            mode: TargetMode::Abandoned,
        };
    };
    let (replicas, stable_replicas) = (get_replicas(desired_state), get_stable_replicas(record));
    let compute_bounds =
        |replicas| Bounds::from_rolling_update(replicas, desired_state.policy.rolling_update);
    // Until the stable tasks can be scaled down they keep `stable_replicas`, even if `replicas` is smaller.
    let overlap_bounds = Bounds {
        min_available: compute_bounds(stable_replicas).min_available,
        max_total: compute_bounds(replicas)
            .max_total
            .saturating_add(stable_replicas.saturating_sub(replicas)),
    };

    if let Some(wait_reason) = find_blocking_gate(input) {
        let mut desired_counts = count_tasks_by_revision(input, Readiness::Starting);
        let missing_count = stable_replicas.saturating_sub(desired_counts.values().sum());
        if let Some(stable_state) = &record.stable_state {
            *desired_counts.entry(stable_state.revision.clone()).or_default() += missing_count;
        }
        return ReplicaTargets {
            desired_counts,
            bounds: overlap_bounds,
            mode: TargetMode::Blocked(wait_reason),
        };
    }

    if let (Some(_), Some(stable_state)) = (canary::get_current_step(record), &record.stable_state)
    {
        let canary_count =
            canary::compute_canary_task_count(canary::get_current_weight(record), replicas);
        let desired_counts = [
            (desired_state.revision.clone(), canary_count),
            (stable_state.revision.clone(), stable_replicas),
        ]
        .into();
        return ReplicaTargets { desired_counts, bounds: overlap_bounds, mode: TargetMode::Canary };
    }

    let mut bounds = compute_bounds(replicas);
    if record.current_rollout.get_outcome().is_some() && bounds.max_total > replicas {
        // `maxUnavailable` applies only to rollouts. In the steady state, a task is scaled down only
        // after its replacement is ready.
        bounds.min_available = replicas;
    }
    let desired_counts = [(desired_state.revision.clone(), replicas)].into();
    ReplicaTargets { desired_counts, bounds, mode: TargetMode::Converge }
}

/// Retains every live task. Missing tasks of the stable revision are replaced only while it still has
/// tasks, because otherwise a release that the record lacks has superseded it.
fn compute_targets_with_unrecorded_tasks(input: &PlanningInput) -> ReplicaTargets {
    let mut desired_counts = count_tasks_by_revision(input, Readiness::Unhealthy);
    let stable_replicas = get_stable_replicas(input.record);
    let missing_count = stable_replicas.saturating_sub(desired_counts.values().sum());
    if let Some(stable_count) = input
        .record
        .stable_state
        .as_ref()
        .and_then(|stable_state| desired_counts.get_mut(&stable_state.revision))
    {
        *stable_count += missing_count;
    }
    // A record that was created after the table was deleted has no stable state.
    let desired_replicas = input.record.get_desired_state().map_or(0, get_replicas);
    ReplicaTargets {
        desired_counts,
        bounds: Bounds {
            min_available: stable_replicas.max(desired_replicas),
            max_total: stable_replicas,
        },
        mode: TargetMode::Blocked(WaitReason::UnrecordedTasks {
            tasks: input.inventory.unrecorded_count,
        }),
    }
}

pub fn get_stable_replicas(record: &ServiceRecord) -> u32 {
    record.stable_state.as_ref().map_or(0, get_replicas)
}

fn get_replicas(desired_state: &DesiredState) -> u32 {
    desired_state.replicas.unwrap_or(0)
}

/// Counts the tasks whose readiness is at least `min_readiness`, by revision.
fn count_tasks_by_revision(
    input: &PlanningInput,
    min_readiness: Readiness,
) -> BTreeMap<RevisionId, u32> {
    let mut task_counts = BTreeMap::new();
    for tracked_task in input
        .inventory
        .tasks
        .values()
        .filter(|tracked_task| tracked_task.readiness >= min_readiness)
    {
        *task_counts.entry(tracked_task.revision.clone()).or_default() += 1;
    }
    task_counts
}
