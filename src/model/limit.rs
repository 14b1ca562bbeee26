//! The table of rate limits and quotas. The rate limiter, the `plan` and `limits` commands, the
//! JSON Schema and `docs/limits.md` are all derived from it.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

/// The size and refill rate of a token bucket.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub burst: f64,
    /// Tokens per second.
    pub rate: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum LimitValue {
    /// A token bucket, which refills over time.
    Rate(Rate),
    /// A maximum resource count. Usage decreases only when a resource is released.
    Quota(u32),
}

#[derive(Clone, Copy, Debug)]
pub struct LimitSpec {
    pub name: &'static str,
    pub description: &'static str,
    pub kind: LimitKind,
    /// `None` if Service Quotas does not list the limit.
    pub quota_codes: Option<QuotaCodes>,
}

#[derive(Clone, Copy, Debug)]
pub enum LimitKind {
    /// A token bucket. The operation table lists the operations that consume its tokens.
    Rate { default: Rate },
    /// A quota with the same value in every account.
    Fixed(u32),
    /// A quota that differs by account and is unknown until read. Holds the default of a new account.
    Adjustable(u32),
    /// A quota that depends on the resource, such as the size of a subnet.
    Measured,
}

#[derive(Clone, Copy, Debug)]
pub struct QuotaCodes {
    pub service: &'static str,
    /// The code of a quota, or of the burst of a rate limit.
    pub code: &'static str,
    /// The code of the refill rate of a rate limit.
    pub refill_code: Option<&'static str>,
}

const fn define_rate(burst: f64, rate: f64) -> LimitKind {
    LimitKind::Rate { default: Rate { burst, rate } }
}

const fn define_quota_code(service: &'static str, code: &'static str) -> Option<QuotaCodes> {
    Some(QuotaCodes { service, code, refill_code: None })
}

const fn define_rate_codes(
    service: &'static str,
    code: &'static str,
    refill_code: &'static str,
) -> Option<QuotaCodes> {
    Some(QuotaCodes { service, code, refill_code: Some(refill_code) })
}

macro_rules! define_limits {
    ($($variant:ident $name:literal $description:literal, $kind:expr, $quota_codes:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize, strum::EnumIter, strum::EnumCount)]
        pub enum Limit { $(#[doc = $description] #[serde(rename = $name)] $variant,)* }

        impl Limit {
            pub const fn get_spec(self) -> LimitSpec {
                use LimitKind::{Adjustable, Fixed, Measured};
                match self {
                    $(Limit::$variant => const { LimitSpec { name: $name, description: $description, kind: $kind, quota_codes: $quota_codes } },)*
                }
            }
        }
    };
}

define_limits! {
    FargateLaunch "fargate.launch" "On-demand Fargate tasks launched",
        define_rate(100.0, 20.0), define_rate_codes("fargate", "L-6BAD92DD", "L-551A4E9D");
    SpotLaunch "fargate.launch-spot" "Fargate Spot tasks launched",
        define_rate(100.0, 20.0), define_rate_codes("fargate", "L-F6E37E82", "L-FAA52651");
    FargateRunTask "fargate.run-task" "RunTask calls for Fargate",
        define_rate(20.0, 20.0), None;
    TaskWrite "ecs.task-write" "RunTask and StopTask calls",
        define_rate(100.0, 40.0), define_rate_codes("ecs", "L-3B4FAC68", "L-C3AEE9D2");
    TaskRead "ecs.task-read" "Reads of tasks and container instances",
        define_rate(100.0, 20.0), define_rate_codes("ecs", "L-281CBA4C", "L-80627E8A");
    DefinitionWrite "ecs.definition-write" "Task definitions registered",
        define_rate(20.0, 1.0), define_rate_codes("ecs", "L-CDF9F16B", "L-1E6DEB89");
    DefinitionRead "ecs.definition-read" "Reads of task definitions",
        define_rate(50.0, 20.0), define_rate_codes("ecs", "L-924E3D47", "L-538D7426");
    ServiceWrite "ecs.service-write" "ECS services created, updated and deleted",
        define_rate(50.0, 5.0), define_rate_codes("ecs", "L-AA0D4951", "L-C5297B3A");
    ServiceRead "ecs.service-read" "Reads of ECS services",
        define_rate(100.0, 20.0), define_rate_codes("ecs", "L-22AE4B75", "L-321A0372");
    ClusterRead "ecs.cluster-read" "Reads of clusters",
        define_rate(50.0, 20.0), define_rate_codes("ecs", "L-35D944A8", "L-43D4E76A");
    CreateEni "ec2.create-eni" "Network interfaces that ECS creates for awsvpc tasks",
        define_rate(100.0, 5.0), None;
    AttachEni "ec2.attach-eni" "Network interfaces that ECS attaches for awsvpc tasks",
        define_rate(50.0, 5.0), None;
    Ec2Read "ec2.describe" "EC2 reads",
        define_rate(100.0, 20.0), None;
    ElbAccount "elb.account" "All load balancer calls",
        define_rate(40.0, 10.0), None;
    ElbRegistration "elb.registration" "RegisterTargets and DeregisterTargets calls",
        define_rate(20.0, 4.0), None;
    CloudMapRegister "cloudmap.register" "Cloud Map instances registered",
        define_rate(100.0, 50.0), None;
    CloudMapDeregister "cloudmap.deregister" "Cloud Map instances deregistered",
        define_rate(100.0, 50.0), None;
    CloudMapOperation "cloudmap.operation" "Reads of Cloud Map operations",
        define_rate(200.0, 100.0), None;
    CloudMapList "cloudmap.list" "Pages of Cloud Map instances",
        define_rate(400.0, 40.0), None;
    CloudMapService "cloudmap.service" "Reads of Cloud Map services",
        define_rate(40.0, 4.0), None;
    TableWrite "dynamodb.write" "Writes to the state table",
        define_rate(1000.0, 500.0), None;
    TableRead "dynamodb.read" "Reads of the state table",
        define_rate(2000.0, 1000.0), None;
    Publish "sns.publish" "Notifications published",
        define_rate(300.0, 300.0), None;
    QuotaRead "servicequotas.list" "Reads of Service Quotas",
        define_rate(10.0, 10.0), None;
    TrailRead "cloudtrail.lookup" "Pages of CloudTrail events",
        define_rate(2.0, 2.0), None;
    AlarmRead "cloudwatch.read" "Reads of alarms and metrics",
        define_rate(9.0, 9.0), None;
    LogGroupRead "logs.describe" "Reads of log groups",
        define_rate(10.0, 10.0), None;
    LogRead "logs.read" "Pages of log events",
        define_rate(10.0, 10.0), None;
    ImageRead "ecr.describe" "Reads of ECR images",
        define_rate(50.0, 20.0), None;
    ScalableTargetRead "autoscaling.describe" "Reads of Application Auto Scaling targets",
        define_rate(10.0, 5.0), None;

    FargateVcpus "fargate.vcpus" "On-demand Fargate vCPUs in the Region",
        Adjustable(6), define_quota_code("fargate", "L-3032A538");
    SpotVcpus "fargate.vcpus-spot" "Fargate Spot vCPUs in the Region",
        Adjustable(6), define_quota_code("fargate", "L-36FBB829");
    Provisioning "ecs.provisioning" "PROVISIONING tasks per cluster, under an Auto Scaling group provider",
        Fixed(500), define_quota_code("ecs", "L-B7718569");
    TasksPerService "ecs.tasks-per-service" "Tasks per ECS service",
        Fixed(5000), define_quota_code("ecs", "L-92E49DE3");
    ContainerInstancesPerCluster "ecs.instances-per-cluster" "Container instances per cluster",
        Fixed(5000), define_quota_code("ecs", "L-86C34207");
    SubnetAddresses "vpc.addresses" "Addresses in a subnet",
        Measured, None;
    Interfaces "vpc.interfaces" "Network interfaces per Region, enforced in each zone",
        Adjustable(5000), define_quota_code("vpc", "L-DF5E4CA3");
    InterfacesPerInstance "ec2.interfaces-per-instance" "awsvpc tasks that fit on an instance",
        Measured, None;
    ElasticIps "ec2.elastic-ips" "Elastic IPs per Region; no task uses one",
        Adjustable(5), define_quota_code("ec2", "L-0263D0A3");
    TargetsPerGroup "elb.targets-per-group" "Targets per target group",
        Adjustable(1000), define_quota_code("elasticloadbalancing", "L-A0D0B863");
    TargetsPerAlb "elb.targets-per-alb" "Targets per Application Load Balancer",
        Adjustable(1000), define_quota_code("elasticloadbalancing", "L-7E6692B2");
    TargetsPerNlb "elb.targets-per-nlb" "Targets per Network Load Balancer",
        Adjustable(3000), define_quota_code("elasticloadbalancing", "L-EEF1AD04");
    TargetsPerNlbZone "elb.targets-per-nlb-zone" "Targets per zone of a Network Load Balancer; in total if cross-zone is enabled",
        Adjustable(500), define_quota_code("elasticloadbalancing", "L-B211E961");
    InstancesPerCloudMapService "cloudmap.instances-per-service" "Instances per Cloud Map service",
        Fixed(1000), None;
    InstancesPerNamespace "cloudmap.instances-per-namespace" "Instances per Cloud Map namespace",
        Adjustable(2000), define_quota_code("AWSCloudMap", "L-D95E8A57");
    TargetsPerService "dynamodb.targets-per-service" "Targets of one direct service, which must fit one item of the state table",
        Fixed(5000), None;
}

/// In every other Region, the default Fargate launch rate is a quarter of the rate in the table.
const FULL_RATE_REGIONS: [&str; 16] = [
    "us-east-1",
    "us-east-2",
    "us-west-1",
    "us-west-2",
    "ca-central-1",
    "sa-east-1",
    "eu-central-1",
    "eu-north-1",
    "eu-west-1",
    "eu-west-2",
    "eu-west-3",
    "ap-northeast-1",
    "ap-northeast-2",
    "ap-south-1",
    "ap-southeast-1",
    "ap-southeast-2",
];

impl Limit {
    pub fn get_name(self) -> &'static str {
        self.get_spec().name
    }

    pub fn is_rate(self) -> bool {
        matches!(self.get_spec().kind, LimitKind::Rate { .. })
    }

    /// Returns whether Service Quotas stores a per-account value and accepts increase requests.
    pub fn is_adjustable(self) -> bool {
        let spec = self.get_spec();
        spec.quota_codes.is_some() && !matches!(spec.kind, LimitKind::Fixed(_))
    }

    /// Returns the default value in `region`, or `None` for an `Adjustable` or `Measured` quota.
    pub fn get_regional_default(self, region: &str) -> Option<LimitValue> {
        let is_launch_rate = matches!(self, Limit::FargateLaunch | Limit::SpotLaunch);
        match self.get_spec().kind {
            LimitKind::Rate { .. } if is_launch_rate && !FULL_RATE_REGIONS.contains(&region) => {
                Some(LimitValue::Rate(Rate { burst: 25.0, rate: 5.0 }))
            }
            LimitKind::Rate { default: default_rate, .. } => Some(LimitValue::Rate(default_rate)),
            LimitKind::Fixed(quota) => Some(LimitValue::Quota(quota)),
            LimitKind::Adjustable(_) | LimitKind::Measured => None,
        }
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.get_name())
    }
}

impl FromStr for Limit {
    type Err = ();

    fn from_str(name: &str) -> Result<Limit, ()> {
        Limit::iter().find(|limit| limit.get_name() == name).ok_or(())
    }
}

/// The source of a limit's value, in increasing order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum LimitSource {
    Default,
    ServiceQuotas,
    Manifest,
}
