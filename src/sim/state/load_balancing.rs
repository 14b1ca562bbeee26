//! Load balancers, target groups and their targets.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::owner::Owner;
use crate::model::api::{
    DescribeTargetGroups, LoadBalancerAttributes, Page, TargetGroupAttributes, TargetGroupFilter,
};
use crate::model::{
    LoadBalancerArn, Target, TargetGroup, TargetGroupArn, TargetHealth, TaskId, Time, Zone,
};
use crate::sim::response::{
    ServiceError, ServiceResult, build_not_found_error, paginate_by_index, validate_batch_size,
};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LoadBalancing {
    #[serde(rename = "groups")]
    pub target_groups: BTreeMap<TargetGroupArn, SimTargetGroup>,
    #[serde(rename = "balancers")]
    pub load_balancers: BTreeMap<LoadBalancerArn, LoadBalancer>,
    /// The task that listens at each address and port.
    #[serde(with = "crate::sim::map_as_pairs")]
    #[serde(rename = "listeners")]
    pub listening_tasks: BTreeMap<Target, TaskId>,
    #[serde(with = "crate::sim::map_as_pairs")]
    #[serde(rename = "groups_of")]
    pub groups_by_target: BTreeMap<Target, BTreeSet<TargetGroupArn>>,
}

impl LoadBalancing {
    pub fn get_target_group(&self, arn: &TargetGroupArn) -> ServiceResult<&SimTargetGroup> {
        self.target_groups.get(arn).ok_or_else(build_group_not_found_error)
    }

    pub fn iter_groups_with_target(
        &self,
        target: &Target,
    ) -> impl Iterator<Item = &SimTargetGroup> {
        self.groups_by_target
            .get(target)
            .into_iter()
            .flatten()
            .filter_map(|arn| self.target_groups.get(arn))
    }

    pub fn get_target_mut(
        &mut self,
        arn: &TargetGroupArn,
        target: &Target,
    ) -> Option<&mut SimTarget> {
        self.target_groups.get_mut(arn)?.targets.get_mut(target)
    }

    pub fn describe_target_groups(
        &self,
        call: &DescribeTargetGroups,
    ) -> ServiceResult<Page<TargetGroup>> {
        let groups: Vec<&SimTargetGroup> = match &call.filter {
            TargetGroupFilter::Arns(arns) => {
                validate_batch_size("TargetGroupArns", arns.len(), 20)?;
                arns.iter().map(|arn| self.get_target_group(arn)).collect::<ServiceResult<_>>()?
            }
            TargetGroupFilter::LoadBalancer(arn) => {
                self.get_load_balancer_attributes(arn)?;
                self.target_groups
                    .values()
                    .filter(|group| group.view.load_balancers.contains(arn))
                    .collect()
            }
        };
        paginate_by_index(groups.into_iter().map(|group| group.view.clone()), &call.page_token, 400)
    }

    pub fn get_target_group_attributes(
        &self,
        arn: &TargetGroupArn,
    ) -> ServiceResult<TargetGroupAttributes> {
        Ok(TargetGroupAttributes {
            deregistration_delay_seconds: self.get_target_group(arn)?.deregistration_delay_seconds,
        })
    }

    pub fn get_load_balancer_attributes(
        &self,
        arn: &LoadBalancerArn,
    ) -> ServiceResult<LoadBalancerAttributes> {
        let build_missing_error =
            || build_not_found_error("LoadBalancerNotFound: One or more load balancers not found");
        Ok(LoadBalancerAttributes {
            is_cross_zone_enabled: self
                .load_balancers
                .get(arn)
                .ok_or_else(build_missing_error)?
                .is_cross_zone,
        })
    }

    pub fn describe_target_health(
        &self,
        arn: &TargetGroupArn,
        as_of: Time,
    ) -> ServiceResult<Vec<(Target, TargetHealth)>> {
        let get_visible_health = |(target, registration): (&Target, &SimTarget)| {
            let health = if as_of < registration.changed_at {
                registration.previous_health.as_ref()?
            } else {
                &registration.health
            };
            Some((target.clone(), health.clone()))
        };
        Ok(self.get_target_group(arn)?.targets.iter().filter_map(get_visible_health).collect())
    }

    pub fn adjust_target_count(&mut self, arn: &TargetGroupArn, zone: &Zone, delta: i32) {
        for balancer in
            self.target_groups.get(arn).into_iter().flat_map(|group| &group.view.load_balancers)
        {
            let balancer = self.load_balancers.entry(balancer.clone()).or_default();
            let target_count = balancer.target_counts.entry(zone.clone()).or_default();
            *target_count = target_count.saturating_add_signed(delta);
        }
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LoadBalancer {
    #[serde(rename = "cross_zone")]
    pub is_cross_zone: bool,
    /// Includes draining targets, which is the stricter interpretation of the quotas.
    #[serde(rename = "targets")]
    pub target_counts: BTreeMap<Zone, u32>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimTargetGroup {
    #[serde(rename = "group")]
    pub view: TargetGroup,
    #[serde(rename = "delay_seconds")]
    pub deregistration_delay_seconds: u32,
    #[serde(rename = "is_checked")]
    pub has_health_check: bool,
    #[serde(with = "crate::sim::map_as_pairs")]
    pub targets: BTreeMap<Target, SimTarget>,
    #[serde(rename = "healthy")]
    pub healthy_count: u32,
}

impl SimTargetGroup {
    pub fn has_network_load_balancer(&self) -> bool {
        self.view.load_balancers.iter().any(LoadBalancerArn::is_network)
    }

    /// Whether `target` receives traffic. A group with no healthy target fails open.
    pub fn is_routing_to(&self, target: &Target) -> bool {
        self.targets.get(target).is_some_and(|registration| match registration.health {
            TargetHealth::Healthy | TargetHealth::Unchecked => true,
            TargetHealth::Initial | TargetHealth::Unhealthy(_) => self.healthy_count == 0,
            TargetHealth::Draining | TargetHealth::NotInUse(_) => false,
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimTarget {
    pub owner: Owner,
    /// When another user registered the target while the client still owned it.
    pub taken_over_at: Time,
    pub health: TargetHealth,
    /// The health that a read of the state before `changed_at` returns.
    #[serde(rename = "earlier")]
    pub previous_health: Option<TargetHealth>,
    pub changed_at: Time,
    pub zone: Zone,
    /// When the load balancer sends the first health check.
    #[serde(rename = "checked_from")]
    pub first_check_at: Time,
    /// When `health` next changes, or draining ends.
    #[serde(rename = "verdict_at")]
    pub next_transition_at: Option<Time>,
}

pub fn is_healthy(health: &TargetHealth) -> bool {
    matches!(health, TargetHealth::Healthy | TargetHealth::Unchecked)
}

fn build_group_not_found_error() -> ServiceError {
    build_not_found_error("TargetGroupNotFound: One or more target groups not found")
}
