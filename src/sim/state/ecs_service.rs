//! An ECS service, its deployments and its tasks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{
    Capacity, Deployment, DeploymentState, Document, EcsService, EcsServiceStatus,
    IdempotencyToken, LaunchType, RegistryArn, ServiceEvent, ServiceFields, ServiceKey, Target,
    TargetGroupArn, TaskId, Time,
};
use crate::sim::response::{ServiceResult, build_invalid_parameter_error};

/// A change to any of these fields starts a deployment, and a rollback restores them.
pub const DEPLOYED_FIELDS: [&str; 9] = [
    "taskDefinition",
    "networkConfiguration",
    "loadBalancers",
    "serviceRegistries",
    "platformVersion",
    "capacityProviderStrategy",
    "serviceConnectConfiguration",
    "volumeConfigurations",
    "vpcLatticeConfigurations",
];

pub const CREATE_ONLY_FIELDS: [&str; 4] = ["launchType", "schedulingStrategy", "role", "tags"];

#[derive(Clone, Serialize, Deserialize)]
pub struct SimService {
    pub status: EcsServiceStatus,
    pub token: IdempotencyToken,
    pub document: Document,
    #[serde(rename = "desired")]
    pub desired_count: u32,
    /// The PRIMARY deployment is first.
    pub deployments: Vec<SimDeployment>,
    /// The target of a rollback.
    #[serde(rename = "last_completed")]
    pub last_completed_deployment: Option<SimDeployment>,
    pub events: VecDeque<ServiceEvent>,
    /// The service's tasks by serial number, until their containers have exited.
    #[serde(rename = "members")]
    pub tasks: BTreeMap<u64, ServiceTask>,
    /// The view that a stale read returns, and the time at which it was superseded.
    #[serde(skip)]
    pub stale_view: Option<(Option<EcsService>, Time)>,
    pub wakes_at: Option<Time>,
    /// The launches that remain in the current batch, and the earliest start of the next batch.
    #[serde(rename = "allowance")]
    pub launch_allowance: (u32, Time),
}

impl SimService {
    pub fn new(document: Document, desired_count: u32) -> SimService {
        SimService {
            status: EcsServiceStatus::Active,
            token: IdempotencyToken::default(),
            document,
            desired_count,
            deployments: Vec::new(),
            last_completed_deployment: None,
            events: VecDeque::new(),
            tasks: BTreeMap::new(),
            stale_view: None,
            wakes_at: None,
            launch_allowance: (0, Time::EPOCH),
        }
    }

    /// Returns the value at the JSON `pointer` in `deploymentConfiguration`.
    pub fn get_deployment_setting(&self, pointer: &str) -> &Value {
        let configuration = self.document.get("deploymentConfiguration");
        configuration
            .and_then(|configuration| configuration.pointer(pointer))
            .unwrap_or(&Value::Null)
    }

    pub fn is_daemon(&self) -> bool {
        self.document.get_string("schedulingStrategy") == Some("DAEMON")
    }

    /// Adds an event, unless it repeats the latest one. Events whose `event_message` starts with
    /// "has" may repeat.
    pub fn add_event(&mut self, key: &ServiceKey, created_at: Time, event_message: &str) {
        let message = format!("(service {}) {event_message}", key.name);
        if self.events.front().is_none_or(|last_event| {
            last_event.message != message || event_message.starts_with("has")
        }) {
            self.events.push_front(ServiceEvent { created_at, message });
            self.events.truncate(100);
        }
    }

    pub fn get_circuit_breaker_threshold(&self) -> u32 {
        let configuration =
            self.get_deployment_setting("/deploymentCircuitBreaker/thresholdConfiguration");
        let threshold_value = configuration["value"].as_u64().unwrap_or(50).min(u32::MAX.into());
        let percent_count = (u64::from(self.desired_count) * threshold_value).div_ceil(100) as u32;
        match configuration["type"].as_str() {
            Some("COUNT") => threshold_value as u32,
            Some("UNBOUNDED_PERCENT") => percent_count.max(1),
            _ => percent_count.clamp(3, 200),
        }
    }

    /// Returns the minimum number of healthy tasks, rounded up, and the maximum number of tasks,
    /// rounded down.
    pub fn get_task_count_bounds(&self) -> (usize, usize) {
        let get_percent = |name, default_percent| {
            self.get_deployment_setting(name).as_u64().unwrap_or(default_percent)
        };
        let (min_percent, max_percent) = match self.get_deployment_setting("/strategy").as_str() {
            None | Some("ROLLING") => {
                (get_percent("/minimumHealthyPercent", 100), get_percent("/maximumPercent", 200))
            }
            Some(_) => (100, 200),
        };
        let scale_desired_count =
            |percent: u64| u64::from(self.desired_count).saturating_mul(percent);
        (
            scale_desired_count(min_percent).div_ceil(100) as usize,
            (scale_desired_count(max_percent) / 100) as usize,
        )
    }

    pub fn is_deploying(&self) -> bool {
        let state =
            self.deployments.first().and_then(|primary_deployment| primary_deployment.view.state);
        state == Some(DeploymentState::InProgress)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimDeployment {
    /// `running_count` and `pending_count` are not maintained; `build_service_view` computes them.
    pub view: Deployment,
    pub document: Document,
    pub fields: Arc<ServiceFields>,
    /// Resolved at the first launch, so a tag that moves later does not affect the deployment.
    #[serde(rename = "contents")]
    pub resolved_images: Option<Vec<String>>,
    /// The number of failures since a task last became healthy.
    #[serde(rename = "failures_in_a_row")]
    pub consecutive_failure_count: u32,
    #[serde(rename = "backs_off_until")]
    pub backoff_until: Time,
    pub all_healthy_at: Option<Time>,
}

impl SimDeployment {
    pub fn new(view: Deployment, document: &Document) -> SimDeployment {
        SimDeployment {
            view,
            document: document.clone(),
            fields: Arc::new(parse_service_fields(document).unwrap_or_default()),
            resolved_images: None,
            consecutive_failure_count: 0,
            backoff_until: Time::EPOCH,
            all_healthy_at: None,
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ServiceTask {
    #[serde(rename = "task")]
    pub task_id: TaskId,
    /// The targets that the scheduler has registered for the task.
    pub targets: Vec<(TargetGroupArn, Target)>,
    #[serde(rename = "registries")]
    pub cloud_map_services: Vec<RegistryArn>,
    pub was_healthy: bool,
}

impl ServiceTask {
    pub fn new(task_id: TaskId) -> ServiceTask {
        ServiceTask {
            task_id,
            targets: Vec::new(),
            cloud_map_services: Vec::new(),
            was_healthy: false,
        }
    }
}

pub fn parse_service_fields(document: &Document) -> ServiceResult<ServiceFields> {
    serde_json::from_value(Value::Object(document.0.clone()))
        .map_err(|_| build_invalid_parameter_error("A field of the service has the wrong type."))
}

/// Returns the launch type or the capacity providers that a service with `fields` can use.
pub fn list_capacity_options(fields: &ServiceFields) -> Vec<Capacity> {
    match fields.get_capacity_provider_strategy() {
        [] => vec![Capacity::LaunchType(fields.launch_type.unwrap_or(LaunchType::Ec2))],
        strategy_items => strategy_items
            .iter()
            .map(|strategy_item| Capacity::Provider(strategy_item.capacity_provider.clone()))
            .collect(),
    }
}
