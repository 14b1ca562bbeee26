//! The AWS resources that tasks use, as returned by the AWS APIs.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use smallstr::SmallString;

use super::{
    CapacityProviderStrategyItem, ClusterName, ContainerInstanceArn, LoadBalancerArn, ProviderName,
    ServiceKey, SubnetId, TargetGroupArn, Time, Zone,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallerIdentity {
    pub account: String,
    pub arn: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cluster {
    pub name: ClusterName,
    pub providers: Vec<ProviderName>,
    pub default_strategy: Vec<CapacityProviderStrategyItem>,
    /// The number of running and pending tasks.
    #[serde(rename = "tasks")]
    pub task_count: u32,
    #[serde(rename = "hosts")]
    pub container_instance_count: u32,
}

/// An EC2 or external instance that is registered with an ECS cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ContainerInstance {
    pub arn: ContainerInstanceArn,
    pub instance_id: String,
    #[serde(rename = "draining")]
    pub is_draining: bool,
    pub instance_type: Option<String>,
    pub zone: Option<Zone>,
    #[serde(rename = "trunking")]
    pub has_eni_trunking: bool,
    /// The number of running and pending tasks.
    #[serde(rename = "tasks")]
    pub task_count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subnet {
    pub id: SubnetId,
    pub vpc: String,
    pub zone: Zone,
    #[serde(rename = "free_addresses")]
    pub available_address_count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecurityGroup {
    pub id: String,
    pub vpc: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetGroup {
    pub arn: TargetGroupArn,
    pub kind: TargetKind,
    pub vpc: Option<String>,
    #[serde(rename = "balancers")]
    pub load_balancers: Vec<LoadBalancerArn>,
    pub check_interval_seconds: u32,
    pub healthy_threshold: u32,
    pub unhealthy_threshold: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetKind {
    Ip,
    Instance,
    /// The target type `lambda` or `alb`, with which a task cannot be registered.
    Other,
}

/// An IPv4 address or an EC2 instance ID, stored inline.
pub type TargetId = SmallString<[u8; 24]>;

/// An IP address or an EC2 instance ID, and a port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "(TargetId, u16)", into = "(TargetId, u16)")]
pub struct Target {
    pub id: TargetId,
    pub port: u16,
}

impl Target {
    /// Whether `id` is an EC2 instance ID rather than a task's IP address.
    pub fn is_instance_target(&self) -> bool {
        self.id.starts_with("i-")
    }
}

impl From<(TargetId, u16)> for Target {
    fn from((id, port): (TargetId, u16)) -> Target {
        Target { id, port }
    }
}

impl From<Target> for (TargetId, u16) {
    fn from(target: Target) -> (TargetId, u16) {
        (target.id, target.port)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.id, self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TargetHealth {
    /// `initial`, `unavailable` with `Elb.InternalError`, and any unrecognized state.
    Initial,
    Healthy,
    /// `Target.HealthCheckDisabled`: the target receives traffic, but its health is unknown.
    Unchecked,
    /// `unhealthy`, `Target.InvalidState` or `Target.IpUnusable`, with the reason and its
    /// description.
    Unhealthy(String),
    /// `draining` and `unhealthy.draining`.
    Draining,
    /// `Target.NotInUse`, with its description: no listener rule uses the target group, or the
    /// target's zone is not enabled.
    NotInUse(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloudMapService {
    pub namespace: String,
    /// The DNS record types: `A`, `AAAA`, `SRV` or `CNAME`. Empty in an HTTP namespace.
    #[serde(rename = "records")]
    pub record_types: Vec<String>,
    /// The longest TTL of the service's DNS records.
    pub ttl_seconds: u32,
    #[serde(rename = "instances")]
    pub instance_count: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloudMapInstance {
    pub id: String,
    pub attributes: Arc<BTreeMap<String, String>>,
}

/// The fields of a ListInstances entry that ecs-roll uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CloudMapInstanceSummary {
    pub id: String,
    /// The value of [`OWNER_ATTRIBUTE`].
    pub owner: Option<String>,
}

/// The attribute that marks a Cloud Map instance as registered by ecs-roll. Its value is
/// `cluster/name`.
pub const OWNER_ATTRIBUTE: &str = "ECS_ROLL_SERVICE";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OperationStatus {
    Pending,
    Succeeded,
    Failed { code: String, message: String },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Alarm {
    pub name: String,
    #[serde(rename = "firing")]
    pub is_firing: bool,
    #[serde(rename = "since")]
    pub state_changed_at: Option<Time>,
    pub reason: String,
    /// Whether the alarm's last evaluation had no data points.
    pub has_no_data: bool,
    /// The ECS services whose per-service metrics the alarm requires in order to fire.
    pub ecs_services: Vec<ServiceKey>,
    /// The child alarms of a composite alarm that can fire only while one of them is firing.
    pub children: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogEvent {
    pub id: String,
    pub stream: String,
    #[serde(rename = "at")]
    pub timestamp: Time,
    pub message: String,
}

/// Omits `message`, because container output may contain secrets.
impl fmt::Debug for LogEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LogEvent({})", self.id)
    }
}

/// An API call that CloudTrail recorded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CloudTrailEvent {
    #[serde(rename = "at")]
    pub timestamp: Time,
    /// For example `ecs.amazonaws.com`.
    pub source: String,
    pub action: String,
    /// The caller's ARN, or the AWS service that called on the account's behalf.
    pub caller: String,
    #[serde(rename = "throttled")]
    pub is_throttled: bool,
}
