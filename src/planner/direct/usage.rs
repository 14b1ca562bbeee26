//! Computes the quota usage of a `direct` service's tasks and launches.

use std::collections::BTreeMap;

use crate::inventory::{
    Launch, Registration, RegistrationState, Resources, TrackedTask, TrafficSource, Usage,
};
use crate::model::{Capacity, SubnetId, TaskStatus, Time, Zone};
use crate::planner::input::PlanningInput;
use crate::planner::quotas;
use crate::rollout::Revision;

/// Returns the usage of one new task of `revision`.
pub fn compute_launch_usage(
    input: &PlanningInput,
    revision: &Revision,
    capacity: &Capacity,
    subnet_id: Option<&SubnetId>,
) -> Usage {
    let PlanningInput { record, resources, .. } = input;
    let zone =
        subnet_id.and_then(|subnet_id| resources.subnets.get(subnet_id)).map(|subnet| &subnet.zone);
    let address_quotas = subnet_id
        .into_iter()
        .flat_map(|subnet_id| quotas::list_address_quotas(subnet_id, resources));
    let registration_quotas =
        quotas::list_traffic_sources(&revision.fields).flat_map(|traffic_source| {
            quotas::list_registration_quotas(&traffic_source, zone, resources)
        });
    let cpu_units = revision.definition_summary.cpu_units;
    let per_task_usage = (address_quotas.chain(registration_quotas).map(|quota| (quota, 1)))
        .chain(quotas::get_capacity_usage(
            &record.key.cluster,
            capacity.get_pool(),
            cpu_units,
            true,
        ))
        .chain(quotas::get_claim_usage(&record.key, &revision.fields));
    let mut usage = Usage::new();
    quotas::add_usage(&mut usage, per_task_usage, 1);
    usage
}

/// A grouping key for tasks that use the same quotas, so that the quotas are resolved once per group.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum UsageClass<'a> {
    Capacity { capacity: &'a Capacity, cpu_units: u32, is_provisioning: bool },
    Address(&'a SubnetId),
    Registration { traffic_source: TrafficSource, zone: Option<&'a Zone>, is_listed: bool },
}

/// Returns the usage of the service's tasks and sent launches. The usage of subnets and traffic sources
/// is measured, so a task counts towards those quotas only until a measurement includes it.
pub fn compute_inventory_usage(input: &PlanningInput) -> Usage {
    let PlanningInput { inventory, record, resources, .. } = input;
    let mut class_counts: BTreeMap<UsageClass, u32> = BTreeMap::new();
    for tracked_task in inventory.tasks.values() {
        visit_usage_classes(input, tracked_task, |usage_class| {
            *class_counts.entry(usage_class).or_default() += 1
        });
    }
    let mut usage = Usage::new();
    let claim_usages = record
        .list_active_revisions()
        .filter_map(|revision| quotas::get_claim_usage(&record.key, &revision.fields));
    quotas::add_usage(&mut usage, claim_usages.max(), inventory.tasks.len() as u32);
    for (usage_class, task_count) in class_counts {
        match usage_class {
            UsageClass::Capacity { capacity, cpu_units, is_provisioning } => {
                let capacity_usage = quotas::get_capacity_usage(
                    &record.key.cluster,
                    capacity.get_pool(),
                    cpu_units,
                    is_provisioning,
                );
                quotas::add_usage(&mut usage, capacity_usage, task_count);
            }
            UsageClass::Address(subnet_id) => {
                let address_quotas = quotas::list_address_quotas(subnet_id, resources);
                quotas::add_usage(&mut usage, address_quotas.map(|quota| (quota, 1)), task_count);
            }
            UsageClass::Registration { traffic_source, zone, is_listed } => {
                // A listing does not include each target's zone, so per-zone quotas are not measured.
                let list_quotas =
                    |zone| quotas::list_registration_quotas(&traffic_source, zone, resources);
                let measured_quotas = if is_listed { list_quotas(None) } else { Vec::new() };
                let unmeasured_quotas =
                    list_quotas(zone).into_iter().filter(|quota| !measured_quotas.contains(quota));
                quotas::add_usage(
                    &mut usage,
                    unmeasured_quotas.map(|quota| (quota, 1)),
                    task_count,
                );
            }
        }
    }
    for Launch { intent, .. } in inventory.iter_sent_launches() {
        if let Some(revision) = record.find_revision(&intent.revision) {
            let per_task_usage =
                compute_launch_usage(input, revision, &intent.capacity, intent.subnet.as_ref());
            quotas::add_usage(&mut usage, per_task_usage, intent.count);
        }
    }
    usage
}

fn visit_usage_classes<'a>(
    input: &PlanningInput,
    tracked_task: &'a TrackedTask,
    mut visit_class: impl FnMut(UsageClass<'a>),
) {
    let PlanningInput { record, resources, .. } = input;
    let task = &tracked_task.task;
    let zone = task.zone.as_ref();
    if task.status != TaskStatus::Stopped {
        let is_provisioning = task.status == TaskStatus::Provisioning;
        visit_class(UsageClass::Capacity {
            capacity: &task.capacity,
            cpu_units: task.cpu_units,
            is_provisioning,
        });
    }
    if tracked_task.is_terminating() {
        return;
    }
    if let Some(subnet_id) = &task.subnet {
        let measured_at =
            resources.subnet_observed_at.get(subnet_id).copied().unwrap_or(Time::EPOCH);
        if !tracked_task.address_assignment.is_measured(measured_at) {
            visit_class(UsageClass::Address(subnet_id));
        }
    }
    if !tracked_task.has_resolved_endpoints {
        let revisions = record.find_revision(&tracked_task.revision).into_iter();
        for traffic_source in
            revisions.flat_map(|revision| quotas::list_traffic_sources(&revision.fields))
        {
            visit_class(UsageClass::Registration { traffic_source, zone, is_listed: false });
        }
        return;
    }
    for Registration { traffic_source, state, is_listed, .. } in &tracked_task.registrations {
        let is_listed = *is_listed && *state != RegistrationState::NeverRegistered;
        if !matches!(state, RegistrationState::Deregistered { .. })
            && (!is_listed || has_network_load_balancer(traffic_source, resources))
        {
            visit_class(UsageClass::Registration {
                traffic_source: traffic_source.clone(),
                zone,
                is_listed,
            });
        }
    }
}

fn has_network_load_balancer(traffic_source: &TrafficSource, resources: &Resources) -> bool {
    let TrafficSource::TargetGroup(group_arn) = traffic_source else { return false };
    resources.cross_zone.keys().any(|arn| resources.get_load_balancers(group_arn).contains(arn))
}
