//! Resolves the addresses and ports that a running task is registered with.

use std::collections::BTreeMap;

use super::registration::{Registration, RegistrationState, TrafficSource};
use super::resources::Resources;
use super::target_listing::TargetListing;
use super::tracked_task::TrackedTask;
use crate::model::{
    CloudMapInstance, ContainerInstanceArn, LoadBalancer, NetworkMode, OWNER_ATTRIBUTE, ServiceKey,
    ServiceRegistry, Target, TargetHealth, Task, Time, timing,
};
use crate::rollout::Revision;

type Endpoints = Vec<(TrafficSource, Target)>;

/// Adds the registrations that `revision` specifies to `tracked_task`, once all of its addresses are known.
pub fn resolve_endpoints(
    tracked_task: &mut TrackedTask,
    revision: &Revision,
    resources: &Resources,
) {
    if tracked_task.has_resolved_endpoints || !tracked_task.task.is_running() {
        return;
    }
    let Some((group_endpoints, cloud_map_endpoints)) =
        resolve_target_group_endpoints(&tracked_task.task, revision, resources)
            .zip(resolve_cloud_map_endpoints(&tracked_task.task, revision, resources))
    else {
        return;
    };
    for (traffic_source, target) in group_endpoints.into_iter().chain(cloud_map_endpoints) {
        // A task has at most one instance in a Cloud Map service, so the target is not compared there.
        let existing_registration = tracked_task.registrations.iter_mut().find(|registration| {
            registration.traffic_source == traffic_source
                && (!registration.is_in_target_group() || registration.target == target)
        });
        match existing_registration {
            Some(registration) => registration.target = target,
            None if tracked_task.is_inherited => {
                tracked_task.registrations.push(Registration::new_inherited(traffic_source, target))
            }
            None => tracked_task.registrations.push(Registration::new(traffic_source, target)),
        }
    }
    tracked_task.has_resolved_endpoints = true;
}

/// Returns the target group endpoints that `tracked_task` has, or had, as a task of `revision`. Empty until
/// all of them are known.
pub fn find_targets(
    tracked_task: &TrackedTask,
    revision: &Revision,
    resources: &Resources,
) -> Vec<(TrafficSource, Target)> {
    resolve_target_group_endpoints(&tracked_task.task, revision, resources).unwrap_or_default()
}

/// Returns the container instance of `tracked_task`, if `resolve_endpoints` requires its description and
/// `resources` lacks it.
pub fn find_undescribed_instance<'a>(
    tracked_task: &'a TrackedTask,
    revision: &Revision,
    resources: &Resources,
) -> Option<&'a ContainerInstanceArn> {
    let instance_arn = (tracked_task.task.container_instance.as_ref())
        .filter(|_| !tracked_task.has_resolved_endpoints && !tracked_task.is_terminating())?;
    let has_cloud_map_services = !revision.fields.get_service_registries().is_empty();
    let is_required = revision.definition_summary.network_mode != NetworkMode::Awsvpc
        && revision.fields.has_traffic_sources();
    let is_cached = resources.container_instances.get(instance_arn).is_some_and(|instance| {
        !has_cloud_map_services || resources.instance_addresses.contains_key(&instance.instance_id)
    });
    (is_required && !is_cached).then_some(instance_arn)
}

/// Removes the registrations of `tracked_task` whose traffic source has been deleted.
pub fn remove_missing_traffic_sources(
    tracked_task: &mut TrackedTask,
    resources: &Resources,
    now: Time,
) {
    tracked_task.registrations.retain(|registration| {
        let is_deleted = registration.state != RegistrationState::NeverRegistered
            && resources.missing_traffic_sources.contains(&registration.traffic_source);
        if is_deleted
            && let TrafficSource::CloudMapService(service_arn) = &registration.traffic_source
        {
            // The DNS records were deleted with the service, but resolvers cache them for the TTL.
            let ttl = resources.get_dns_ttl(service_arn).unwrap_or(timing::DEFAULT_DNS_TTL);
            tracked_task.stoppable_at = tracked_task.stoppable_at.max(now + ttl);
        }
        !is_deleted
    });
}

/// Copies the registrations of `tracked_task` from `listing`. Under the `native` scheduler ECS registers the
/// tasks, so `registrations` only reflects the observed state.
pub fn mirror_registrations(
    tracked_task: &mut TrackedTask,
    revision: &Revision,
    resources: &Resources,
    listing: &TargetListing,
) {
    // The container instance may have been evicted from the cache since the endpoints were resolved.
    let get_resolved_endpoints = || {
        let endpoints = (tracked_task.registrations.iter())
            .filter(|registration| registration.is_in_target_group())
            .map(|registration| (registration.traffic_source.clone(), registration.target.clone()));
        tracked_task.has_resolved_endpoints.then(|| endpoints.collect())
    };
    let group_endpoints = resolve_target_group_endpoints(&tracked_task.task, revision, resources)
        .or_else(get_resolved_endpoints);
    let Some(mut desired_endpoints) = group_endpoints.filter(|_| tracked_task.task.is_running())
    else {
        return;
    };
    let instance_target = TargetListing::build_instance_target(&tracked_task.task.id);
    desired_endpoints.extend(
        list_cloud_map_services(revision)
            .map(|(traffic_source, _)| (traffic_source, instance_target.clone())),
    );
    let registrations = desired_endpoints.iter().filter_map(|(traffic_source, target)| {
        if traffic_source != listing.traffic_source {
            let mut registrations = tracked_task.registrations.iter();
            return registrations
                .find(|registration| registration.has_endpoint(traffic_source, target))
                .cloned();
        }
        let health =
            listing.health.get(target).filter(|health| **health != TargetHealth::Draining)?;
        Some(Registration {
            state: RegistrationState::Registered(health.clone()),
            observed_at: listing.requested_at,
            is_persisted: true,
            ..Registration::new(traffic_source.clone(), target.clone())
        })
    });
    tracked_task.registrations = registrations.collect();
    // In a blue/green deployment, ECS registers the tasks with whichever of two target groups is idle.
    let has_alternate_group = |traffic_source: &TrafficSource| {
        matches!(traffic_source, TrafficSource::TargetGroup(_)) && revision.fields.is_blue_green()
    };
    tracked_task.has_resolved_endpoints =
        desired_endpoints.iter().all(|(traffic_source, target)| {
            has_alternate_group(traffic_source)
                || tracked_task
                    .registrations
                    .iter()
                    .any(|registration| registration.has_endpoint(traffic_source, target))
        });
}

fn list_cloud_map_services(
    revision: &Revision,
) -> impl Iterator<Item = (TrafficSource, &ServiceRegistry)> {
    let registries = revision.fields.get_service_registries().iter();
    registries
        .map(|registry| (TrafficSource::CloudMapService(registry.registry_arn.clone()), registry))
}

fn get_ec2_instance_id<'a>(task: &Task, resources: &'a Resources) -> Option<&'a String> {
    Some(&resources.container_instances.get(task.container_instance.as_ref()?)?.instance_id)
}

fn resolve_host_port(
    task: &Task,
    revision: &Revision,
    container_name: &str,
    container_port: u16,
) -> Option<u16> {
    if revision.definition_summary.network_mode != NetworkMode::Bridge {
        return Some(container_port);
    }
    let mut bindings = task.find_container(container_name)?.bindings.iter();
    Some(bindings.find(|binding| binding.container_port == container_port)?.host_port)
}

/// Returns `None` until every address and port is known.
fn resolve_target_group_endpoints(
    task: &Task,
    revision: &Revision,
    resources: &Resources,
) -> Option<Endpoints> {
    let is_awsvpc = revision.definition_summary.network_mode == NetworkMode::Awsvpc;
    let resolve_target = |load_balancer: &LoadBalancer| {
        let id = if is_awsvpc { task.ip.as_ref()? } else { get_ec2_instance_id(task, resources)? };
        let port = resolve_host_port(
            task,
            revision,
            &load_balancer.container_name,
            load_balancer.container_port,
        )?;
        Some(Target { id: id.as_str().into(), port })
    };
    let endpoints = revision.fields.get_load_balancers().iter().filter_map(|load_balancer| {
        let traffic_source = TrafficSource::TargetGroup(load_balancer.target_group_arn.clone()?);
        Some(resolve_target(load_balancer).map(|target| (traffic_source, target)))
    });
    endpoints.collect()
}

/// Returns `None` until every address and port is known.
fn resolve_cloud_map_endpoints(
    task: &Task,
    revision: &Revision,
    resources: &Resources,
) -> Option<Endpoints> {
    let resolve_endpoint = |(traffic_source, registry): (TrafficSource, &ServiceRegistry)| {
        let ip = match revision.definition_summary.network_mode {
            NetworkMode::Awsvpc => task.ip.as_ref()?,
            _ => resources.instance_addresses.get(get_ec2_instance_id(task, resources)?)?,
        };
        let port = match (&registry.container_name, registry.container_port) {
            (Some(container_name), Some(container_port)) => {
                resolve_host_port(task, revision, container_name, container_port)?
            }
            _ => registry.port.unwrap_or(0),
        };
        Some((traffic_source, Target { id: ip.as_str().into(), port }))
    };
    list_cloud_map_services(revision).map(resolve_endpoint).collect()
}

/// Builds the Cloud Map instance of `task`, with the attributes that ECS would set and `OWNER_ATTRIBUTE`.
pub fn build_cloud_map_instance(
    key: &ServiceKey,
    region: &str,
    family: &str,
    task: &Task,
    target: &Target,
) -> CloudMapInstance {
    let attributes = [
        ("AWS_INSTANCE_IPV4", Some(target.id.to_string())),
        ("AWS_INSTANCE_PORT", (target.port != 0).then(|| target.port.to_string())),
        ("AVAILABILITY_ZONE", task.zone.as_ref().map(ToString::to_string)),
        ("REGION", Some(region.to_owned())),
        ("ECS_SERVICE_NAME", Some(key.name.to_string())),
        ("ECS_CLUSTER_NAME", Some(key.cluster.to_string())),
        ("ECS_TASK_DEFINITION_FAMILY", Some(family.to_owned())),
        (OWNER_ATTRIBUTE, Some(key.to_string())),
    ];
    let attributes: BTreeMap<String, String> = attributes
        .into_iter()
        .filter_map(|(name, attribute_value)| Some((name.to_owned(), attribute_value?)))
        .collect();
    CloudMapInstance { id: task.id.to_string(), attributes: attributes.into() }
}
