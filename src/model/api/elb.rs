//! Requests to Elastic Load Balancing.

use crate::model::{LoadBalancerArn, Target, TargetGroupArn};

/// AWS documents no limit, but sometimes rejects larger batches.
pub const MAX_TARGETS_PER_CALL: usize = 100;

/// Fails with `NotFound` if any ARN in `filter` does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeTargetGroups {
    pub filter: TargetGroupFilter,
    pub page_token: Option<String>,
}

impl DescribeTargetGroups {
    pub const MAX_BATCH_SIZE: usize = 20;
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetGroupFilter {
    Arns(Vec<TargetGroupArn>),
    LoadBalancer(LoadBalancerArn),
}

#[derive(Clone, Debug, PartialEq)]
pub struct DescribeTargetGroupAttributes {
    pub group: TargetGroupArn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TargetGroupAttributes {
    pub deregistration_delay_seconds: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DescribeLoadBalancerAttributes {
    pub load_balancer: LoadBalancerArn,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LoadBalancerAttributes {
    pub is_cross_zone_enabled: bool,
}

/// Lists every registered target of `group`, including the targets of other services.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeTargetHealth {
    pub group: TargetGroupArn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegisterTargets {
    pub group: TargetGroupArn,
    pub targets: Vec<Target>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DeregisterTargets {
    pub group: TargetGroupArn,
    pub targets: Vec<Target>,
}
