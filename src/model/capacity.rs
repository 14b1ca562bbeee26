//! Launch types and capacity providers.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::ProviderName;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum LaunchType {
    Fargate,
    #[strum(serialize = "EC2")]
    Ec2,
    External,
    ManagedInstances,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CapacityProviderStrategyItem {
    pub capacity_provider: ProviderName,
    #[serde(default)]
    pub weight: u32,
    #[serde(default)]
    pub base: u32,
}

/// The launch type or capacity provider of one RunTask call. ecs-roll splits a capacity provider
/// strategy into one call per provider.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Capacity {
    LaunchType(LaunchType),
    Provider(ProviderName),
}

impl Capacity {
    pub fn get_pool(&self) -> CapacityPool {
        match self {
            Capacity::LaunchType(LaunchType::Fargate) => CapacityPool::Fargate,
            Capacity::LaunchType(_) => CapacityPool::Instances,
            Capacity::Provider(name) => match name.as_str() {
                "FARGATE" => CapacityPool::Fargate,
                "FARGATE_SPOT" => CapacityPool::Spot,
                _ => CapacityPool::AutoScaling,
            },
        }
    }
}

impl fmt::Display for Capacity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Capacity::LaunchType(launch_type) => launch_type.fmt(f),
            Capacity::Provider(name) => name.fmt(f),
        }
    }
}

/// The categories of capacity. Each consumes different rate limits and quotas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CapacityPool {
    Fargate,
    Spot,
    /// The cluster's existing container instances.
    Instances,
    /// A capacity provider that adds instances while tasks wait in PROVISIONING.
    AutoScaling,
}

impl CapacityPool {
    pub fn is_fargate(self) -> bool {
        matches!(self, CapacityPool::Fargate | CapacityPool::Spot)
    }
}
