//! Formats the ARNs of a policy.

use crate::model::{AccountSpec, EcrImage, ServiceSpec};

/// Formats ARNs in one account and Region. Either is `*` if the `Account` manifest omits it.
pub struct ArnBuilder<'a> {
    partition: &'static str,
    region: &'a str,
    account_id: &'a str,
}

impl<'a> ArnBuilder<'a> {
    pub fn new(account: &'a AccountSpec) -> ArnBuilder<'a> {
        let region = account.region.as_deref().unwrap_or("*");
        let partitions = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")];
        let partition = partitions.iter().find(|(prefix, _)| region.starts_with(prefix));
        ArnBuilder {
            partition: partition.map_or("aws", |(_, partition)| partition),
            region,
            account_id: account.id.as_deref().unwrap_or("*"),
        }
    }

    pub fn format_regional_arn(&self, service_prefix: &str, resource: &str) -> String {
        let ArnBuilder { partition, region, account_id } = self;
        format!("arn:{partition}:{service_prefix}:{region}:{account_id}:{resource}")
    }

    pub fn format_cluster_arn(&self, service: &ServiceSpec) -> String {
        self.format_regional_arn("ecs", &format!("cluster/{}", service.key.cluster))
    }

    /// Matches every resource of `resource_type` in the cluster of `service`.
    pub fn format_cluster_wildcard(&self, resource_type: &str, service: &ServiceSpec) -> String {
        self.format_regional_arn("ecs", &format!("{resource_type}/{}/*", service.key.cluster))
    }

    pub fn format_ecs_service_arn(&self, service: &ServiceSpec) -> String {
        self.format_regional_arn("ecs", &format!("service/{}", service.key))
    }

    /// Matches every revision of the task definition family of `service`.
    pub fn format_family_wildcard(&self, service: &ServiceSpec) -> String {
        let family = service.task_definition.get_family();
        self.format_regional_arn("ecs", &format!("task-definition/{family}:*"))
    }

    /// `role` is an ARN or a role name, as ECS accepts both.
    pub fn format_role_arn(&self, role: &str) -> String {
        if role.starts_with("arn:") {
            return role.to_owned();
        }
        let name = role.trim_start_matches('/');
        format!("arn:{}:iam::{}:role/{name}", self.partition, self.account_id)
    }

    /// Returns `None` unless `image` is in a private ECR registry.
    pub fn format_repository_arn(&self, image: &str) -> Option<String> {
        let EcrImage { account, region, repository, .. } = EcrImage::parse(image)?;
        Some(format!("arn:{}:ecr:{region}:{account}:repository/{repository}", self.partition))
    }
}
