//! The ECS service fields of a manifest.

use serde::{Deserialize, Serialize};

use super::{
    CapacityProviderStrategyItem, ContainerName, Document, LaunchType, LogOptions, RegistryArn,
    SubnetId, TargetGroupArn,
};

/// The CreateService fields of a spec, with ECS's field names. `None` means that the manifest omits
/// the field.
///
/// It never contains `cluster`, `serviceName`, `taskDefinition`, `desiredCount` or `clientToken`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ServiceFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_type: Option<LaunchType>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capacity_provider_strategy: Option<Vec<CapacityProviderStrategyItem>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network_configuration: Option<NetworkConfiguration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancers: Option<Vec<LoadBalancer>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_registries: Option<Vec<ServiceRegistry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub health_check_grace_period_seconds: Option<u32>,
    /// All remaining fields. Under `direct`, these are only fields that RunTask accepts unchanged.
    #[serde(flatten)]
    pub other_fields: Document,
}

impl ServiceFields {
    pub fn get_awsvpc_configuration(&self) -> Option<&AwsVpcConfiguration> {
        self.network_configuration.as_ref()?.awsvpc_configuration.as_ref()
    }

    pub fn get_subnets(&self) -> &[SubnetId] {
        self.get_awsvpc_configuration().map_or(&[], |awsvpc| &awsvpc.subnets)
    }

    pub fn get_load_balancers(&self) -> &[LoadBalancer] {
        self.load_balancers.as_deref().unwrap_or_default()
    }

    pub fn list_target_groups(&self) -> impl Iterator<Item = &TargetGroupArn> {
        self.get_load_balancers()
            .iter()
            .filter_map(|load_balancer| load_balancer.target_group_arn.as_ref())
    }

    /// Whether the service has a target group or a Cloud Map service.
    pub fn has_traffic_sources(&self) -> bool {
        self.list_target_groups().next().is_some() || !self.get_service_registries().is_empty()
    }

    /// Whether ECS shifts the service's traffic between two target groups.
    pub fn is_blue_green(&self) -> bool {
        self.get_load_balancers()
            .iter()
            .any(|load_balancer| load_balancer.other_fields.contains_key("advancedConfiguration"))
    }

    pub fn get_service_registries(&self) -> &[ServiceRegistry] {
        self.service_registries.as_deref().unwrap_or_default()
    }

    pub fn get_capacity_provider_strategy(&self) -> &[CapacityProviderStrategyItem] {
        self.capacity_provider_strategy.as_deref().unwrap_or_default()
    }

    pub fn to_document(&self) -> Document {
        Document::from_value(serde_json::to_value(self).unwrap_or_default())
    }

    pub fn get_log_options(&self) -> Option<LogOptions> {
        LogOptions::from_fields(&self.other_fields)
    }

    pub fn hash_log_options(&mut self) {
        if let Some(options) = self.get_log_options() {
            options.to_hashed().write_to_fields(&mut self.other_fields);
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkConfiguration {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub awsvpc_configuration: Option<AwsVpcConfiguration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AwsVpcConfiguration {
    pub subnets: Vec<SubnetId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<String>,
    #[serde(flatten)]
    pub other_fields: Document,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct LoadBalancer {
    /// Absent only for a Classic Load Balancer, under `native`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_group_arn: Option<TargetGroupArn>,
    pub container_name: ContainerName,
    pub container_port: u16,
    #[serde(flatten)]
    pub other_fields: Document,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ServiceRegistry {
    pub registry_arn: RegistryArn,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_name: Option<ContainerName>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_port: Option<u16>,
}
