//! Target groups and load balancers.

use crate::model::api::{
    DescribeLoadBalancerAttributes, DescribeTargetGroupAttributes, DescribeTargetGroups,
};
use crate::model::{
    Limit, LoadBalancerArn, Target, TargetGroup, TargetGroupArn, TargetHealth, Time,
};
use crate::sim::response::ServiceResult;
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{AccountState, SimTargetGroup};

/// Adds `group` and its load balancers, or updates its settings. Without a load balancer, its
/// targets are `Target.NotInUse`.
pub fn add_target_group(
    account: &mut AccountState,
    group: TargetGroup,
    deregistration_delay_seconds: u32,
) {
    for arn in &group.load_balancers {
        account.load_balancing.load_balancers.entry(arn.clone()).or_default();
    }
    let new_group = SimTargetGroup {
        view: group.clone(),
        deregistration_delay_seconds: 0,
        has_health_check: true,
        targets: Default::default(),
        healthy_count: 0,
    };
    let stored_group =
        account.load_balancing.target_groups.entry(group.arn.clone()).or_insert(new_group);
    (stored_group.view, stored_group.deregistration_delay_seconds) =
        (group, deregistration_delay_seconds);
}

pub fn disable_health_check(account: &mut AccountState, arn: &TargetGroupArn) {
    account
        .load_balancing
        .target_groups
        .entry(arn.clone())
        .and_modify(|group| group.has_health_check = false);
}

pub fn set_cross_zone(account: &mut AccountState, arn: &LoadBalancerArn, is_enabled: bool) {
    account.load_balancing.load_balancers.entry(arn.clone()).or_default().is_cross_zone =
        is_enabled;
}

/// Returns the current targets of `group`, including draining ones.
pub fn list_targets(account: &AccountState, group: &TargetGroupArn) -> Vec<(Target, TargetHealth)> {
    account.load_balancing.describe_target_health(group, Time::NEVER).unwrap_or_default()
}

impl HandleRequest for DescribeTargetGroups {
    const RATE_LIMITS: &[Limit] = &[Limit::ElbAccount];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.load_balancing.describe_target_groups(self)
    }
}

impl HandleRequest for DescribeTargetGroupAttributes {
    const RATE_LIMITS: &[Limit] = &[Limit::ElbAccount];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.load_balancing.get_target_group_attributes(&self.group)
    }
}

impl HandleRequest for DescribeLoadBalancerAttributes {
    const RATE_LIMITS: &[Limit] = &[Limit::ElbAccount];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.load_balancing.get_load_balancer_attributes(&self.load_balancer)
    }
}
