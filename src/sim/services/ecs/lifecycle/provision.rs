//! The transitions from placement to PENDING, and their durations.

use std::time::Duration;

use super::update::{schedule_transition, select_duration_by_network};
use crate::model::{ApiOperation, Task, TaskId, TaskStatus};
use crate::sim::fault_injection::sample_fault;
use crate::sim::services::ec2::create_interface;
use crate::sim::state::{
    AccountState, InjectedFault, Placement, TaskTransition, get_container_instance_mut,
};
use crate::sim::timings::DurationRange;

/// Reserves the resources of `placement` for task `id`, and schedules its startup.
pub fn apply_placement(account: &mut AccountState, id: &TaskId, placement: Placement) {
    let address = placement.subnet.as_ref().map(|subnet| create_interface(account, subnet, id));
    let Some(task) = account.tasks.get_mut(id) else { return };
    let launch_spec = account.task_definitions.get_launch_spec(&task.view.definition);
    if let Some(instance) = get_container_instance_mut(
        &mut account.cluster_capacity,
        &task.cluster,
        placement.container_instance.as_ref(),
    ) {
        task.host_ports = instance.reserve_resources(
            &launch_spec,
            &task.view.group,
            launch_spec.iter_host_ports(),
        );
    }
    task.address = address.clone().and_then(Result::ok);
    task.update_view(account.now, |view| {
        (view.zone, view.subnet, view.container_instance) =
            (placement.zone, placement.subnet, placement.container_instance);
    });
    let view = task.view.clone();
    let provisioning_duration = get_provisioning_duration(account, &view);
    if let Some(Err(reason)) = address {
        schedule_transition(account, id, provisioning_duration, TaskTransition::Fail(reason));
    } else if sample_fault(account, InjectedFault::FailedStart, ApiOperation::RunTask) {
        let reason = "Timeout waiting for network interface provisioning to complete.";
        schedule_transition(
            account,
            id,
            provisioning_duration,
            TaskTransition::Fail(reason.into()),
        );
    } else {
        schedule_startup_transition(account, &view);
    }
}

/// Schedules the next transition of a task that is placed but not yet running.
pub fn schedule_startup_transition(account: &mut AccountState, view: &Task) {
    match view.status {
        TaskStatus::Provisioning => {
            schedule_transition(
                account,
                &view.id,
                get_provisioning_duration(account, view),
                TaskTransition::Provisioned,
            );
        }
        _ => schedule_start(account, view),
    }
}

fn get_provisioning_duration(account: &AccountState, view: &Task) -> DurationRange {
    let default_range = select_duration_by_network(
        view,
        account.timings.fargate_provision,
        account.timings.interface_attach,
    );
    get_observed_start_duration(account, view).map_or(default_range, |observed_duration| {
        DurationRange::from_duration(default_range.min.min(observed_duration / 2))
    })
}

/// Returns the duration from launch to RUNNING, sampled from real tasks of the same family, if any
/// were observed.
fn get_observed_start_duration(account: &AccountState, view: &Task) -> Option<Duration> {
    let task = account.tasks.get(&view.id)?;
    let durations = account.observed_start_durations.get(&task.family)?;
    // The first digits of a task ID are random, so they serve as the sample.
    let random_value = usize::from_str_radix(view.id.get(..6)?, 16).ok()?;
    durations.get(random_value.checked_rem(durations.len())?).copied()
}

pub fn schedule_start(account: &mut AccountState, view: &Task) {
    let is_fargate = view.capacity.get_pool().is_fargate();
    let delay = match get_observed_start_duration(account, view).zip(view.created_at) {
        Some((observed_duration, created_at)) => {
            DurationRange::from_duration((created_at + observed_duration) - account.now)
        }
        None if is_fargate => account.timings.fargate_start,
        None => account.timings.instance_start,
    };
    schedule_transition(account, &view.id, delay, TaskTransition::Start);
}
