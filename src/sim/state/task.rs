//! A task and the ground truth about it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::image::ImageBehavior;
use super::owner::Owner;
use crate::model::{
    Capacity, CapacityPool, ClusterName, DefinitionArn, IdempotencyToken, RegistryArn,
    ServiceFields, ServiceKey, Target, TargetGroupArn, Task, TaskId, TaskStatus, Time,
};

/// How long ECS retains a stopped task.
pub const STOPPED_TASK_RETENTION: Duration = Duration::from_hours(1);

#[derive(Clone, Serialize, Deserialize)]
pub struct SimTask {
    /// The task as ECS describes it. It is shared with responses, and replaced on each change.
    pub view: Arc<Task>,
    /// The view that a stale read returns, and the time at which it was superseded.
    #[serde(skip)]
    pub stale_view: Option<(Arc<Task>, Time)>,
    pub visible_at: Time,
    /// The creation order of the task.
    pub serial: u64,
    pub cluster: ClusterName,
    pub family: String,
    pub owner: Owner,
    pub token: Option<IdempotencyToken>,
    /// `None` for a one-off task and for another user's standalone task.
    #[serde(rename = "role")]
    pub membership: Option<ServiceMembership>,
    /// The name that each container's image was pushed with.
    #[serde(rename = "contents")]
    pub resolved_images: Vec<String>,
    #[serde(rename = "fate")]
    pub behavior: ImageBehavior,
    /// The index of the container that `behavior` applies to.
    #[serde(rename = "culprit")]
    pub behavior_container_index: usize,
    pub command: Option<Vec<String>>,
    /// The assigned IP address, which `view` may not show yet.
    pub address: Option<String>,
    /// The ports that the task has reserved on its container instance.
    pub host_ports: Vec<u16>,
    /// The targets at which the task listens while its containers run.
    pub endpoints: Vec<Target>,
    /// Whether the application fails health checks.
    #[serde(rename = "is_sick")]
    pub is_unhealthy: bool,
    /// The Cloud Map services that list the task and have no deregistration of it in progress.
    #[serde(rename = "listed_in")]
    pub cloud_map_services: Vec<RegistryArn>,
    pub traffic: ResidualTraffic,
    pub serving_since: Option<Time>,
    /// The time at which `desiredStatus` became STOPPED, if the client did not request the stop.
    #[serde(skip)]
    pub externally_stopped_at: Option<Time>,
    /// The sum of the task's load balancer and Cloud Map registration delays.
    #[serde(skip)]
    pub registration_delay: Duration,
}

impl SimTask {
    /// Applies `apply_edit` to `view`. A change of container health alone does not increment the version.
    pub fn update_view(&mut self, now: Time, apply_edit: impl FnOnce(&mut Task)) {
        let mut view = Task::clone(&self.view);
        apply_edit(&mut view);
        if view.status != self.view.status || view.stop != self.view.stop {
            view.version += 1;
        }
        self.stale_view = Some((std::mem::replace(&mut self.view, Arc::new(view)), now));
    }

    pub fn get_view_as_of(&self, as_of: Time) -> Option<&Arc<Task>> {
        match &self.stale_view {
            _ if as_of < self.visible_at => None,
            Some((stale_view, superseded_at)) if as_of < *superseded_at => Some(stale_view),
            _ => Some(&self.view),
        }
    }

    pub fn is_alive(&self) -> bool {
        self.view.stop.is_none()
    }

    pub fn get_pool(&self) -> CapacityPool {
        self.view.capacity.get_pool()
    }

    /// Returns the key of the ECS service that owns the task, if there is one.
    pub fn get_ecs_service_key(&self) -> Option<&ServiceKey> {
        self.membership
            .as_ref()
            .filter(|_| self.owner == Owner::Other)
            .map(|membership| &membership.service)
    }
}

/// The service and the release that a task belongs to.
#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceMembership {
    pub service: ServiceKey,
    /// The revision ID under `direct`, or the ECS deployment ID under `native`.
    pub release: String,
    #[serde(rename = "routes")]
    pub traffic_sources: Arc<TrafficSources>,
}

/// The traffic sources in which a task must be registered to serve.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TrafficSources {
    #[serde(rename = "groups")]
    pub target_groups: Vec<TargetGroupArn>,
    #[serde(rename = "registries")]
    pub cloud_map_services: Vec<RegistryArn>,
}

impl TrafficSources {
    pub fn from_fields(fields: &ServiceFields) -> Arc<TrafficSources> {
        Arc::new(TrafficSources {
            target_groups: fields.list_target_groups().cloned().collect(),
            cloud_map_services: fields
                .get_service_registries()
                .iter()
                .map(|service_registry| service_registry.registry_arn.clone())
                .collect(),
        })
    }
}

/// The traffic that a task can still receive after it is deregistered.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ResidualTraffic {
    pub drained_at: Time,
    pub deregistered_at: Time,
    pub lag_ends_at: Time,
    /// The listed and pending Cloud Map instances that have the task's address.
    #[serde(rename = "records")]
    pub instance_count: u32,
    pub dns_expires_at: Time,
}

pub fn build_blank_task(id: TaskId, capacity: Capacity) -> Task {
    Task {
        id,
        version: 0,
        definition: DefinitionArn::default(),
        group: String::new(),
        started_by: String::new(),
        status: TaskStatus::Provisioning,
        stop: None,
        capacity,
        cpu_units: 0,
        zone: None,
        subnet: None,
        ip: None,
        container_instance: None,
        containers: Vec::new(),
        created_at: None,
        started_at: None,
    }
}
