//! The cached descriptions of the AWS resources that tasks use.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::registration::TrafficSource;
use crate::model::{
    CloudMapService, Cluster, ClusterName, ContainerInstance, ContainerInstanceArn,
    LoadBalancerArn, RegistryArn, RolloutPolicy, Subnet, SubnetId, TargetGroup, TargetGroupArn,
    Time, seconds, timing,
};

/// The cached descriptions of the resources that tasks use, shared by all services of a process.
#[derive(Clone, Debug, Default)]
pub struct Resources {
    pub clusters: BTreeMap<ClusterName, Cluster>,
    pub subnets: BTreeMap<SubnetId, Subnet>,
    /// When each subnet's `available_address_count` was read.
    pub subnet_observed_at: BTreeMap<SubnetId, Time>,
    pub target_groups: FxHashMap<TargetGroupArn, TargetGroup>,
    pub deregistration_delays: FxHashMap<TargetGroupArn, Duration>,
    /// Whether cross-zone load balancing is enabled, for each Network Load Balancer.
    pub cross_zone: BTreeMap<LoadBalancerArn, bool>,
    pub cloud_map_services: FxHashMap<RegistryArn, CloudMapService>,
    pub container_instances: FxHashMap<ContainerInstanceArn, ContainerInstance>,
    /// Private IP addresses by EC2 instance ID.
    pub instance_addresses: FxHashMap<String, String>,
    pub draining_instances: BTreeSet<ContainerInstanceArn>,
    /// Traffic sources for which AWS returned a not-found error.
    pub missing_traffic_sources: BTreeSet<TrafficSource>,
    /// Whether EC2 has throttled the network interface calls of a Fargate task. By default those calls
    /// are assumed not to count against the account's rate limits.
    pub is_fargate_eni_rate_limited: bool,
}

impl Resources {
    pub fn get_load_balancers(&self, group_arn: &TargetGroupArn) -> &[LoadBalancerArn] {
        self.target_groups.get(group_arn).map_or(&[], |group| &group.load_balancers)
    }

    /// Returns how long clients may cache an instance after it is deregistered from `service_arn`.
    pub fn get_dns_ttl(&self, service_arn: &RegistryArn) -> Option<Duration> {
        self.cloud_map_services.get(service_arn).map(|service| seconds(service.ttl_seconds))
    }

    /// Returns how long traffic may continue after deregistration, even if `traffic_source` reports
    /// that draining has finished. `None` if a Cloud Map service's TTL has not been read.
    pub fn get_min_drain_duration(
        &self,
        traffic_source: &TrafficSource,
        policy: &RolloutPolicy,
    ) -> Option<Duration> {
        let configured_duration = policy.min_drain_seconds.map(seconds);
        match traffic_source {
            TrafficSource::TargetGroup(group_arn) => {
                let is_possibly_nlb = self.target_groups.get(group_arn).is_none_or(|group| {
                    group.load_balancers.iter().any(|load_balancer| load_balancer.is_network())
                });
                let default_duration = if is_possibly_nlb {
                    timing::NLB_MIN_DRAIN_DURATION
                } else {
                    timing::ALB_MIN_DRAIN_DURATION
                };
                Some(configured_duration.unwrap_or(default_duration))
            }
            TrafficSource::CloudMapService(service_arn) => {
                Some(self.get_dns_ttl(service_arn)?.max(configured_duration.unwrap_or_default()))
            }
        }
    }

    /// Returns `None` if a target group's attributes have not been read.
    pub fn get_deregistration_delay(&self, traffic_source: &TrafficSource) -> Option<Duration> {
        match traffic_source {
            TrafficSource::TargetGroup(group_arn) => {
                self.deregistration_delays.get(group_arn).copied()
            }
            TrafficSource::CloudMapService(_) => Some(Duration::ZERO),
        }
    }

    /// Returns the time until a healthy target that stops responding is listed as unhealthy.
    pub fn get_unhealthy_detection_time(&self, traffic_source: &TrafficSource) -> Duration {
        let TrafficSource::TargetGroup(group_arn) = traffic_source else { return Duration::ZERO };
        let check_duration = self.target_groups.get(group_arn).map_or(
            timing::DEFAULT_UNHEALTHY_DETECTION_TIME,
            |group| {
                let check_count = group.unhealthy_threshold.saturating_add(1);
                seconds(group.check_interval_seconds.saturating_mul(check_count))
            },
        );
        check_duration + timing::READ_CONSISTENCY_DELAY
    }

    /// Returns the drain duration to assume for a target whose draining is not polled.
    pub fn get_full_drain_duration(
        &self,
        traffic_source: &TrafficSource,
        policy: &RolloutPolicy,
    ) -> Duration {
        let delay = self
            .get_deregistration_delay(traffic_source)
            .unwrap_or(timing::DEFAULT_DEREGISTRATION_DELAY);
        delay.max(self.get_min_drain_duration(traffic_source, policy).unwrap_or_default())
    }
}
