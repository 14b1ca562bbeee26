//! Registers and deregisters the tasks of an ECS service, and counts their failures.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::api::RegisterInstance;
use crate::model::{
    CloudMapInstance, ServiceFields, ServiceKey, StopCause, Target, TargetGroupArn, TaskId, seconds,
};
use crate::sim::ground_truth::queries::has_healthy_containers;
use crate::sim::services::cloud_map::{register_instance, remove_instance};
use crate::sim::services::elb::targets::{drain_target, register_targets};
use crate::sim::state::{
    ADDRESS_ATTRIBUTE, AccountState, Owner, PORT_ATTRIBUTE, ServiceTask, SimTask,
};

const MAX_LAUNCH_BACKOFF: Duration = Duration::from_mins(27);

fn get_service_task_mut<'a>(
    account: &'a mut AccountState,
    id: &TaskId,
) -> Option<&'a mut ServiceTask> {
    let task = account.tasks.get(id)?;
    account.services.get_mut(task.get_ecs_service_key()?)?.tasks.get_mut(&task.serial)
}

/// Ignores a failure, because the scheduler's next pass retries the registration and reports it.
pub fn try_register_service_task(account: &mut AccountState, id: &TaskId) {
    register_service_task(account, id).ok();
}

/// Adds the missing registrations of the running task `id`. An error is the text of a service
/// event.
pub fn register_service_task(account: &mut AccountState, id: &TaskId) -> Result<(), String> {
    let Some(task) = account.tasks.get(id).filter(|task| task.view.is_running()) else {
        return Ok(());
    };
    let Some(key) = task.get_ecs_service_key() else { return Ok(()) };
    let Some(service) = account.services.get(key) else { return Ok(()) };
    let task_deployment =
        service.deployments.iter().find(|deployment| *deployment.view.id == task.view.started_by);
    let Some((deployment, service_task)) = task_deployment.zip(service.tasks.get(&task.serial))
    else {
        return Ok(());
    };
    let mut targets = resolve_targets(account, task, &deployment.fields);
    targets.retain(|target| !service_task.targets.contains(target));
    let mut instance_requests = build_instance_requests(account, task, key, &deployment.fields);
    instance_requests.retain(|call| !service_task.cloud_map_services.contains(&call.service_arn));

    let mut registration_result = Ok(());
    for (arn, target) in targets {
        // A failure in one target group does not prevent registration in the others.
        registration_result =
            registration_result.and(register_service_target(account, id, arn, target));
    }
    registration_result?;
    for call in instance_requests {
        register_instance(account, &call, Owner::Other).map_err(|error| {
            format!(
                "failed to register an instance in service discovery with (error {})",
                error.message
            )
        })?;
        get_service_task_mut(account, id).into_iter().for_each(|service_task| {
            service_task.cloud_map_services.push(call.service_arn.clone())
        });
    }
    Ok(())
}

fn register_service_target(
    account: &mut AccountState,
    id: &TaskId,
    arn: TargetGroupArn,
    target: Target,
) -> Result<(), String> {
    register_targets(account, &arn, std::slice::from_ref(&target), Owner::Other).map_err(
        |error| {
            format!(
                "failed to register targets in (target-group {arn}) with (error {})",
                error.message
            )
        },
    )?;
    if let Some(service_task) = get_service_task_mut(account, id) {
        service_task.targets.push((arn, target));
    }
    Ok(())
}

fn resolve_target(
    account: &AccountState,
    task: &SimTask,
    container: &str,
    port: u16,
) -> Option<Target> {
    if let Some(ip) = &task.view.ip {
        return Some(Target { id: ip.as_str().into(), port });
    }
    let bindings = &task.view.find_container(container)?.bindings;
    let port = bindings.iter().find(|binding| binding.container_port == port)?.host_port;
    Some(Target {
        id: account
            .get_container_instance(&task.cluster, task.view.container_instance.as_ref())?
            .view
            .instance_id
            .as_str()
            .into(),
        port,
    })
}

fn resolve_targets(
    account: &AccountState,
    task: &SimTask,
    fields: &ServiceFields,
) -> Vec<(TargetGroupArn, Target)> {
    let targets = fields.get_load_balancers().iter().filter_map(|balancer| {
        let target =
            resolve_target(account, task, &balancer.container_name, balancer.container_port)?;
        Some((balancer.target_group_arn.clone()?, target))
    });
    targets.collect()
}

/// Returns no requests until the container health checks of `task` pass.
fn build_instance_requests(
    account: &AccountState,
    task: &SimTask,
    key: &ServiceKey,
    fields: &ServiceFields,
) -> Vec<RegisterInstance> {
    let instance =
        account.get_container_instance(&task.cluster, task.view.container_instance.as_ref());
    let address =
        task.view.ip.clone().or_else(|| instance.map(|instance| instance.address.clone()));
    let service_registries = fields
        .get_service_registries()
        .iter()
        .filter(|_| has_healthy_containers(account, &task.view));
    let calls = service_registries.enumerate().map(|(index, service_registry)| {
        let container =
            service_registry.container_name.as_ref().zip(service_registry.container_port);
        let target = container.and_then(|(name, port)| resolve_target(account, task, name, port));
        let attributes = [
            (ADDRESS_ATTRIBUTE, address.clone()),
            (
                PORT_ATTRIBUTE,
                service_registry
                    .port
                    .or(target.map(|target| target.port))
                    .map(|port| port.to_string()),
            ),
            ("ECS_CLUSTER_NAME", Some(key.cluster.to_string())),
            ("ECS_SERVICE_NAME", Some(key.name.to_string())),
        ];
        let attributes: BTreeMap<String, String> = attributes
            .into_iter()
            .filter_map(|(name, value)| Some((name.into(), value?)))
            .collect();
        RegisterInstance {
            service_arn: service_registry.registry_arn.clone(),
            instance: CloudMapInstance {
                id: task.view.id.to_string(),
                attributes: attributes.into(),
            },
            token: format!("{}-{index}", task.view.id).into(),
        }
    });
    calls.collect()
}

/// Deregisters task `id`, and returns the longest drain duration of its targets.
pub fn deregister_service_task(account: &mut AccountState, id: &TaskId) -> Duration {
    let Some(service_task) = get_service_task_mut(account, id) else { return Duration::ZERO };
    let (targets, service_arns) = (
        std::mem::take(&mut service_task.targets),
        std::mem::take(&mut service_task.cloud_map_services),
    );
    service_arns.iter().for_each(|service_arn| remove_instance(account, service_arn, id));
    targets
        .iter()
        .map(|(arn, target)| drain_target(account, arn, target, true))
        .max()
        .unwrap_or_default()
}

/// Deregisters the stopping task `id`, and counts a failure in its deployment if it never became
/// healthy.
pub fn handle_service_task_stop(account: &mut AccountState, id: &TaskId) {
    deregister_service_task(account, id);
    let Some(task) = account.tasks.get(id) else { return };
    let Some(key) = task.get_ecs_service_key() else { return };
    let Some(service) = account.services.get_mut(key) else { return };
    let cause = task.view.stop.as_ref().map(|stop| stop.cause);
    let has_failed = !matches!(cause, Some(StopCause::Requested | StopCause::Interrupted))
        && service.tasks.get(&task.serial).is_some_and(|service_task| !service_task.was_healthy);
    let task_deployment = service
        .deployments
        .iter_mut()
        .find(|deployment| *deployment.view.id == task.view.started_by);
    let Some(deployment) = task_deployment.filter(|_| has_failed) else { return };
    deployment.view.failed_task_count += 1;
    deployment.consecutive_failure_count += 1;
    // ECS backs off only for tasks that never run, and doubles the delay after each `desired_count`
    // failures.
    let round_count = deployment.consecutive_failure_count / service.desired_count.max(1);
    if task.view.started_at.is_none() && round_count >= 2 {
        let backoff = seconds(5u32.saturating_mul(2u32.saturating_pow(round_count - 1)));
        deployment.backoff_until = account.now + backoff.min(MAX_LAUNCH_BACKOFF);
        service.add_event(key, account.now, "is unable to consistently start tasks successfully.");
    }
}
