//! Builds a fault-free simulated account from the snapshot that `plan` has read.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use crate::commands::AccountSnapshot;
use crate::ecs_schema::hash_definition;
use crate::inventory::{
    QuotaConsumer, QuotaKey, RegistrationState, TaskInventory, TrafficSource, build_claim,
    build_cloud_map_instance,
};
use crate::model::api::{RegisteredTaskDefinition, VersionToken};
use crate::model::{
    AccountSpec, CanaryStep, Capacity, CapacityPool, CloudMapInstance, ClusterName,
    ContainerInstance, DefinitionArn, Document, Limit, RolloutPolicy, ServiceKey, Subnet, Target,
    TargetGroup, TargetHealth, Task, TaskDefinition, TaskDefinitionSummary, Time, Zone,
};
use crate::planner::quotas;
use crate::rollout::{Claim, ServiceRecord};
use crate::sim::import::{
    import_definition, import_instance, import_service, import_target, import_task,
};
use crate::sim::limits::{get_quota, set_external_usage, set_limit};
use crate::sim::provisioning::{VPC, provision_resources};
use crate::sim::services::cloud_map::{
    add_cloud_map_service, list_cloud_map_instances, mark_instance_listed,
};
use crate::sim::services::cloudwatch_logs::add_log_group;
use crate::sim::services::dynamodb::{add_item, add_table};
use crate::sim::services::ec2::add_subnet;
use crate::sim::services::ecs::clusters::add_cluster;
use crate::sim::services::ecs::container_instances::{
    add_capacity_provider, add_container_instance,
};
use crate::sim::services::ecs::task_behavior::set_image_behavior;
use crate::sim::services::elb::health::set_target_health;
use crate::sim::services::elb::target_groups::{add_target_group, list_targets, set_cross_zone};
use crate::sim::state::{AccountState, ImageBehavior, InstanceType};
use crate::store::{CLAIMS, SERVICES};

/// Removes the steps of unpredictable duration from `policy`: manual pauses and `preDeploy`
/// commands.
pub fn remove_manual_steps(policy: &mut RolloutPolicy) {
    for step in policy.canary.iter_mut().filter(|step| **step == CanaryStep::Pause(None)) {
        *step = CanaryStep::Pause(Some(Duration::ZERO));
    }
    policy.pre_deploy.iter_mut().for_each(|task| task.command = vec!["true".into()]);
}

/// Copies `snapshot` into an empty account, in which every image is healthy.
pub fn load_snapshot(account: &mut AccountState, snapshot: &AccountSnapshot) {
    account.checker.is_enabled = false;
    account.now = snapshot.taken_at;
    set_image_behavior(account, "", ImageBehavior::Healthy);
    copy_resources(account, snapshot);
    copy_definitions(account, snapshot);
    add_table(account);
    snapshot.records.iter().for_each(|record| copy_record(account, record));
    for (cluster, service) in &snapshot.ecs_services {
        import_service(account, cluster, service.clone());
    }
    snapshot
        .inventories
        .iter()
        .for_each(|(key, inventory)| copy_task_inventory(account, snapshot, key, inventory));
    for (cluster, tasks) in &snapshot.other_tasks {
        tasks.iter().for_each(|task| copy_task(account, snapshot, cluster, task));
    }
    complete_native_registrations(account);
    copy_external_usage(account, snapshot);
    account.limits.refill_buckets();
    account.reset_stats();
}

/// Preflight has validated the real resources, so the copies can all be in one VPC.
fn copy_resources(account: &mut AccountState, snapshot: &AccountSnapshot) {
    let resources = &snapshot.resources;
    snapshot
        .limits
        .iter()
        .for_each(|(&limit, &limit_value)| set_limit(account, limit, limit_value));
    for cluster in resources.clusters.values() {
        add_cluster(account, cluster.clone());
        for name in &cluster.providers {
            if Capacity::Provider(name.clone()).get_pool() == CapacityPool::AutoScaling {
                let max_instances = get_quota(account, Limit::ContainerInstancesPerCluster);
                add_capacity_provider(
                    account,
                    &cluster.name,
                    name,
                    InstanceType::default(),
                    max_instances,
                );
            }
        }
    }
    for subnet in resources.subnets.values() {
        add_subnet(account, Subnet { vpc: VPC.into(), ..subnet.clone() });
    }
    for group in resources.target_groups.values() {
        let delay = resources.deregistration_delays.get(&group.arn).copied();
        let delay = delay.unwrap_or(account.timings.deregistration_delay.get_midpoint());
        let group = TargetGroup { vpc: Some(VPC.into()), ..group.clone() };
        add_target_group(account, group, delay.as_secs() as u32);
    }
    resources
        .cross_zone
        .iter()
        .for_each(|(arn, &is_enabled)| set_cross_zone(account, arn, is_enabled));
    for (arn, service) in &resources.cloud_map_services {
        add_cloud_map_service(account, arn.clone(), service.clone());
    }
    let account_spec =
        AccountSpec { topic_arns: snapshot.account.topic_arns.clone(), ..AccountSpec::default() };
    provision_resources(account, &snapshot.request.services, &account_spec);
    account.alarms.values_mut().for_each(|alarm| alarm.monitored_services.clear());
    let containers =
        snapshot.request.services.iter().flat_map(|spec| spec.task_definition.list_containers());
    containers
        .filter_map(|container| container["logConfiguration"]["options"]["awslogs-group"].as_str())
        .for_each(|group| add_log_group(account, group));
}

/// A definition that is not in `snapshot` is replaced by the manifest's if the hashes match, and
/// otherwise by a placeholder.
fn copy_definitions(account: &mut AccountState, snapshot: &AccountSnapshot) {
    snapshot.definitions.iter().for_each(|registered_definition| {
        import_definition(account, registered_definition.clone())
    });
    let mut import_if_missing = |arn: &DefinitionArn, definition: &TaskDefinition| {
        if account.task_definitions.find_definition(arn).is_err() {
            let definition = definition.clone();
            import_definition(
                account,
                RegisteredTaskDefinition { arn: arn.clone(), is_active: true, definition },
            );
        }
    };
    let desired_definitions: BTreeMap<&ServiceKey, &TaskDefinition> =
        snapshot.request.services.iter().map(|spec| (&spec.key, &spec.task_definition)).collect();
    for record in &snapshot.records {
        let hashed_definition = desired_definitions
            .get(&record.key)
            .map(|&definition| (hash_definition(definition), definition));
        for revision in &record.revisions {
            let matching_definition =
                hashed_definition.as_ref().filter(|(hash, _)| *hash == revision.definition_hash);
            let placeholder_definition = build_placeholder_definition(&revision.definition_summary);
            import_if_missing(
                &revision.definition,
                matching_definition.map_or(&placeholder_definition, |(_, definition)| definition),
            );
            revision
                .pinned_definition
                .iter()
                .for_each(|arn| import_if_missing(arn, &placeholder_definition));
        }
    }
    for (cluster, service) in &snapshot.ecs_services {
        let Some(desired_definition) =
            desired_definitions.get(&ServiceKey::new(cluster, &service.name))
        else {
            continue;
        };
        let deployed_definitions =
            service.deployments.iter().map(|deployment| &deployment.definition);
        deployed_definitions
            .chain([&service.definition])
            .for_each(|arn| import_if_missing(arn, desired_definition));
    }
}

fn copy_record(account: &mut AccountState, record: &ServiceRecord) {
    let mut record = record.clone().into_data();
    record.current_rollout.is_paused = false;
    let desired_states =
        record.stable_state.iter_mut().chain([&mut record.current_rollout.desired_state]);
    desired_states.for_each(|desired_state| remove_manual_steps(&mut desired_state.policy));
    let record = ServiceRecord::from_data(record);
    add_item(
        account,
        SERVICES.encode_item(&record.key.cluster, &record.key.name, &record, VersionToken(0)),
    );
}

fn copy_task_inventory(
    account: &mut AccountState,
    snapshot: &AccountSnapshot,
    key: &ServiceKey,
    inventory: &TaskInventory,
) {
    let claim = build_claim(
        inventory,
        &Claim { written_at: snapshot.taken_at, ..Claim::default() },
        account.now,
    );
    add_item(account, CLAIMS.encode_item(&key.cluster, &key.name, &claim, VersionToken(0)));
    for tracked_task in inventory.tasks.values() {
        copy_task(account, snapshot, &key.cluster, &tracked_task.task);
    }
    for (tracked_task, registration) in inventory.iter_registrations() {
        let health = match &registration.state {
            RegistrationState::Registered(health) => health.clone(),
            RegistrationState::Unconfirmed(_) => TargetHealth::Initial,
            RegistrationState::Draining { .. } => TargetHealth::Draining,
            RegistrationState::NeverRegistered | RegistrationState::Deregistered { .. } => {
                continue;
            }
        };
        match &registration.traffic_source {
            TrafficSource::TargetGroup(group) => {
                import_target(account, group, &registration.target, health)
            }
            TrafficSource::CloudMapService(service_arn) => {
                let instance = build_cloud_map_instance(
                    key,
                    &account.region,
                    "",
                    &tracked_task.task,
                    &registration.target,
                );
                import_instance(account, service_arn, instance);
            }
        }
    }
}

fn copy_task(
    account: &mut AccountState,
    snapshot: &AccountSnapshot,
    cluster: &ClusterName,
    task: &Task,
) {
    if let Some(arn) = task
        .container_instance
        .as_ref()
        .filter(|arn| account.get_container_instance(cluster, Some(arn)).is_none())
    {
        let instance =
            snapshot.resources.container_instances.get(arn).cloned().unwrap_or_else(|| {
                ContainerInstance {
                    arn: arn.clone(),
                    instance_id: format!("i-0{:016x}", account.rng.next_u64()),
                    zone: task.zone.clone(),
                    ..ContainerInstance::default()
                }
            });
        let is_draining = snapshot.resources.draining_instances.contains(arn);
        let provider = match &task.capacity {
            Capacity::Provider(name) => Some(name.clone()),
            Capacity::LaunchType(_) => None,
        };
        add_container_instance(
            account,
            cluster,
            ContainerInstance { is_draining, ..instance },
            InstanceType::default(),
            provider,
        );
    }
    let is_new = account.tasks.get(&task.id).is_none();
    import_task(account, cluster, task);
    // Under a capacity provider the duration includes the wait for an instance, which is simulated
    // separately.
    if let Some((created_at, started_at)) = task.created_at.zip(task.started_at)
        && let Some(imported_task) = account.tasks.get(&task.id).filter(|_| is_new)
        && imported_task.get_pool() != CapacityPool::AutoScaling
    {
        let durations =
            account.observed_start_durations.entry(imported_task.family.clone()).or_default();
        durations.push(started_at - created_at);
    }
}

/// Completes the registrations that the scheduler starts for imported tasks, which are already
/// registered in the real account.
fn complete_native_registrations(account: &mut AccountState) {
    let service_tasks = account.services.values().flat_map(|service| service.tasks.values());
    for service_task in service_tasks.cloned().collect::<Vec<_>>() {
        for (group, target) in &service_task.targets {
            set_target_health(account, group, target, TargetHealth::Healthy);
        }
        service_task.cloud_map_services.iter().for_each(|service_arn| {
            mark_instance_listed(account, service_arn, &service_task.task_id)
        });
    }
}

/// Records the quota usage that the copied resources do not account for as other users' usage.
fn copy_external_usage(account: &mut AccountState, snapshot: &AccountSnapshot) {
    for quota_key in
        [CapacityPool::Fargate, CapacityPool::Spot].into_iter().filter_map(quotas::get_vcpu_quota)
    {
        set_external_usage(
            account,
            quota_key.limit,
            snapshot.quota_usage.get_units_used_by(&QuotaConsumer::OtherClusters, &quota_key)
                / quota_key.get_unit_scale(),
        );
    }
    let zones: BTreeSet<_> =
        snapshot.resources.subnets.values().map(|subnet| &subnet.zone).collect();
    let count_external_interfaces = |zone: &Zone| {
        let available_count = snapshot.quota_usage.get_limit(
            &QuotaKey::new(Limit::Interfaces, zone),
            None,
            Time::NEVER,
        )?;
        let used_count = get_quota(account, Limit::Interfaces).saturating_sub(available_count);
        Some(used_count.saturating_sub(account.network.count_interfaces(zone)))
    };
    let external_count = zones.into_iter().filter_map(count_external_interfaces).max();
    set_external_usage(account, Limit::Interfaces, external_count.unwrap_or(0));

    for group in snapshot.resources.target_groups.keys() {
        let target_count =
            snapshot.quota_usage.get_used_units(&QuotaKey::new(Limit::TargetsPerGroup, group));
        for _ in list_targets(account, group).len() as u32..target_count {
            let target = Target { id: account.network.generate_address().into(), port: 80 };
            import_target(account, group, &target, TargetHealth::Healthy);
        }
    }
    for (arn, service) in &snapshot.resources.cloud_map_services {
        for index in list_cloud_map_instances(account, arn).len() as u32..service.instance_count {
            let id = format!("other-{index}");
            import_instance(account, arn, CloudMapInstance { id, attributes: Default::default() });
        }
    }
}

/// Builds the minimal definition that the existing tasks of `summary` need.
fn build_placeholder_definition(summary: &TaskDefinitionSummary) -> TaskDefinition {
    let containers = summary.containers.iter().map(|container| {
        let ports = container.ports.iter().map(|port| json!({"containerPort": port}));
        json!({
            "name": container.name,
            "image": container.image,
            "essential": container.is_essential,
            "portMappings": ports.collect::<Vec<_>>(),
            "healthCheck": container.has_health_check.then(|| json!({"command": ["CMD", "true"]})),
        })
    });
    TaskDefinition(Document::from_value(json!({
        "family": summary.family,
        "networkMode": summary.network_mode,
        "cpu": summary.cpu_units.to_string(),
        "containerDefinitions": containers.collect::<Vec<_>>(),
    })))
}
