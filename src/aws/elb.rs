//! Elastic Load Balancing, version 2.

use aws_sdk_elasticloadbalancingv2::types::{
    self, TargetDescription, TargetHealthReasonEnum as Reason, TargetHealthStateEnum as State,
    TargetTypeEnum,
};
use itertools::Itertools;

use super::convert::{build_page, require_member, to_count, to_port, to_strings};
use super::error::SendResult;
use super::interceptors::RequireEnvelope;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{
    DeregisterTargets, DescribeLoadBalancerAttributes, DescribeTargetGroupAttributes,
    DescribeTargetGroups, DescribeTargetHealth, LoadBalancerAttributes, RegisterTargets,
    TargetGroupAttributes, TargetGroupFilter,
};
use crate::model::{Target, TargetGroup, TargetHealth, TargetKind};

/// AWS's default. Used if the attribute is missing or malformed, because 0 would skip draining.
const DEFAULT_DEREGISTRATION_DELAY_SECONDS: u32 = 300;

impl SendRequest for DescribeTargetGroups {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request =
            clients.get_elb().describe_target_groups().set_marker(self.page_token.clone());
        let request = match &self.filter {
            // With empty `arns`, ELB would describe every target group.
            TargetGroupFilter::Arns(arns) if arns.is_empty() => return Ok(build_page([], None)),
            TargetGroupFilter::Arns(arns) => request.set_target_group_arns(to_strings(arns)),
            TargetGroupFilter::LoadBalancer(arn) => request.load_balancer_arn(arn.as_str()),
        };
        let response = request.send().await?;
        let groups = require_member(response.target_groups.as_ref(), "TargetGroups")?;
        let groups: Vec<_> = groups.iter().map(convert_target_group).try_collect()?;
        Ok(build_page(groups, response.next_marker()))
    }
}

fn convert_target_group(group: &types::TargetGroup) -> SendResult<TargetGroup> {
    Ok(TargetGroup {
        arn: require_member(group.target_group_arn(), "TargetGroupArn")?.into(),
        kind: match group.target_type() {
            Some(TargetTypeEnum::Ip) => TargetKind::Ip,
            Some(TargetTypeEnum::Instance) | None => TargetKind::Instance,
            Some(_) => TargetKind::Other,
        },
        vpc: group.vpc_id().map(Into::into),
        load_balancers: group.load_balancer_arns().iter().map(|arn| arn.as_str().into()).collect(),
        check_interval_seconds: to_count(group.health_check_interval_seconds),
        healthy_threshold: to_count(group.healthy_threshold_count),
        unhealthy_threshold: to_count(group.unhealthy_threshold_count),
    })
}

impl SendRequest for DescribeTargetGroupAttributes {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_elb().describe_target_group_attributes();
        let response = request.target_group_arn(self.group.as_str()).send().await?;
        let delay_seconds = require_member(response.attributes, "Attributes")?
            .iter()
            .find(|attribute| attribute.key() == Some("deregistration_delay.timeout_seconds"))
            .and_then(|attribute| attribute.value()?.parse().ok());
        Ok(TargetGroupAttributes {
            deregistration_delay_seconds: delay_seconds
                .unwrap_or(DEFAULT_DEREGISTRATION_DELAY_SECONDS),
        })
    }
}

impl SendRequest for DescribeLoadBalancerAttributes {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_elb().describe_load_balancer_attributes();
        let response = request.load_balancer_arn(self.load_balancer.as_str()).send().await?;
        let attributes = require_member(response.attributes, "Attributes")?;
        let is_cross_zone_enabled = attributes.iter().any(|attribute| {
            attribute.key() == Some("load_balancing.cross_zone.enabled")
                && attribute.value() == Some("true")
        });
        Ok(LoadBalancerAttributes { is_cross_zone_enabled })
    }
}

impl SendRequest for DescribeTargetHealth {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_elb().describe_target_health();
        let response = request.target_group_arn(self.group.as_str()).send().await?;
        let descriptions =
            require_member(response.target_health_descriptions, "TargetHealthDescriptions")?;
        let targets = descriptions.iter().filter_map(|description| {
            let target = description.target()?;
            let target = Target { id: target.id()?.into(), port: to_port(target.port)? };
            let health =
                description.target_health().map_or(Some(TargetHealth::Initial), convert_health)?;
            Some((target, health))
        });
        Ok(targets.collect())
    }
}

/// Returns `None` for a target that is not registered.
fn convert_health(health: &types::TargetHealth) -> Option<TargetHealth> {
    let reason = health.reason().map(Reason::as_str);
    let format_reason = || reason.into_iter().chain(health.description()).join(": ");
    Some(match (health.state(), health.reason()) {
        (Some(State::Draining | State::UnhealthyDraining), _) => TargetHealth::Draining,
        (Some(State::Healthy), _) => TargetHealth::Healthy,
        (_, Some(Reason::NotRegistered)) => return None,
        (_, Some(Reason::HealthCheckDisabled)) => TargetHealth::Unchecked,
        (_, Some(Reason::NotInUse)) => {
            TargetHealth::NotInUse(health.description().map_or_else(format_reason, Into::into))
        }
        (Some(State::Unhealthy), _) | (_, Some(Reason::InvalidState | Reason::IpUnusable)) => {
            TargetHealth::Unhealthy(format_reason())
        }
        _ => TargetHealth::Initial,
    })
}

impl SendRequest for RegisterTargets {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if let Some(targets) = build_target_descriptions(&self.targets) {
            let request =
                clients.get_elb().register_targets().target_group_arn(self.group.as_str());
            let envelope = RequireEnvelope { root_element: "RegisterTargetsResponse" };
            request.set_targets(Some(targets)).customize().interceptor(envelope).send().await?;
        }
        Ok(())
    }
}

impl SendRequest for DeregisterTargets {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if let Some(targets) = build_target_descriptions(&self.targets) {
            let request =
                clients.get_elb().deregister_targets().target_group_arn(self.group.as_str());
            let envelope = RequireEnvelope { root_element: "DeregisterTargetsResponse" };
            request.set_targets(Some(targets)).customize().interceptor(envelope).send().await?;
        }
        Ok(())
    }
}

/// Returns `None` if `targets` is empty.
fn build_target_descriptions(targets: &[Target]) -> Option<Vec<TargetDescription>> {
    let build_description = |target: &Target| {
        TargetDescription::builder().id(target.id.as_str()).port(target.port.into()).build()
    };
    (!targets.is_empty()).then(|| targets.iter().map(build_description).collect())
}
