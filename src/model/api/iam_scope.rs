//! The IAM scope of an operation, as data. `iam/` resolves it to ARNs for a set of manifests.

#[derive(Clone, Copy, Debug)]
pub struct IamScope {
    pub resource: IamResource,
    pub grant: IamGrant,
}

/// The resources on which an action is allowed, derived from the services that its [`IamGrant`]
/// selects. An action that resolves to no resource is omitted from the policy.
#[derive(Clone, Copy, Debug)]
pub enum IamResource {
    /// `*`, for an action that has no resource-level permissions.
    Any,
    /// `*`, with an `ecs:cluster` condition on the services' clusters.
    AnyInClusters,
    Clusters,
    /// Every task in the services' clusters.
    ClusterTasks,
    /// Every container instance in the services' clusters.
    ClusterContainerInstances,
    /// Every ECS service in the services' clusters.
    ClusterEcsServices,
    /// The ECS services that have the services' names.
    EcsServices,
    /// Every revision of the services' task definition families.
    TaskDefinitions,
    /// `TaskDefinitions`, with an `ecs:cluster` condition on the services' clusters.
    TaskDefinitionsInClusters,
    TargetGroups,
    CloudMapServices,
    /// `CloudMapServices` and every namespace: an operation also belongs to its namespace, which no
    /// manifest specifies.
    CloudMapOperations,
    StateTable,
    /// `StateTable`, with a `dynamodb:LeadingKeys` condition on the services' clusters.
    StateTableItems,
    /// The SNS topics of the `Account` manifest.
    Topics,
    EcrRepositories,
    /// Every log group: a group name is a log option, and log options are never printed.
    LogGroups,
}

/// Which roles are granted an action, and for which services.
#[derive(Clone, Copy, Debug)]
pub enum IamGrant {
    /// Every role, for all services.
    Always,
    /// Every role, for the matching services, if there are any.
    Matching(ServiceFilter),
    /// The `operator` role, for all services.
    OperatorOnly,
    /// `Always` for the `operator` role, and `Matching` for the other roles.
    OperatorOrMatching(ServiceFilter),
    /// `Matching` for the `pipeline` and `operator` roles, which print container logs.
    PipelineMatching(ServiceFilter),
}

/// A predicate on a service's manifest.
#[derive(Clone, Copy, Debug)]
pub enum ServiceFilter {
    /// ecs-roll starts, registers and stops the service's tasks.
    ManagesTasks,
    /// `ManagesTasks`, or the service has a `preDeploy` task.
    LaunchesTasks,
    /// The service is deployed as an ECS service.
    UsesEcsService,
    MayUseContainerInstances,
    MayUseFargate,
    UsesAwsvpc,
    MayUseLoadBalancers,
    UsesAlarms,
    UsesAwslogs,
}
