//! ECS services and their deployments, for the `native` scheduler.

use serde::{Deserialize, Serialize};

use super::{DefinitionArn, DeploymentId, Document, ServiceName, Time};

/// An ECS service, as returned by DescribeServices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EcsService {
    pub name: ServiceName,
    pub status: EcsServiceStatus,
    pub definition: DefinitionArn,
    #[serde(rename = "desired")]
    pub desired_count: u32,
    /// The PRIMARY deployment is first.
    pub deployments: Vec<Deployment>,
    /// Newest first.
    pub events: Vec<ServiceEvent>,
    /// The service's raw JSON without `deployments` and `events`, so that `import` can detect
    /// fields that are newer than the SDK.
    pub document: Document,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EcsServiceStatus {
    Active,
    Draining,
    Inactive,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    pub id: DeploymentId,
    pub definition: DefinitionArn,
    /// ECS omits `rolloutState` for a service with a Classic Load Balancer.
    pub state: Option<DeploymentState>,
    pub state_reason: Option<String>,
    #[serde(rename = "desired")]
    pub desired_count: u32,
    #[serde(rename = "running")]
    pub running_count: u32,
    #[serde(rename = "pending")]
    pub pending_count: u32,
    #[serde(rename = "failed")]
    pub failed_task_count: u32,
    pub created_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DeploymentState {
    InProgress,
    Completed,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ServiceEvent {
    #[serde(rename = "at")]
    pub created_at: Time,
    pub message: String,
}

impl EcsService {
    pub fn get_primary_deployment(&self) -> Option<&Deployment> {
        self.deployments.first()
    }

    /// Whether the primary deployment has completed.
    pub fn is_deployed(&self) -> bool {
        match self.get_primary_deployment().and_then(|primary_deployment| primary_deployment.state)
        {
            Some(state) => state == DeploymentState::Completed,
            None => self.deployments.len() <= 1,
        }
    }

    /// Whether the primary deployment has completed and runs its desired task count.
    pub fn is_steady_state(&self) -> bool {
        self.is_deployed()
            && self.get_primary_deployment().is_some_and(|primary_deployment| {
                primary_deployment.running_count == primary_deployment.desired_count
            })
    }

    /// Whether the newest service event reports a task start or a target registration, so that no
    /// steady-state event has followed. ECS's task counts do not distinguish a task that serves
    /// traffic from one that is still being registered.
    pub fn has_tasks_awaiting_steady_state(&self) -> bool {
        let is_start_message =
            |message: &str| message.contains(" has started ") || message.contains(" registered ");
        self.events.first().is_some_and(|event| is_start_message(&event.message))
    }

    /// `ECS`, `CODE_DEPLOY` or `EXTERNAL`.
    pub fn get_deployment_controller(&self) -> &str {
        let controller = self.document.get("deploymentController");
        controller.and_then(|controller| controller["type"].as_str()).unwrap_or("ECS")
    }
}
