//! Resolves the `IamScope` of an operation to the ARNs and conditions of a set of manifests.

use itertools::chain;

use super::arn_builder::ArnBuilder;
use super::role::IamRole;
use super::service_usage::{
    has_resource_tags, is_filter_match, list_cloud_map_services, list_images, list_passed_roles,
};
use super::statement_scope::StatementScope;
use crate::model::api::{IamGrant, IamResource, IamScope, ServiceFilter, TABLE_NAME};
use crate::model::{AccountSpec, ApiOperation, ServiceSpec};

/// The actions that Cloud Map requires of a caller that registers or deregisters instances.
const CLOUD_MAP_DEPENDENT_ACTIONS: [&str; 5] = [
    "ec2:DescribeInstances",
    "route53:CreateHealthCheck",
    "route53:DeleteHealthCheck",
    "route53:GetHealthCheck",
    "route53:UpdateHealthCheck",
];

pub struct ScopeResolver<'a> {
    services: &'a [ServiceSpec],
    topic_arns: &'a [String],
    role: IamRole,
    arns: ArnBuilder<'a>,
}

impl<'a> ScopeResolver<'a> {
    pub fn new(services: &'a [ServiceSpec], account: &'a AccountSpec, role: IamRole) -> Self {
        ScopeResolver {
            services,
            topic_arns: &account.topic_arns,
            role,
            arns: ArnBuilder::new(account),
        }
    }

    /// Returns an empty scope if the role does not need the action for these manifests.
    pub fn resolve_scope(&self, scope: IamScope) -> StatementScope {
        let services = self.select_services(scope.grant);
        services
            .map(|services| self.resolve_resource(scope.resource, &services))
            .unwrap_or_default()
    }

    /// Returns the services for which the action is granted, or `None` if it is not granted.
    fn select_services(&self, grant: IamGrant) -> Option<Vec<&'a ServiceSpec>> {
        let select_matching = |filter: ServiceFilter| {
            let services: Vec<_> =
                self.services.iter().filter(|service| is_filter_match(service, filter)).collect();
            (!services.is_empty()).then_some(services)
        };
        match (grant, self.role) {
            (IamGrant::Always, _)
            | (IamGrant::OperatorOnly | IamGrant::OperatorOrMatching(_), IamRole::Operator) => {
                Some(self.services.iter().collect())
            }
            (IamGrant::Matching(filter) | IamGrant::OperatorOrMatching(filter), _)
            | (IamGrant::PipelineMatching(filter), IamRole::Pipeline | IamRole::Operator) => {
                select_matching(filter)
            }
            (IamGrant::OperatorOnly | IamGrant::PipelineMatching(_), _) => None,
        }
    }

    fn resolve_resource(&self, resource: IamResource, services: &[&ServiceSpec]) -> StatementScope {
        let arns = &self.arns;
        let iter_services = || services.iter().copied();
        let list_clusters = || iter_services().map(|service| arns.format_cluster_arn(service));
        let restrict_to_clusters = |resource| {
            let scope = self.resolve_resource(resource, services);
            scope.with_condition("ArnLike", "ecs:cluster", list_clusters())
        };
        let build_cluster_scope = |resource_type| {
            StatementScope::new(
                iter_services().map(|service| arns.format_cluster_wildcard(resource_type, service)),
            )
        };
        match resource {
            IamResource::Any => StatementScope::new(["*".to_owned()]),
            IamResource::AnyInClusters => restrict_to_clusters(IamResource::Any),
            IamResource::Clusters => StatementScope::new(list_clusters()),
            IamResource::ClusterTasks => build_cluster_scope("task"),
            IamResource::ClusterContainerInstances => build_cluster_scope("container-instance"),
            IamResource::ClusterEcsServices => build_cluster_scope("service"),
            IamResource::EcsServices => StatementScope::new(
                iter_services().map(|service| arns.format_ecs_service_arn(service)),
            ),
            IamResource::TaskDefinitions => StatementScope::new(
                iter_services().map(|service| arns.format_family_wildcard(service)),
            ),
            IamResource::TaskDefinitionsInClusters => {
                restrict_to_clusters(IamResource::TaskDefinitions)
            }
            IamResource::TargetGroups => {
                let groups =
                    iter_services().flat_map(|service| service.fields.list_target_groups());
                StatementScope::new(groups.map(|arn| arn.to_string()))
            }
            IamResource::CloudMapServices => {
                StatementScope::new(iter_services().flat_map(list_cloud_map_services))
            }
            IamResource::CloudMapOperations => {
                let namespaces = arns.format_regional_arn("servicediscovery", "namespace/*");
                let service_arns = iter_services().flat_map(list_cloud_map_services);
                StatementScope::new(service_arns.flat_map(|arn| [arn, namespaces.clone()]))
            }
            IamResource::StateTable => {
                let table = arns.format_regional_arn("dynamodb", &format!("table/{TABLE_NAME}"));
                StatementScope::new([table])
            }
            IamResource::StateTableItems => {
                let clusters = iter_services().map(|service| service.key.cluster.to_string());
                let table = self.resolve_resource(IamResource::StateTable, services);
                table.with_condition("ForAllValues:StringEquals", "dynamodb:LeadingKeys", clusters)
            }
            IamResource::Topics => StatementScope::new(self.topic_arns.iter().cloned()),
            IamResource::EcrRepositories => {
                let images = iter_services().flat_map(list_images);
                StatementScope::new(images.filter_map(|image| arns.format_repository_arn(image)))
            }
            IamResource::LogGroups => {
                StatementScope::new([arns.format_regional_arn("logs", "log-group:*")])
            }
        }
    }

    /// Lists the actions that AWS authorizes as part of a write, although ecs-roll never calls them.
    pub fn list_dependent_actions(&self) -> Vec<(&'static str, StatementScope)> {
        let mut permissions = vec![
            ("iam:PassRole", self.build_pass_role_scope()),
            ("ecs:TagResource", self.build_tagging_scope()),
        ];
        if !self.resolve_scope(ApiOperation::RegisterInstance.get_spec().iam_scope).is_empty() {
            let scope = self.resolve_resource(IamResource::Any, &[]);
            permissions.extend(CLOUD_MAP_DEPENDENT_ACTIONS.map(|action| (action, scope.clone())));
        }
        permissions
    }

    fn build_pass_role_scope(&self) -> StatementScope {
        let roles = self.services.iter().flat_map(list_passed_roles);
        let principals = ["ecs-tasks.amazonaws.com", "ecs.amazonaws.com"].map(String::from);
        let scope = StatementScope::new(roles.map(|role| self.arns.format_role_arn(&role)));
        scope.with_condition("StringEquals", "iam:PassedToService", principals)
    }

    /// Covers the task definitions, ECS services and tasks that are tagged on creation.
    fn build_tagging_scope(&self) -> StatementScope {
        let list_tagged_services = |operation: ApiOperation| {
            let services = self.select_services(operation.get_spec().iam_scope.grant);
            services.into_iter().flatten().filter(|service| has_resource_tags(service))
        };
        let resources = chain![
            (self.services.iter())
                .filter(|service| service.task_definition.0.contains_key("tags"))
                .map(|service| self.arns.format_family_wildcard(service)),
            list_tagged_services(ApiOperation::CreateService)
                .map(|service| self.arns.format_ecs_service_arn(service)),
            list_tagged_services(ApiOperation::RunTask)
                .map(|service| self.arns.format_cluster_wildcard("task", service)),
        ];
        let actions = ["CreateService", "RegisterTaskDefinition", "RunTask"].map(String::from);
        StatementScope::new(resources).with_condition("StringEquals", "ecs:CreateAction", actions)
    }
}
