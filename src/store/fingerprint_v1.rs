//! The fingerprint with which a controller detects that a manifest has changed.
//!
//! Records store the fingerprint. If the hashed bytes change for an unchanged manifest, an upgraded
//! controller reapplies that manifest over an `undo` or `scale`. Therefore never rename or reorder
//! a field here, and serialize a new field only when it differs from its default.

use serde::Serialize;
use sha2::{Digest, Sha256};

use super::state_v1::{RolloutPolicyV1, SchedulerV1, ServiceKeyV1};
use crate::model::{
    AwsVpcConfiguration, CapacityProviderStrategyItem, Document, Labels, LaunchType, LoadBalancer,
    NetworkConfiguration, ServiceFields, ServiceRegistry, ServiceSpec, SubnetId,
};

/// The SHA-256 hash of `spec`, in hexadecimal.
pub fn compute_fingerprint(spec: &ServiceSpec) -> String {
    hex::encode(Sha256::digest(encode_spec(spec)))
}

pub(super) fn encode_spec(spec: &ServiceSpec) -> String {
    // Serialization cannot fail, because every map key is a string.
    serde_json::to_string(&ServiceSpecV1::from(spec)).unwrap_or_default()
}

#[derive(Serialize)]
struct ServiceSpecV1<'a> {
    key: ServiceKeyV1,
    labels: &'a Labels,
    scheduler: SchedulerV1,
    replicas: Option<u32>,
    task_definition: &'a Document,
    fields: ServiceFieldsV1<'a>,
    policy: RolloutPolicyV1,
}

impl<'a> From<&'a ServiceSpec> for ServiceSpecV1<'a> {
    fn from(spec: &'a ServiceSpec) -> Self {
        let ServiceSpec { key, labels, scheduler, replicas, task_definition, fields, policy } =
            spec;
        Self {
            key: key.clone().into(),
            labels,
            scheduler: (*scheduler).into(),
            replicas: *replicas,
            task_definition: &task_definition.0,
            fields: fields.into(),
            policy: policy.clone().into(),
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceFieldsV1<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    launch_type: Option<LaunchType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity_provider_strategy: Option<Vec<CapacityProviderStrategyItemV1<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    network_configuration: Option<NetworkConfigurationV1<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load_balancers: Option<Vec<LoadBalancerV1<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service_registries: Option<Vec<ServiceRegistryV1<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    health_check_grace_period_seconds: Option<u32>,
    #[serde(flatten)]
    other_fields: &'a Document,
}

impl<'a> From<&'a ServiceFields> for ServiceFieldsV1<'a> {
    fn from(fields: &'a ServiceFields) -> Self {
        let ServiceFields {
            launch_type,
            capacity_provider_strategy,
            network_configuration,
            load_balancers,
            service_registries,
            health_check_grace_period_seconds,
            other_fields,
        } = fields;
        Self {
            launch_type: *launch_type,
            capacity_provider_strategy: capacity_provider_strategy.as_deref().map(convert_slice),
            network_configuration: network_configuration.as_ref().map(Into::into),
            load_balancers: load_balancers.as_deref().map(convert_slice),
            service_registries: service_registries.as_deref().map(convert_slice),
            health_check_grace_period_seconds: *health_check_grace_period_seconds,
            other_fields,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CapacityProviderStrategyItemV1<'a> {
    capacity_provider: &'a str,
    weight: u32,
    base: u32,
}

impl<'a> From<&'a CapacityProviderStrategyItem> for CapacityProviderStrategyItemV1<'a> {
    fn from(strategy_item: &'a CapacityProviderStrategyItem) -> Self {
        let CapacityProviderStrategyItem { capacity_provider, weight, base } = strategy_item;
        Self { capacity_provider, weight: *weight, base: *base }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NetworkConfigurationV1<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    awsvpc_configuration: Option<AwsVpcConfigurationV1<'a>>,
}

impl<'a> From<&'a NetworkConfiguration> for NetworkConfigurationV1<'a> {
    fn from(configuration: &'a NetworkConfiguration) -> Self {
        let NetworkConfiguration { awsvpc_configuration } = configuration;
        Self { awsvpc_configuration: awsvpc_configuration.as_ref().map(Into::into) }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AwsVpcConfigurationV1<'a> {
    subnets: &'a [SubnetId],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    security_groups: &'a [String],
    #[serde(flatten)]
    other_fields: &'a Document,
}

impl<'a> From<&'a AwsVpcConfiguration> for AwsVpcConfigurationV1<'a> {
    fn from(configuration: &'a AwsVpcConfiguration) -> Self {
        let AwsVpcConfiguration { subnets, security_groups, other_fields } = configuration;
        Self { subnets, security_groups, other_fields }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LoadBalancerV1<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    target_group_arn: Option<&'a str>,
    container_name: &'a str,
    container_port: u16,
    #[serde(flatten)]
    other_fields: &'a Document,
}

impl<'a> From<&'a LoadBalancer> for LoadBalancerV1<'a> {
    fn from(load_balancer: &'a LoadBalancer) -> Self {
        let LoadBalancer { target_group_arn, container_name, container_port, other_fields } =
            load_balancer;
        Self {
            target_group_arn: target_group_arn.as_deref(),
            container_name,
            container_port: *container_port,
            other_fields,
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceRegistryV1<'a> {
    registry_arn: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    container_port: Option<u16>,
}

impl<'a> From<&'a ServiceRegistry> for ServiceRegistryV1<'a> {
    fn from(registry: &'a ServiceRegistry) -> Self {
        let ServiceRegistry { registry_arn, port, container_name, container_port } = registry;
        Self {
            registry_arn,
            port: *port,
            container_name: container_name.as_deref(),
            container_port: *container_port,
        }
    }
}

fn convert_slice<'a, T, U: From<&'a T>>(values: &'a [T]) -> Vec<U> {
    values.iter().map(U::from).collect()
}
