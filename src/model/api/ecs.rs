//! Requests to Amazon ECS.

use std::sync::Arc;

use crate::model::{
    AwsVpcConfiguration, Capacity, ClusterName, ContainerInstanceArn, ContainerName, DefinitionArn,
    Document, IdempotencyToken, RunTaskFailure, ServiceKey, ServiceName, Task, TaskDefinition,
    TaskId,
};

/// Used by commands whose arguments specify no cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct ListClusters {
    pub page_token: Option<String>,
}

/// The reply omits clusters that are MISSING or not ACTIVE.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeClusters {
    pub names: Vec<ClusterName>,
}

impl DescribeClusters {
    pub const MAX_BATCH_SIZE: usize = 100;
}

#[derive(Clone, Debug, PartialEq)]
pub struct RunTask {
    pub cluster: ClusterName,
    pub definition: DefinitionArn,
    pub count: u32,
    pub token: IdempotencyToken,
    pub started_by: String,
    pub group: String,
    pub capacity: Capacity,
    pub network: Option<AwsVpcConfiguration>,
    /// For a one-off task: the container, and the command that overrides its default.
    pub command: Option<(ContainerName, Vec<String>)>,
    /// Other RunTask fields, sent unmodified, such as `platformVersion` and `tags`.
    pub extra_fields: Document,
}

impl RunTask {
    pub const MAX_BATCH_SIZE: u32 = 10;
}

/// `RunTask::count` minus `tasks.len()` tasks were not launched. `failures` may have fewer entries.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunTaskOutput {
    pub tasks: Vec<Arc<Task>>,
    pub failures: Vec<RunTaskFailure>,
}

/// Fails with `NotFound` if `task` does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct StopTask {
    pub cluster: ClusterName,
    pub task: TaskId,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListTasks {
    pub cluster: ClusterName,
    pub filter: TaskFilter,
    pub page_token: Option<String>,
}

/// The filter combinations that ListTasks is known to accept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TaskFilter {
    /// Tasks with `desiredStatus` RUNNING.
    DesiredRunning,
    /// Tasks with `desiredStatus` RUNNING and this `startedBy`.
    StartedBy(String),
    /// Recent tasks of an ECS service with `desiredStatus` STOPPED.
    StoppedInService(ServiceName),
    /// Recent tasks of a task definition family with `desiredStatus` STOPPED.
    StoppedInFamily(String),
}

/// The reply omits tasks that are MISSING.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeTasks {
    pub cluster: ClusterName,
    pub tasks: Vec<TaskId>,
}

impl DescribeTasks {
    pub const MAX_BATCH_SIZE: usize = 100;
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListContainerInstances {
    pub cluster: ClusterName,
    pub only_draining: bool,
    pub page_token: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DescribeContainerInstances {
    pub cluster: ClusterName,
    pub container_instances: Vec<ContainerInstanceArn>,
}

impl DescribeContainerInstances {
    pub const MAX_BATCH_SIZE: usize = 100;
}

/// Fails with `Conflict` during a concurrent registration in the same family.
#[derive(Clone, Debug, PartialEq)]
pub struct RegisterTaskDefinition {
    pub definition: TaskDefinition,
}

/// `name` is an ARN, `family:revision`, or a family for its latest ACTIVE revision. Fails with
/// `NotFound` if the task definition does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeTaskDefinition {
    pub name: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegisteredTaskDefinition {
    pub arn: DefinitionArn,
    /// An INACTIVE revision cannot start tasks.
    pub is_active: bool,
    /// The definition as ECS stores it, with defaults and `tags` and without read-only fields.
    pub definition: TaskDefinition,
}

/// Fails with `Conflict` if a service with this `key` exists.
#[derive(Clone, Debug, PartialEq)]
pub struct CreateService {
    pub key: ServiceKey,
    /// At most 36 characters.
    pub token: IdempotencyToken,
    /// All other request fields, including `taskDefinition` and `desiredCount`.
    pub fields: Document,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpdateService {
    pub key: ServiceKey,
    /// All other request fields, including `taskDefinition`, `desiredCount` and `forceNewDeployment`.
    pub fields: Document,
}

/// Sent with `force`, so ECS drains and stops the service's tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct DeleteService {
    pub key: ServiceKey,
}

/// The reply omits services that are MISSING.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeServices {
    pub cluster: ClusterName,
    pub names: Vec<ServiceName>,
}

impl DescribeServices {
    pub const MAX_BATCH_SIZE: usize = 10;
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListServices {
    pub cluster: ClusterName,
    pub page_token: Option<String>,
}
