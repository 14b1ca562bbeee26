//! Enforces rate limits and quotas. The defaults come from AWS's documentation and not from
//! `Limit`, so that a wrong value in the product is detected.

use super::response::{ServiceResult, build_throttling_error};
use super::state::{AccountState, LaunchSpec, TokenBucket};
use crate::model::{CapacityPool, ClusterName, Limit, LimitValue, Rate};

const FULL_RATE_REGIONS: &str = "us-east-1 us-east-2 us-west-1 us-west-2 ca-central-1 sa-east-1 \
                                 eu-central-1 eu-north-1 eu-west-1 eu-west-2 eu-west-3 ap-northeast-1 ap-northeast-2 ap-south-1 \
                                 ap-southeast-1 ap-southeast-2";

pub const ENI_RATE_LIMITS: [Limit; 2] = [Limit::CreateEni, Limit::AttachEni];

pub fn get_launch_bucket(pool: CapacityPool) -> Option<Limit> {
    match pool {
        CapacityPool::Fargate => Some(Limit::FargateLaunch),
        CapacityPool::Spot => Some(Limit::SpotLaunch),
        CapacityPool::Instances | CapacityPool::AutoScaling => None,
    }
}

pub fn get_vcpu_quota(is_spot: bool) -> Limit {
    if is_spot { Limit::SpotVcpus } else { Limit::FargateVcpus }
}

/// Returns the value of `limit`. Adjustable quotas default to far more than a new account has.
pub fn get_limit(account: &AccountState, limit: Limit) -> LimitValue {
    use Limit::*;
    let rate = |burst: u32, rate: u32| {
        let published_rate = Rate { burst: burst.into(), rate: rate.into() };
        LimitValue::Rate(account.limits.rates.get(&limit).copied().unwrap_or(published_rate))
    };
    let quota = |default_quota| {
        LimitValue::Quota(*account.limits.quotas.get(&limit).unwrap_or(&default_quota))
    };
    match limit {
        FargateLaunch | SpotLaunch if has_full_launch_rate(account) => rate(100, 20),
        FargateLaunch | SpotLaunch => rate(25, 5),
        FargateRunTask => rate(20, 20),
        TaskWrite => rate(100, 40),
        TaskRead | ServiceRead | Ec2Read => rate(100, 20),
        DefinitionWrite => rate(20, 1),
        DefinitionRead | ClusterRead | ImageRead => rate(50, 20),
        ServiceWrite | AttachEni => rate(50, 5),
        CreateEni => rate(100, 5),
        ElbAccount => rate(40, 10),
        ElbRegistration => rate(20, 4),
        CloudMapRegister | CloudMapDeregister => rate(100, 50),
        CloudMapOperation => rate(200, 100),
        CloudMapList => rate(400, 40),
        CloudMapService => rate(40, 4),
        TableWrite => rate(1000, 1000),
        TableRead => rate(3000, 3000),
        Publish => rate(300, 300),
        QuotaRead | LogGroupRead | LogRead => rate(10, 10),
        TrailRead => rate(2, 2),
        ScalableTargetRead => rate(10, 5),
        AlarmRead => rate(9, 9),
        FargateVcpus | SpotVcpus | Interfaces | InstancesPerNamespace => quota(50_000),
        TargetsPerGroup | TargetsPerAlb | TargetsPerNlb | TargetsPerNlbZone => quota(20_000),
        Provisioning => quota(500),
        TasksPerService | ContainerInstancesPerCluster | TargetsPerService => quota(5000),
        InstancesPerCloudMapService => quota(1000),
        SubnetAddresses => quota(16_379),
        InterfacesPerInstance => quota(60),
        ElasticIps => quota(5),
    }
}

/// Overrides `limit`. `vpc.addresses` resizes every subnet. `ec2.interfaces-per-instance` applies
/// to container instances that are generated afterwards.
pub fn set_limit(account: &mut AccountState, limit: Limit, limit_value: LimitValue) {
    match limit_value {
        LimitValue::Rate(rate) => {
            // Applies the refill so far at the old rate.
            if account.limits.buckets.contains_key(&limit) {
                consume_tokens(account, limit, 0);
            }
            account.limits.rates.insert(limit, rate);
        }
        LimitValue::Quota(quota) => {
            account.limits.quotas.insert(limit, quota);
            if limit == Limit::SubnetAddresses {
                account.network.resize_subnets(quota);
            }
        }
    }
}

pub fn set_rate(account: &mut AccountState, limit: Limit, burst: f64, rate: f64) {
    set_limit(account, limit, LimitValue::Rate(Rate { burst, rate }));
}

pub fn set_quota(account: &mut AccountState, limit: Limit, quota: u32) {
    set_limit(account, limit, LimitValue::Quota(quota));
}

pub fn set_external_rate(account: &mut AccountState, limit: Limit, tokens_per_second: f64) {
    consume_tokens(account, limit, 0);
    account.limits.external_rates.insert(limit, tokens_per_second);
}

/// Sets other users' usage of a quota that is counted by Region, cluster, zone or namespace: vCPUs,
/// PROVISIONING tasks, interfaces, Elastic IPs or Cloud Map instances.
pub fn set_external_usage(account: &mut AccountState, limit: Limit, usage: u32) {
    account.limits.external_usage.insert(limit, usage);
}

pub fn has_full_launch_rate(account: &AccountState) -> bool {
    FULL_RATE_REGIONS.split(' ').any(|region| region == account.region)
}

pub fn get_quota(account: &AccountState, limit: Limit) -> u32 {
    match get_limit(account, limit) {
        LimitValue::Quota(quota) => quota,
        LimitValue::Rate(_) => u32::MAX,
    }
}

pub fn get_external_usage(account: &AccountState, limit: Limit) -> u32 {
    account.limits.external_usage.get(&limit).copied().unwrap_or(0)
}

/// Whether `required_count` plus other users' usage exceeds `limit`. If so, records a limit hit.
pub fn is_over_quota(account: &mut AccountState, limit: Limit, required_count: u32) -> bool {
    let is_exceeded = required_count.saturating_add(get_external_usage(account, limit))
        > get_quota(account, limit);
    if is_exceeded {
        account.stats.record_limit_hit(limit);
    }
    is_exceeded
}

fn get_bucket_level(account: &AccountState, limit: Limit) -> f64 {
    let LimitValue::Rate(Rate { burst, rate }) = get_limit(account, limit) else { return f64::MAX };
    let Some(bucket) = account.limits.buckets.get(&limit) else { return burst };
    let refill_rate = rate - account.limits.external_rates.get(&limit).unwrap_or(&0.0);
    (bucket.tokens + refill_rate * (account.now - bucket.updated_at).as_secs_f64())
        .min(burst)
        .max(0.0)
}

/// Returns the number of whole tokens in the bucket of `limit`.
pub fn count_tokens(account: &AccountState, limit: Limit) -> u32 {
    // The epsilon keeps a rounding error from throttling a client that is exactly at the rate.
    (get_bucket_level(account, limit) + 1e-6) as u32
}

fn consume_tokens(account: &mut AccountState, limit: Limit, tokens: u32) {
    let bucket = TokenBucket {
        tokens: get_bucket_level(account, limit) - f64::from(tokens),
        updated_at: account.now,
    };
    account.limits.buckets.insert(limit, bucket);
}

/// Consumes `tokens` from every bucket in `limits`, or from none if any has too few.
pub fn try_consume_tokens(
    account: &mut AccountState,
    limits: &[Limit],
    tokens: u32,
) -> ServiceResult<()> {
    if let Some(&exhausted_limit) =
        limits.iter().find(|&&limit| count_tokens(account, limit) < tokens)
    {
        account.stats.record_limit_hit(exhausted_limit);
        return Err(build_throttling_error());
    }
    limits.iter().for_each(|&limit| consume_tokens(account, limit, tokens));
    Ok(())
}

pub fn is_over_provisioning_quota(
    account: &mut AccountState,
    cluster: &ClusterName,
    added_count: u32,
) -> bool {
    let provisioning_count = account
        .cluster_capacity
        .get(cluster)
        .map_or(0, |cluster_capacity| cluster_capacity.provisioning_count);
    is_over_quota(account, Limit::Provisioning, provisioning_count + added_count)
}

pub fn is_eni_rate_limited(
    account: &AccountState,
    launch_spec: &LaunchSpec,
    pool: CapacityPool,
) -> bool {
    launch_spec.is_awsvpc() && (!pool.is_fargate() || account.limits.is_fargate_eni_rate_limited)
}
