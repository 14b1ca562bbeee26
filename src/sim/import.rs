//! Imports observed resources into an account.
//!
//! Import resources, container instances, task definitions, table items and ECS services first,
//! then tasks, and then their targets and Cloud Map instances.

use super::state::{
    AccountState, Owner, ServiceTask, SimDeployment, SimService, TaskTransition,
    get_container_instance_mut,
};
use crate::model::api::RegisteredTaskDefinition;
use crate::model::{
    CloudMapInstance, ClusterName, Deployment, DeploymentState, EcsService, OWNER_ATTRIBUTE,
    RegistryArn, ServiceKey, Target, TargetGroupArn, TargetHealth, Task, TaskStatus,
};
use crate::sim::ground_truth::queries::{get_direct_membership, get_native_membership};
use crate::sim::services::cloud_map::{add_unlisted_instance, mark_instance_listed};
use crate::sim::services::ecs::launch::{create_task, insert_task};
use crate::sim::services::ecs::lifecycle::health::schedule_health_checks;
use crate::sim::services::ecs::lifecycle::provision::schedule_startup_transition;
use crate::sim::services::ecs::lifecycle::start::open_task_ports;
use crate::sim::services::ecs::lifecycle::stop::begin_task_stop;
use crate::sim::services::ecs::lifecycle::transitions::apply_task_transition;
use crate::sim::services::ecs::scheduler::service_state::update_desired_release;
use crate::sim::services::ecs::scheduler::wakeup::wake_scheduler;
use crate::sim::services::elb::health::{schedule_target_transition, set_target_health};
use crate::sim::services::elb::targets::{add_registration, drain_target};

pub fn import_definition(
    account: &mut AccountState,
    registered_definition: RegisteredTaskDefinition,
) {
    account.task_definitions.insert(registered_definition);
}

/// Imports an ECS service. Its scheduler launches any task that is not imported before time
/// advances.
pub fn import_service(
    account: &mut AccountState,
    cluster: &ClusterName,
    observed_service: EcsService,
) {
    let key = ServiceKey { cluster: cluster.clone(), name: observed_service.name };
    let mut document = observed_service.document;
    document.insert("taskDefinition".into(), observed_service.definition.as_str().into());
    let import_deployment = |view| {
        SimDeployment::new(Deployment { running_count: 0, pending_count: 0, ..view }, &document)
    };
    let deployments: Vec<SimDeployment> =
        observed_service.deployments.into_iter().map(import_deployment).collect();
    let completed_deployment = deployments
        .iter()
        .find(|deployment| deployment.view.state == Some(DeploymentState::Completed));
    let service = SimService {
        status: observed_service.status,
        last_completed_deployment: completed_deployment.cloned(),
        deployments,
        events: observed_service.events.into(),
        ..SimService::new(document, observed_service.desired_count)
    };
    account.services.insert(key.clone(), service);
    update_desired_release(account, &key);
    wake_scheduler(account, &key);
}

/// Imports a healthy task that continues from `view.status`. Its address must already be excluded
/// from its subnet's available count.
pub fn import_task(account: &mut AccountState, cluster: &ClusterName, view: &Task) {
    if view.status == TaskStatus::Stopped || account.tasks.get(&view.id).is_some() {
        return;
    }
    let (id, launch_spec) = (&view.id, account.task_definitions.get_launch_spec(&view.definition));
    let owner = if view.started_by.starts_with("ecs-roll") { Owner::Client } else { Owner::Other };
    let membership = get_direct_membership(account, cluster, &view.started_by, &view.group);
    let membership = membership.or_else(|| get_native_membership(account, cluster, view));
    let mut task =
        create_task(account, cluster, Task { stop: None, ..view.clone() }, owner, membership);
    for container in &view.containers {
        if let Some(digest) = &container.digest {
            account.images.record_digest(digest, &container.image);
        }
        task.resolved_images.push(account.images.resolve_image(&container.image));
    }
    if let Some(subnet) = &view.subnet {
        let address = view.ip.clone().unwrap_or_else(|| account.network.generate_address());
        account.network.assign_address(subnet, &address, id);
        task.address = Some(address);
    }
    if let Some(instance) = get_container_instance_mut(
        &mut account.cluster_capacity,
        cluster,
        view.container_instance.as_ref(),
    ) {
        let bound_ports = view
            .containers
            .iter()
            .flat_map(|container| &container.bindings)
            .map(|binding| binding.host_port);
        let requested_ports: Vec<u16> = if view.started_at.is_some() {
            bound_ports.collect()
        } else {
            launch_spec.iter_host_ports().collect()
        };
        task.host_ports =
            instance.reserve_resources(&launch_spec, &view.group, requested_ports.into_iter());
    }
    if let Some(service) = task.get_ecs_service_key().and_then(|key| account.services.get_mut(key))
    {
        service.tasks.insert(task.serial, ServiceTask::new(id.clone()));
    }
    insert_task(account, task);
    match (&view.stop, view.status) {
        (Some(stop), _) => begin_task_stop(account, id, stop.clone(), account.timings.shutdown),
        (None, TaskStatus::Running) => {
            schedule_health_checks(account, id, &launch_spec, None);
            open_task_ports(account, id, &launch_spec);
        }
        (None, TaskStatus::Stopping) => apply_task_transition(account, id, TaskTransition::Exit),
        (None, _) => schedule_startup_transition(account, view),
    }
}

/// Imports a target. One without a task belongs to another user, and its `health` never changes.
pub fn import_target(
    account: &mut AccountState,
    group: &TargetGroupArn,
    target: &Target,
    health: TargetHealth,
) {
    let owner = account.find_task_at(target).map(|task| task.owner);
    add_registration(account, group, target, owner.unwrap_or(Owner::Other));
    if health == TargetHealth::Draining {
        drain_target(account, group, target, true);
    } else {
        set_target_health(account, group, target, health);
        if owner.is_none() {
            schedule_target_transition(account, group, target, None);
        }
    }
}

pub fn import_instance(
    account: &mut AccountState,
    service_arn: &RegistryArn,
    instance: CloudMapInstance,
) {
    let id = instance.id.clone();
    let owner = if instance.attributes.contains_key(OWNER_ATTRIBUTE) {
        Owner::Client
    } else {
        Owner::Other
    };
    // The scheduler may have started this registration when the task was imported.
    if account
        .cloud_map
        .get_service(service_arn)
        .is_ok_and(|service| !service.instances.contains_key(&id))
    {
        add_unlisted_instance(account, service_arn, instance, owner);
    }
    mark_instance_listed(account, service_arn, &id);
}
