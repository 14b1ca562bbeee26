//! The operations that all task transitions share.

use crate::model::{CapacityPool, Task, TaskId, TaskStatus};
use crate::sim::ground_truth::serving::update_serving_state;
use crate::sim::state::{AccountState, SimulationEvent, TaskTransition};
use crate::sim::timings::DurationRange;

pub fn schedule_transition(
    account: &mut AccountState,
    id: &TaskId,
    delay: DurationRange,
    transition: TaskTransition,
) {
    let due_at = account.sample_future_time(delay);
    account.event_queue.push(due_at, SimulationEvent::TaskTransition(id.clone(), transition));
}

/// Applies `apply_edit` to task `id`, and updates the provisioning count and the serving state.
pub fn update_task(account: &mut AccountState, id: &TaskId, apply_edit: impl FnOnce(&mut Task)) {
    let Some(task) = account.tasks.get_mut(id) else { return };
    let was_provisioning = task.view.status == TaskStatus::Provisioning;
    task.update_view(account.now, apply_edit);
    if was_provisioning
        && task.view.status != TaskStatus::Provisioning
        && task.get_pool() == CapacityPool::AutoScaling
        && let Some(cluster_capacity) = account.cluster_capacity.get_mut(&task.cluster)
    {
        cluster_capacity.provisioning_count = cluster_capacity.provisioning_count.saturating_sub(1);
    }
    update_serving_state(account, id);
}

/// Only a task with its own network interface takes time to provision and deprovision.
pub fn select_duration_by_network(
    view: &Task,
    fargate_duration: DurationRange,
    awsvpc_duration: DurationRange,
) -> DurationRange {
    match (view.capacity.get_pool().is_fargate(), &view.subnet) {
        (true, _) => fargate_duration,
        (false, Some(_)) => awsvpc_duration,
        (false, None) => DurationRange::ZERO,
    }
}
