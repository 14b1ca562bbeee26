//! ECS tasks and their containers.

use serde::{Deserialize, Serialize};

use super::ids::{GROUP_PREFIX, ONE_OFF_STARTED_BY_PREFIX, STARTED_BY_PREFIX};
use super::{
    Capacity, ContainerInstanceArn, ContainerName, DefinitionArn, RevisionId, SubnetId, TaskId,
    TaskStop, Time, Zone,
};

/// An ECS task, as returned by DescribeTasks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    /// Increases with each state change, but not with a health change. A lower value identifies a
    /// stale read.
    pub version: u64,
    pub definition: DefinitionArn,
    pub group: String,
    pub started_by: String,
    pub status: TaskStatus,
    /// Present once `desiredStatus` is STOPPED, which can be long before `status` is.
    pub stop: Option<TaskStop>,
    pub capacity: Capacity,
    pub cpu_units: u32,
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
    /// The task's IP address in `awsvpc` mode. A stopped task still reports its former address.
    pub ip: Option<String>,
    #[serde(rename = "host")]
    pub container_instance: Option<ContainerInstanceArn>,
    pub containers: Vec<Container>,
    pub created_at: Option<Time>,
    pub started_at: Option<Time>,
}

impl Task {
    pub fn is_running(&self) -> bool {
        self.status == TaskStatus::Running && self.stop.is_none()
    }

    pub fn find_container(&self, name: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.name.as_str() == name)
    }

    /// The service name and revision of a task that ecs-roll launched for a `direct` service.
    pub fn parse_ownership(&self) -> Option<(&str, RevisionId)> {
        let name = self.started_by.strip_prefix(STARTED_BY_PREFIX)?;
        let revision =
            self.group.strip_prefix(GROUP_PREFIX)?.strip_prefix(name)?.strip_prefix(':')?;
        Some((name, revision.into()))
    }

    /// The name of the ECS service that launched the task.
    pub fn get_ecs_service_name(&self) -> Option<&str> {
        self.group.strip_prefix("service:")
    }

    /// Whether the task was launched by `run` or for `preDeploy`.
    pub fn is_one_off(&self) -> bool {
        self.started_by.starts_with(ONE_OFF_STARTED_BY_PREFIX)
    }
}

/// The task's `lastStatus`, in lifecycle order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TaskStatus {
    Provisioning,
    /// PENDING, ACTIVATING, and any unrecognized status.
    Pending,
    Running,
    /// DEACTIVATING, STOPPING and DEPROVISIONING.
    Stopping,
    /// STOPPED and DELETED.
    Stopped,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Container {
    pub name: ContainerName,
    pub image: String,
    pub digest: Option<String>,
    pub health: ContainerHealth,
    pub exit_code: Option<i32>,
    pub reason: Option<String>,
    /// The port bindings of a running task in `bridge` or `host` mode.
    pub bindings: Vec<PortBinding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ContainerHealth {
    /// The health check has no result yet, or the container has no health check.
    #[default]
    Unknown,
    Healthy,
    Unhealthy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PortBinding {
    pub container_port: u16,
    pub host_port: u16,
}
