//! The operation table: one row for each AWS call, and the types that are generated from it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use super::autoscaling::*;
use super::cloudmap::*;
use super::cloudtrail::*;
use super::cloudwatch::*;
use super::dynamodb::*;
use super::ec2::*;
use super::ecr::*;
use super::ecs::*;
use super::elb::*;
use super::iam_scope::{IamGrant, IamResource, IamScope, ServiceFilter};
use super::logs::*;
use super::operation_spec::{AccessKind, LONG_TIMEOUT, OperationSpec, READ_TIMEOUT, SHORT_TIMEOUT};
use super::page::Page;
use super::quotas::*;
use super::sns::*;
use super::sts::*;
use crate::model::{
    Alarm, CallerIdentity, CloudMapInstanceSummary, CloudMapService, CloudTrailEvent, Cluster,
    ClusterName, ContainerInstance, ContainerInstanceArn, EcsService, Limit, LogEvent, OperationId,
    OperationStatus, SecurityGroup, ServiceKey, ServiceName, Subnet, Target, TargetGroup,
    TargetHealth, Task, TaskId, Zone,
};

/// The request type of one operation, and its conversions to the untyped [`Call`] and [`Reply`].
pub trait Request: Clone + 'static {
    type Output;
    const OPERATION: ApiOperation;

    fn into_call(self) -> Call;

    fn into_reply(output: Self::Output) -> Reply;

    /// Returns `None` if `reply` belongs to another operation.
    fn extract_output(reply: Reply) -> Option<Self::Output>;
}

/// A request whose reply is one [`Page`] of the results.
pub trait PaginatedRequest: Request<Output = Page<Self::Item>> {
    type Item;

    fn with_page_token(&self, page_token: String) -> Self;
}

/// Expands the `pagination` column:
/// - `None`: one response holds the whole result.
/// - `ByCaller`: the request has a `page_token` field and implements [`PaginatedRequest`].
/// - `ByAdapter`: the SDK adapter follows the tokens, and returns one reply for one permit.
macro_rules! implement_pagination {
    (None, $name:ident, $output:ty) => {};
    (ByAdapter, $name:ident, $output:ty) => {};
    (ByCaller, $name:ident, $output:ty) => {
        impl PaginatedRequest for $name {
            type Item = <$output as IntoIterator>::Item;

            fn with_page_token(&self, page_token: String) -> Self {
                let mut request = self.clone();
                request.page_token = Some(page_token);
                request
            }
        }
    };
}

macro_rules! define_operations {
    ($($service_prefix:literal {$(
        $name:ident -> $output:ty {
            access: $access:ident, timeout: $timeout:expr, pagination: $pagination:ident,
            rate_limits: [$($rate_limit:ident),*],
            iam: ($iam_action:literal, $iam_resource:ident, $iam_grant:expr),
        }
    )*})*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub enum Call { $($($name($name),)*)* }

        #[derive(Clone, Debug, PartialEq)]
        pub enum Reply { $($($name($output),)*)* }

        /// An operation of an AWS service.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, strum::EnumIter, strum::EnumCount)]
        pub enum ApiOperation { $($($name,)*)* }

        impl ApiOperation {
            /// Returns the IAM prefix of the operation's AWS service.
            pub fn get_service_prefix(self) -> &'static str {
                match self { $($(ApiOperation::$name => $service_prefix,)*)* }
            }

            pub fn get_name(self) -> &'static str {
                match self { $($(ApiOperation::$name => stringify!($name),)*)* }
            }

            pub fn get_spec(self) -> &'static OperationSpec {
                use {IamGrant::*, ServiceFilter::*};
                match self {
                    $($(ApiOperation::$name => &const {
                        OperationSpec {
                            access: AccessKind::$access,
                            timeout: $timeout,
                            rate_limits: &[$(Limit::$rate_limit),*],
                            iam_action: $iam_action,
                            iam_scope: IamScope {
                                resource: IamResource::$iam_resource,
                                grant: $iam_grant,
                            },
                        }
                    },)*)*
                }
            }

            pub fn get_iam_action(self) -> &'static str {
                self.get_spec().iam_action
            }

            pub fn is_write(self) -> bool {
                self.get_spec().access == AccessKind::Write
            }
        }

        impl Call {
            pub fn get_operation(&self) -> ApiOperation {
                match self { $($(Call::$name(_) => ApiOperation::$name,)*)* }
            }
        }

        $($(
            impl Request for $name {
                type Output = $output;
                const OPERATION: ApiOperation = ApiOperation::$name;

                fn into_call(self) -> Call {
                    Call::$name(self)
                }

                fn into_reply(output: $output) -> Reply {
                    Reply::$name(output)
                }

                fn extract_output(reply: Reply) -> Option<$output> {
                    match reply {
                        Reply::$name(output) => Some(output),
                        _ => None,
                    }
                }
            }

            implement_pagination!($pagination, $name, $output);
        )*)*

        /// `dispatch_call!(call, |request| body)` matches on `call` and evaluates `body` with
        /// `request` bound to the typed request. `body` is compiled once for each request type, so
        /// a row of the table does not compile until its request implements the traits `body` uses.
        macro_rules! dispatch_call {
            ($call:expr, |$request:ident| $body:expr) => {
                match $call { $($(crate::model::api::Call::$name($request) => $body,)*)* }
            };
        }
        pub(crate) use dispatch_call;
    };
}

// The row order defines `Ord` for `ApiOperation`, and so the order of operations in reports.
define_operations! {
    "ecs" {
        ListClusters -> Page<ClusterName> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [ClusterRead],
            iam: ("ecs:ListClusters", Any, Always),
        }
        DescribeClusters -> Vec<Cluster> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [ClusterRead],
            iam: ("ecs:DescribeClusters", Clusters, Always),
        }
        // The `run` command launches and stops a task for a service of either scheduler.
        RunTask -> RunTaskOutput {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [TaskWrite],
            iam: ("ecs:RunTask", TaskDefinitionsInClusters, OperatorOrMatching(LaunchesTasks)),
        }
        StopTask -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [TaskWrite],
            iam: ("ecs:StopTask", ClusterTasks, OperatorOrMatching(ManagesTasks)),
        }
        ListTasks -> Page<TaskId> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [TaskRead],
            iam: ("ecs:ListTasks", AnyInClusters, Always),
        }
        DescribeTasks -> Vec<Arc<Task>> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [TaskRead],
            iam: ("ecs:DescribeTasks", ClusterTasks, Always),
        }
        ListContainerInstances -> Page<ContainerInstanceArn> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [TaskRead],
            iam: ("ecs:ListContainerInstances", Clusters, Matching(MayUseContainerInstances)),
        }
        DescribeContainerInstances -> Vec<ContainerInstance> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [TaskRead],
            iam: ("ecs:DescribeContainerInstances", ClusterContainerInstances, Matching(MayUseContainerInstances)),
        }
        RegisterTaskDefinition -> RegisteredTaskDefinition {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [DefinitionWrite],
            iam: ("ecs:RegisterTaskDefinition", TaskDefinitions, Always),
        }
        DescribeTaskDefinition -> RegisteredTaskDefinition {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [DefinitionRead],
            iam: ("ecs:DescribeTaskDefinition", Any, Always),
        }
        CreateService -> EcsService {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [ServiceWrite],
            iam: ("ecs:CreateService", EcsServices, Matching(UsesEcsService)),
        }
        UpdateService -> EcsService {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [ServiceWrite],
            iam: ("ecs:UpdateService", EcsServices, Matching(UsesEcsService)),
        }
        DeleteService -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [ServiceWrite],
            iam: ("ecs:DeleteService", EcsServices, Matching(UsesEcsService)),
        }
        // Also granted for `direct` services, to detect an ECS service with the same name.
        DescribeServices -> Vec<EcsService> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [ServiceRead],
            iam: ("ecs:DescribeServices", ClusterEcsServices, Always),
        }
        ListServices -> Page<ServiceName> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [ServiceRead],
            iam: ("ecs:ListServices", AnyInClusters, OperatorOnly),
        }
    }
    "ec2" {
        DescribeSubnets -> Vec<Subnet> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [Ec2Read],
            iam: ("ec2:DescribeSubnets", Any, OperatorOrMatching(UsesAwsvpc)),
        }
        DescribeSecurityGroups -> Vec<SecurityGroup> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [Ec2Read],
            iam: ("ec2:DescribeSecurityGroups", Any, OperatorOrMatching(UsesAwsvpc)),
        }
        DescribeNetworkInterfaces -> Page<Zone> {
            access: Read, timeout: LONG_TIMEOUT, pagination: ByCaller,
            rate_limits: [Ec2Read],
            iam: ("ec2:DescribeNetworkInterfaces", Any, OperatorOrMatching(UsesAwsvpc)),
        }
        DescribeAddresses -> u32 {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [Ec2Read],
            iam: ("ec2:DescribeAddresses", Any, OperatorOnly),
        }
        DescribeInstances -> BTreeMap<String, String> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [Ec2Read],
            iam: ("ec2:DescribeInstances", Any, Matching(MayUseContainerInstances)),
        }
        DescribeInstanceTypes -> BTreeMap<String, u32> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [Ec2Read],
            iam: ("ec2:DescribeInstanceTypes", Any, Matching(MayUseContainerInstances)),
        }
    }
    "elasticloadbalancing" {
        DescribeTargetGroups -> Page<TargetGroup> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [ElbAccount],
            iam: ("elasticloadbalancing:DescribeTargetGroups", Any, Matching(MayUseLoadBalancers)),
        }
        DescribeTargetGroupAttributes -> TargetGroupAttributes {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [ElbAccount],
            iam: ("elasticloadbalancing:DescribeTargetGroupAttributes", Any, Matching(MayUseLoadBalancers)),
        }
        DescribeLoadBalancerAttributes -> LoadBalancerAttributes {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [ElbAccount],
            iam: ("elasticloadbalancing:DescribeLoadBalancerAttributes", Any, Matching(MayUseLoadBalancers)),
        }
        DescribeTargetHealth -> Vec<(Target, TargetHealth)> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [ElbAccount],
            iam: ("elasticloadbalancing:DescribeTargetHealth", Any, Matching(MayUseLoadBalancers)),
        }
        RegisterTargets -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [ElbAccount, ElbRegistration],
            iam: ("elasticloadbalancing:RegisterTargets", TargetGroups, Matching(ManagesTasks)),
        }
        DeregisterTargets -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [ElbAccount, ElbRegistration],
            iam: ("elasticloadbalancing:DeregisterTargets", TargetGroups, Matching(ManagesTasks)),
        }
    }
    "servicediscovery" {
        GetService -> CloudMapService {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [CloudMapService],
            iam: ("servicediscovery:GetService", CloudMapServices, Always),
        }
        ListInstances -> Page<CloudMapInstanceSummary> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [CloudMapList],
            iam: ("servicediscovery:ListInstances", CloudMapServices, Always),
        }
        RegisterInstance -> OperationId {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [CloudMapRegister],
            iam: ("servicediscovery:RegisterInstance", CloudMapServices, Matching(ManagesTasks)),
        }
        DeregisterInstance -> OperationId {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [CloudMapDeregister],
            iam: ("servicediscovery:DeregisterInstance", CloudMapServices, Matching(ManagesTasks)),
        }
        GetOperation -> OperationStatus {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [CloudMapOperation],
            iam: ("servicediscovery:GetOperation", CloudMapOperations, Matching(ManagesTasks)),
        }
    }
    "dynamodb" {
        CreateTable -> bool {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [],
            iam: ("dynamodb:CreateTable", StateTable, Always),
        }
        UpdateContinuousBackups -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [],
            iam: ("dynamodb:UpdateContinuousBackups", StateTable, Always),
        }
        GetItem -> Option<Item> {
            access: Read, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [TableRead],
            iam: ("dynamodb:GetItem", StateTableItems, Always),
        }
        Query -> Page<Item> {
            access: Read, timeout: SHORT_TIMEOUT, pagination: ByCaller,
            rate_limits: [TableRead],
            iam: ("dynamodb:Query", StateTableItems, Always),
        }
        PutItem -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [TableWrite],
            iam: ("dynamodb:PutItem", StateTableItems, Always),
        }
        DeleteItem -> () {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [TableWrite],
            iam: ("dynamodb:DeleteItem", StateTableItems, Always),
        }
    }
    "sts" {
        GetCallerIdentity -> CallerIdentity {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [],
            iam: ("sts:GetCallerIdentity", Any, Always),
        }
    }
    "servicequotas" {
        ListServiceQuotas -> Page<(String, f64)> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [QuotaRead],
            iam: ("servicequotas:ListServiceQuotas", Any, Always),
        }
    }
    "sns" {
        // The caller adds one `Limit::Publish` token for each message.
        PublishBatch -> Vec<PublishFailure> {
            access: Write, timeout: SHORT_TIMEOUT, pagination: None,
            rate_limits: [],
            iam: ("sns:Publish", Topics, Always),
        }
    }
    "cloudtrail" {
        LookupEvents -> Page<CloudTrailEvent> {
            access: Read, timeout: LONG_TIMEOUT, pagination: ByCaller,
            rate_limits: [TrailRead],
            iam: ("cloudtrail:LookupEvents", Any, OperatorOnly),
        }
    }
    "cloudwatch" {
        // CloudWatch omits composite alarms unless the resource is `*`.
        DescribeAlarms -> Vec<Alarm> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByAdapter,
            rate_limits: [AlarmRead],
            iam: ("cloudwatch:DescribeAlarms", Any, Matching(UsesAlarms)),
        }
        GetMetricStatistics -> Option<f64> {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [AlarmRead],
            iam: ("cloudwatch:GetMetricStatistics", Any, OperatorOrMatching(MayUseFargate)),
        }
    }
    "logs" {
        DescribeLogGroups -> Page<String> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [LogGroupRead],
            iam: ("logs:DescribeLogGroups", Any, Matching(UsesAwslogs)),
        }
        FilterLogEvents -> Page<LogEvent> {
            access: Read, timeout: LONG_TIMEOUT, pagination: ByCaller,
            rate_limits: [LogRead],
            iam: ("logs:FilterLogEvents", LogGroups, PipelineMatching(UsesAwslogs)),
        }
        GetLogEvents -> Vec<LogEvent> {
            access: Read, timeout: LONG_TIMEOUT, pagination: ByAdapter,
            rate_limits: [LogRead],
            iam: ("logs:GetLogEvents", LogGroups, PipelineMatching(UsesAwslogs)),
        }
    }
    "ecr" {
        DescribeImages -> String {
            access: Read, timeout: READ_TIMEOUT, pagination: None,
            rate_limits: [ImageRead],
            iam: ("ecr:DescribeImages", EcrRepositories, Always),
        }
    }
    "application-autoscaling" {
        DescribeScalableTargets -> Page<ServiceKey> {
            access: Read, timeout: READ_TIMEOUT, pagination: ByCaller,
            rate_limits: [ScalableTargetRead],
            iam: ("application-autoscaling:DescribeScalableTargets", Any, Matching(UsesEcsService)),
        }
    }
}

impl fmt::Display for ApiOperation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.get_service_prefix(), self.get_name())
    }
}

#[cfg(test)]
mod tests {
    use strum::IntoEnumIterator;

    use super::ApiOperation;
    use crate::model::timing::{LEASE_DURATION, LEASE_WRITE_WINDOW};

    #[test]
    fn times_out_every_write_before_lease_expires() {
        for operation in ApiOperation::iter().filter(|operation| operation.is_write()) {
            let timeout = operation.get_spec().timeout;
            assert!(LEASE_WRITE_WINDOW + timeout < LEASE_DURATION, "{operation}: {timeout:?}");
        }
    }

    #[test]
    fn uses_service_prefix_in_every_iam_action() {
        for operation in ApiOperation::iter() {
            let prefix = operation.get_iam_action().split(':').next();
            assert_eq!(prefix, Some(operation.get_service_prefix()), "{operation}");
        }
    }
}
