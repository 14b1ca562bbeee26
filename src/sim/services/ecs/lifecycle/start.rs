//! The transition from PENDING to RUNNING.

use std::time::Duration;

use super::health::schedule_health_checks;
use super::stop::fail_task_start;
use super::update::schedule_transition;
use crate::model::{PortBinding, Target, Task, TaskId, TaskStatus};
use crate::sim::ground_truth::serving::update_serving_state;
use crate::sim::services::cloudwatch_logs::write_start_log;
use crate::sim::services::ecs::scheduler::registration::try_register_service_task;
use crate::sim::services::elb::health::reschedule_endpoint_checks;
use crate::sim::state::{AccountState, ImageBehavior, LaunchSpec, TaskTransition};
use crate::sim::timings::DurationRange;

pub fn start_containers(account: &mut AccountState, view: &Task) {
    let id = &view.id;
    let launch_spec = account.task_definitions.get_launch_spec(&view.definition);
    let has_log_groups = account.logs.ensure_log_groups(&launch_spec);
    let Some(task) = account.tasks.get_mut(id) else { return };
    let behavior = task.behavior.clone();
    if behavior == ImageBehavior::PullFailure {
        let image = view
            .containers
            .get(task.behavior_container_index)
            .map_or("", |container| &container.image);
        let reason = format!(
            "CannotPullContainerError: pull image manifest has been retried 1 time(s): failed \
             to resolve ref {image}: not found"
        );
        return fail_task_start(account, id, &reason);
    }
    if !has_log_groups {
        let reason = "ResourceInitializationError: failed to validate logger args: \
                      ResourceNotFoundException: The specified log group does not exist.";
        return fail_task_start(account, id, reason);
    }
    let digests: Vec<String> =
        task.resolved_images.iter().map(|image| account.images.compute_digest(image)).collect();
    let (mut host_ports, now) = (task.host_ports.clone().into_iter(), account.now);
    let unhealthy_duration = match behavior {
        ImageBehavior::SlowStart { duration } => Some(duration),
        ImageBehavior::Unhealthy { delay: Duration::ZERO } => Some(Duration::MAX),
        _ => None,
    };
    task.is_unhealthy = unhealthy_duration.is_some();
    task.update_view(now, |view| {
        (view.status, view.started_at) = (TaskStatus::Running, Some(now));
        let specs = launch_spec.containers.iter().zip(digests);
        for (container, (spec, digest)) in view.containers.iter_mut().zip(specs) {
            container.digest = Some(digest);
            let ports = spec.ports.iter().zip(host_ports.by_ref());
            container.bindings =
                ports.map(|(port, host_port)| PortBinding { host_port, ..*port }).collect();
        }
    });
    match behavior {
        ImageBehavior::Exit { delay, code } => schedule_transition(
            account,
            id,
            DurationRange::from_duration(delay),
            TaskTransition::Crash(code),
        ),
        ImageBehavior::Unhealthy { delay } => schedule_transition(
            account,
            id,
            DurationRange::from_duration(delay),
            TaskTransition::SetUnhealthy(true),
        ),
        ImageBehavior::SlowStart { duration } => schedule_transition(
            account,
            id,
            DurationRange::from_duration(duration),
            TaskTransition::SetUnhealthy(false),
        ),
        ImageBehavior::Healthy | ImageBehavior::PullFailure => {}
    }
    schedule_health_checks(account, id, &launch_spec, unhealthy_duration);
    write_start_log(account, id);
    open_task_ports(account, id, &launch_spec);
}

/// Makes the running task `id` listen on its ports.
pub fn open_task_ports(account: &mut AccountState, id: &TaskId, launch_spec: &LaunchSpec) {
    let Some(task) = account.tasks.get(id) else { return };
    let endpoints: Vec<Target> = match (
        &task.view.ip,
        account.get_container_instance(&task.cluster, task.view.container_instance.as_ref()),
    ) {
        (Some(ip), _) => {
            let ports =
                launch_spec.summary.containers.iter().flat_map(|container| &container.ports);
            ports.map(|&port| Target { id: ip.as_str().into(), port }).collect()
        }
        (None, Some(instance)) => {
            let id = &instance.view.instance_id;
            task.host_ports.iter().map(|&port| Target { id: id.as_str().into(), port }).collect()
        }
        (None, None) => Vec::new(),
    };
    for endpoint in &endpoints {
        account.load_balancing.listening_tasks.insert(endpoint.clone(), id.clone());
    }
    if let Some(task) = account.tasks.get_mut(id) {
        task.endpoints.clone_from(&endpoints);
    }
    reschedule_endpoint_checks(account, &endpoints);
    update_serving_state(account, id);
    try_register_service_task(account, id);
}
