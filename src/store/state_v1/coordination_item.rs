//! The body of a `bulletin#…` item.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::status::ServiceStatusV1;
use crate::model::{ProcessId, ServiceStatus, Time, WaitReason};
use crate::store::coordination_item::{CoordinationItem, Heartbeat};
use crate::store::format::BASE_FORMAT;

/// The `ApiOperation` names that every version decodes. Never extend this list.
#[rustfmt::skip]
const BASE_OPERATION_NAMES: [&str; 47] = [
    "ListClusters", "DescribeClusters", "RunTask", "StopTask", "ListTasks", "DescribeTasks",
    "ListContainerInstances", "DescribeContainerInstances", "RegisterTaskDefinition",
    "DescribeTaskDefinition", "CreateService", "UpdateService", "DeleteService", "DescribeServices",
    "ListServices", "DescribeSubnets", "DescribeSecurityGroups", "DescribeNetworkInterfaces",
    "DescribeAddresses", "DescribeInstances", "DescribeInstanceTypes", "DescribeTargetGroups",
    "DescribeTargetGroupAttributes", "DescribeLoadBalancerAttributes", "DescribeTargetHealth",
    "RegisterTargets", "DeregisterTargets", "GetService", "ListInstances", "RegisterInstance",
    "DeregisterInstance", "GetOperation", "CreateTable", "GetItem", "Query", "PutItem",
    "DeleteItem", "GetCallerIdentity", "ListServiceQuotas", "PublishBatch", "LookupEvents",
    "DescribeAlarms", "GetMetricStatistics", "DescribeLogGroups", "FilterLogEvents", "GetLogEvents",
    "DescribeImages",
];

/// The `Limit` names that every version decodes. Never extend this list.
#[rustfmt::skip]
const BASE_LIMIT_NAMES: [&str; 45] = [
    "fargate.launch", "fargate.launch-spot", "fargate.run-task", "ecs.task-write", "ecs.task-read",
    "ecs.definition-write", "ecs.definition-read", "ecs.service-write", "ecs.service-read",
    "ecs.cluster-read", "ec2.create-eni", "ec2.attach-eni", "ec2.describe", "elb.account",
    "elb.registration", "cloudmap.register", "cloudmap.deregister", "cloudmap.operation",
    "cloudmap.list", "cloudmap.service", "dynamodb.write", "dynamodb.read", "sns.publish",
    "servicequotas.list", "cloudtrail.lookup", "cloudwatch.read", "logs.describe", "logs.read",
    "ecr.describe", "fargate.vcpus", "fargate.vcpus-spot", "ecs.provisioning",
    "ecs.tasks-per-service", "ecs.instances-per-cluster", "vpc.addresses", "vpc.interfaces",
    "ec2.interfaces-per-instance", "ec2.elastic-ips", "elb.targets-per-group",
    "elb.targets-per-alb", "elb.targets-per-nlb", "elb.targets-per-nlb-zone",
    "cloudmap.instances-per-service", "cloudmap.instances-per-namespace",
    "dynamodb.targets-per-service",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::store) enum CoordinationItemV1 {
    Heartbeat(HeartbeatV1),
    Leader(ProcessId),
    #[serde(rename = "changed")]
    RecordChanged(String),
}

impl From<CoordinationItem> for CoordinationItemV1 {
    fn from(item: CoordinationItem) -> Self {
        match item {
            CoordinationItem::Heartbeat(heartbeat) => Self::Heartbeat(heartbeat.into()),
            CoordinationItem::Leader(process) => Self::Leader(process),
            CoordinationItem::RecordChanged(service) => Self::RecordChanged(service),
        }
    }
}

impl From<CoordinationItemV1> for CoordinationItem {
    fn from(dto: CoordinationItemV1) -> Self {
        match dto {
            CoordinationItemV1::Heartbeat(heartbeat) => Self::Heartbeat(heartbeat.into()),
            CoordinationItemV1::Leader(process) => Self::Leader(process),
            CoordinationItemV1::RecordChanged(service) => Self::RecordChanged(service),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::store) struct HeartbeatV1 {
    process: ProcessId,
    is_controller: bool,
    #[serde(default = "get_base_format")]
    max_format: u32,
    #[serde(rename = "at")]
    written_at: Time,
    /// The oldest readers reject the whole heartbeat if they cannot decode one of these statuses.
    #[serde(rename = "busy", default, deserialize_with = "decode_statuses")]
    base_statuses: Vec<ServiceStatusV1>,
    /// The statuses for which `is_base_status` is false. The oldest readers ignore this key.
    #[serde(rename = "statuses", default, deserialize_with = "decode_statuses")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    extended_statuses: Vec<ServiceStatusV1>,
}

impl From<Heartbeat> for HeartbeatV1 {
    fn from(heartbeat: Heartbeat) -> Self {
        let (mut base_statuses, mut extended_statuses) = (Vec::new(), Vec::new());
        for status in heartbeat.active_services {
            let statuses =
                if is_base_status(&status) { &mut base_statuses } else { &mut extended_statuses };
            statuses.push(status.into());
        }
        Self {
            process: heartbeat.process,
            is_controller: heartbeat.is_controller,
            max_format: heartbeat.max_format,
            written_at: heartbeat.written_at,
            base_statuses,
            extended_statuses,
        }
    }
}

impl From<HeartbeatV1> for Heartbeat {
    fn from(dto: HeartbeatV1) -> Self {
        let statuses = dto.base_statuses.into_iter().chain(dto.extended_statuses);
        Self {
            process: dto.process,
            is_controller: dto.is_controller,
            max_format: dto.max_format,
            written_at: dto.written_at,
            active_services: statuses.map(ServiceStatus::from).collect(),
        }
    }
}

fn get_base_format() -> u32 {
    BASE_FORMAT
}

/// Skips each status that cannot be decoded, so that the heartbeat still counts as a live peer.
fn decode_statuses<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<ServiceStatusV1>, D::Error> {
    let Value::Array(statuses) = Value::deserialize(deserializer)? else { return Ok(Vec::new()) };
    Ok(statuses.into_iter().filter_map(|status| serde_json::from_value(status).ok()).collect())
}

/// Whether every version of ecs-roll can decode `status`. False for any new `WaitReason` variant.
fn is_base_status(status: &ServiceStatus) -> bool {
    match &status.wait_reason {
        Some(WaitReason::RateLimit { limit, .. } | WaitReason::Quota { limit, .. }) => {
            BASE_LIMIT_NAMES.contains(&limit.get_name())
        }
        Some(WaitReason::Backoff { api, .. }) => BASE_OPERATION_NAMES.contains(&api.get_name()),
        None
        | Some(
            WaitReason::Capacity { .. }
            | WaitReason::CrashLoop { .. }
            | WaitReason::Inventory
            | WaitReason::Owner { .. }
            | WaitReason::NoOwner
            | WaitReason::StateTable
            | WaitReason::Launches { .. }
            | WaitReason::Starting { .. }
            | WaitReason::HealthChecks { .. }
            | WaitReason::Registration { .. }
            | WaitReason::MinReady { .. }
            | WaitReason::Draining { .. }
            | WaitReason::Stopping { .. }
            | WaitReason::Dependency { .. }
            | WaitReason::PreDeploy { .. }
            | WaitReason::Canary { .. }
            | WaitReason::Paused
            | WaitReason::Bake { .. }
            | WaitReason::Scheduler { .. },
        ) => true,
        Some(_) => false,
    }
}
