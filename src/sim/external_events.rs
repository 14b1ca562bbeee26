//! One-off events that AWS or another user causes without the client's knowledge.

use super::state::{
    AccountState, CREATE_ONLY_FIELDS, Owner, ServiceMembership, SimTask, get_container_instance_mut,
};
use super::timings::DurationRange;
use crate::model::api::{CreateService, RegisteredTaskDefinition, UpdateService};
use crate::model::{
    CapacityPool, ContainerInstanceArn, Diagnostic, Document, EcsService, EcsServiceStatus,
    RegistryArn, ServiceKey, ServiceSpec, Target, TargetGroupArn, TaskId, TaskStop, Zone,
};
use crate::sim::ground_truth::serving::record_loss_before_serving;
use crate::sim::services::cloud_map::remove_instance;
use crate::sim::services::ecs::lifecycle::health::set_task_unhealthy;
use crate::sim::services::ecs::lifecycle::stop::{begin_task_stop, exit_essential_container};
use crate::sim::services::ecs::scheduler::wakeup::wake_cluster_schedulers;
use crate::sim::services::ecs::services::{create_service, delete_service, update_service};
use crate::sim::services::ecs::task_definitions::register_definition;
use crate::sim::services::elb::health::remove_drained_target;
use crate::sim::services::elb::target_groups::list_targets;
use crate::sim::services::elb::targets::{add_registration, drain_target};

fn select_task_ids(account: &AccountState, predicate: impl Fn(&SimTask) -> bool) -> Vec<TaskId> {
    account
        .tasks
        .iter_alive()
        .filter(|task| predicate(task))
        .map(|task| task.view.id.clone())
        .collect()
}

/// Sends a two-minute Spot interruption notice: `desiredStatus` is STOPPED while the task still
/// runs.
pub fn interrupt_task(account: &mut AccountState, id: &TaskId) {
    let is_running = account.get_task(id).is_some_and(|task| task.is_running());
    let notice_duration =
        if is_running { DurationRange::from_secs(120, 120) } else { DurationRange::ZERO };
    begin_task_stop(
        account,
        id,
        TaskStop::new("SpotInterruption", "Your Spot Task was interrupted."),
        notice_duration,
    );
}

pub fn interrupt_spot_tasks(account: &mut AccountState, probability: f64) -> Vec<TaskId> {
    let mut ids = select_task_ids(account, |task| task.get_pool() == CapacityPool::Spot);
    ids.retain(|_| account.rng.sample_bool(probability));
    ids.iter().for_each(|id| interrupt_task(account, id));
    ids
}

pub fn retire_task(account: &mut AccountState, id: &TaskId) {
    let reason = "ECS is performing maintenance on the underlying infrastructure hosting the task";
    begin_task_stop(
        account,
        id,
        TaskStop::new("ServiceSchedulerInitiated", reason),
        account.timings.shutdown,
    );
}

pub fn stop_task_externally(account: &mut AccountState, id: &TaskId) {
    begin_task_stop(
        account,
        id,
        TaskStop::new("UserInitiated", "Task stopped by user"),
        account.timings.shutdown,
    );
}

pub fn crash_task(account: &mut AccountState, id: &TaskId) {
    exit_essential_container(account, id, 1);
}

pub fn fail_health_checks(account: &mut AccountState, id: &TaskId) {
    set_task_unhealthy(account, id, true);
}

pub fn restore_health_checks(account: &mut AccountState, id: &TaskId) {
    set_task_unhealthy(account, id, false);
}

pub fn fail_zone(account: &mut AccountState, zone: &Zone) {
    account.network.failed_zones.insert(zone.clone());
    let stop =
        TaskStop::new("InfrastructureHealth", "The infrastructure hosting the task is impaired");
    for id in select_task_ids(account, |task| task.view.zone.as_ref() == Some(zone)) {
        begin_task_stop(account, &id, stop.clone(), DurationRange::ZERO);
    }
}

pub fn drain_container_instance(
    account: &mut AccountState,
    cluster: &str,
    arn: &ContainerInstanceArn,
) {
    if let Some(instance) =
        get_container_instance_mut(&mut account.cluster_capacity, cluster, Some(arn))
    {
        instance.view.is_draining = true;
    }
    wake_cluster_schedulers(account, &cluster.into());
}

pub fn terminate_container_instance(
    account: &mut AccountState,
    cluster: &str,
    arn: &ContainerInstanceArn,
) {
    let Some(instance) = account
        .cluster_capacity
        .get_mut(cluster)
        .and_then(|cluster_capacity| cluster_capacity.instances.remove(arn))
    else {
        return;
    };
    let reason = format!("Host EC2 (instance {}) stopped/terminated", instance.view.instance_id);
    for id in select_task_ids(account, |task| task.view.container_instance.as_ref() == Some(arn)) {
        begin_task_stop(
            account,
            &id,
            TaskStop::new("TerminationNotice", &reason),
            DurationRange::ZERO,
        );
    }
    wake_cluster_schedulers(account, &cluster.into());
}

pub fn deregister_target_externally(
    account: &mut AccountState,
    group: &TargetGroupArn,
    target: &Target,
) {
    let is_routed = account
        .load_balancing
        .target_groups
        .get(group)
        .is_some_and(|target_group| target_group.is_routing_to(target));
    drain_target(account, group, target, is_routed);
    if let Some(id) = account.load_balancing.listening_tasks.get(target).cloned() {
        record_loss_before_serving(account, &id);
    }
}

pub fn register_target_externally(
    account: &mut AccountState,
    group: &TargetGroupArn,
    target: &Target,
) {
    add_registration(account, group, target, Owner::Other);
}

pub fn delete_target_group(account: &mut AccountState, group: &TargetGroupArn) {
    for (target, _) in list_targets(account, group) {
        drain_target(account, group, &target, false);
        remove_drained_target(account, group, &target);
    }
    account.load_balancing.target_groups.remove(group);
    let uses_group =
        |membership: &ServiceMembership| membership.traffic_sources.target_groups.contains(group);
    for id in select_task_ids(account, |task| task.membership.as_ref().is_some_and(uses_group)) {
        record_loss_before_serving(account, &id);
        // AWS deletes a group only when no listener uses it, so there are no connections to drain.
        if let Some(task) = account.tasks.get_mut(&id) {
            (task.traffic.drained_at, task.traffic.lag_ends_at) = (account.now, account.now);
        }
    }
}

pub fn delete_cloud_map_service(account: &mut AccountState, service_arn: &RegistryArn) {
    let service = account.cloud_map.services.get(service_arn);
    let ids: Vec<String> = service
        .into_iter()
        .flat_map(|cloud_map_service| cloud_map_service.instances.keys().cloned())
        .collect();
    for id in ids {
        remove_instance(account, service_arn, &id);
        record_loss_before_serving(account, &id.into());
    }
    account.cloud_map.services.remove(service_arn);
}

pub fn deregister_definition(account: &mut AccountState, name: &str) {
    if let Ok(registered_definition) = account.task_definitions.describe_definition(name) {
        account
            .task_definitions
            .insert(RegisteredTaskDefinition { is_active: false, ..registered_definition });
    }
}

pub fn update_service_externally(
    account: &mut AccountState,
    key: &ServiceKey,
    fields: serde_json::Value,
) -> Option<EcsService> {
    update_service(
        account,
        &UpdateService { key: key.clone(), fields: Document::from_value(fields) },
    )
    .ok()
}

pub fn delete_service_externally(account: &mut AccountState, key: &ServiceKey) -> bool {
    delete_service(account, key).is_ok()
}

pub fn deploy_service_externally(
    account: &mut AccountState,
    spec: &ServiceSpec,
) -> Result<EcsService, Diagnostic> {
    let key = spec.key.clone();
    let mut fields = spec.fields.to_document();
    fields.extend(spec.replicas.map(|replicas| ("desiredCount".into(), replicas.into())));
    let deploy_result =
        register_definition(account, &spec.task_definition).and_then(|registered_definition| {
            fields.insert("taskDefinition".into(), registered_definition.arn.as_str().into());
            if account
                .services
                .get(&key)
                .is_some_and(|service| service.status == EcsServiceStatus::Active)
            {
                fields.retain(|field, _| !CREATE_ONLY_FIELDS.contains(&field.as_str()));
                update_service(account, &UpdateService { key, fields })
            } else {
                let token = account.rng.next_u64().to_string().into();
                create_service(account, &CreateService { key, token, fields })
            }
        });
    deploy_result.map_err(|error| Diagnostic::new(error.message))
}
