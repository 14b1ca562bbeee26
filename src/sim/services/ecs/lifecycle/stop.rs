//! The transitions from a stop request to STOPPED, and StopTask.

use super::update::{schedule_transition, select_duration_by_network, update_task};
use crate::model::api::StopTask;
use crate::model::{Limit, TaskId, TaskStatus, TaskStop, Time};
use crate::sim::ground_truth::serving::{record_loss_before_serving, remove_alive_task};
use crate::sim::invariants::traffic::check_stop;
use crate::sim::response::{ServiceResult, build_not_found_error};
use crate::sim::services::cloudwatch_logs::write_exit_log;
use crate::sim::services::ecs::managed_scaling::place_waiting_tasks;
use crate::sim::services::ecs::scheduler::registration::handle_service_task_stop;
use crate::sim::services::elb::health::reschedule_endpoint_checks;
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{
    AccountState, STOPPED_TASK_RETENTION, TaskTransition, get_container_instance_mut,
};
use crate::sim::timings::DurationRange;

pub fn fail_task_start(account: &mut AccountState, id: &TaskId, reason: &str) {
    account.stats.failed_start_count += 1;
    begin_task_stop(account, id, TaskStop::new("TaskFailedToStart", reason), DurationRange::ZERO);
}

pub fn exit_essential_container(account: &mut AccountState, id: &TaskId, exit_code: i32) {
    let Some(task) = account.tasks.get_mut(id).filter(|task| task.view.is_running()) else {
        return;
    };
    let container_index = task.behavior_container_index;
    task.update_view(account.now, |view| {
        view.containers
            .get_mut(container_index)
            .into_iter()
            .for_each(|container| container.exit_code = Some(exit_code));
    });
    write_exit_log(account, id, exit_code);
    let stop = TaskStop::new("EssentialContainerExited", "Essential container in task exited");
    begin_task_stop(account, id, stop, DurationRange::ZERO);
}

/// Sets `desiredStatus` to STOPPED. The containers exit after `exit_delay`.
pub fn begin_task_stop(
    account: &mut AccountState,
    id: &TaskId,
    stop: TaskStop,
    exit_delay: DurationRange,
) {
    if !account.tasks.get(id).is_some_and(|task| task.is_alive()) {
        return;
    }
    account.tasks.index_as_stopped(id);
    update_task(account, id, |view| view.stop = Some(stop));
    remove_alive_task(account, id);
    if !account.checker.is_client_call {
        if let Some(task) = account.tasks.get_mut(id) {
            task.externally_stopped_at = Some(account.now);
        }
        record_loss_before_serving(account, id);
    }
    handle_service_task_stop(account, id);
    schedule_transition(account, id, exit_delay, TaskTransition::Exit);
}

pub fn exit_containers(account: &mut AccountState, id: &TaskId) {
    let Some(task) = account.tasks.get_mut(id) else { return };
    let endpoints = std::mem::take(&mut task.endpoints);
    let view = task.view.clone();
    for endpoint in &endpoints {
        account.load_balancing.listening_tasks.remove(endpoint);
    }
    reschedule_endpoint_checks(account, &endpoints);
    update_task(account, id, |view| {
        view.status = TaskStatus::Stopping;
        for container in view.containers.iter_mut().filter(|_| view.started_at.is_some()) {
            container.exit_code.get_or_insert(143);
        }
    });
    let delay = select_duration_by_network(
        &view,
        account.timings.fargate_deprovision,
        account.timings.interface_detach,
    );
    schedule_transition(account, id, delay, TaskTransition::Stopped);
}

/// Moves task `id` to STOPPED. A task holds its resources until then.
pub fn release_task_resources(account: &mut AccountState, id: &TaskId) {
    update_task(account, id, |view| view.status = TaskStatus::Stopped);
    schedule_transition(
        account,
        id,
        DurationRange::from_duration(STOPPED_TASK_RETENTION),
        TaskTransition::Expire,
    );
    let Some(task) = account.tasks.get_mut(id) else { return };
    let (view, cluster) = (task.view.clone(), task.cluster.clone());
    let (address, ports) = (task.address.take(), std::mem::take(&mut task.host_ports));
    if let Some(used_cpu_units) = account.tasks.get_cpu_usage_mut(view.capacity.get_pool()) {
        *used_cpu_units = used_cpu_units.saturating_sub(view.cpu_units.into());
    }
    if let Some((subnet, address)) = view.subnet.as_ref().zip(address) {
        account.network.release_address(subnet, address);
    }
    if let Some(instance) = get_container_instance_mut(
        &mut account.cluster_capacity,
        &cluster,
        view.container_instance.as_ref(),
    ) {
        instance.release_resources(
            &account.task_definitions.get_launch_spec(&view.definition),
            &view.group,
            &ports,
        );
        if let Some(provider) = instance.provider.clone() {
            place_waiting_tasks(account, &cluster, &provider);
        }
    }
}

impl HandleRequest for StopTask {
    const RATE_LIMITS: &[Limit] = &[Limit::TaskWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        let task = account.tasks.get(&self.task);
        task.filter(|task| task.cluster == self.cluster && task.visible_at <= account.now)
            .ok_or_else(|| {
                build_not_found_error(
                    "InvalidParameterException: The referenced task was not found.",
                )
            })?;
        check_stop(account, &self.task);
        begin_task_stop(
            account,
            &self.task,
            TaskStop::new("UserInitiated", &self.reason),
            account.timings.shutdown,
        );
        Ok(())
    }
}
