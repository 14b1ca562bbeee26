//! Reads the account's applied rate limits and quotas from Service Quotas.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use itertools::Itertools;

use crate::executor::Context;
use crate::model::api::ListServiceQuotas;
use crate::model::{
    ApiError, ApiErrorKind, ApiOperation, Limit, LimitKind, LimitSource, LimitValue, Rate,
    ServiceFields, timing,
};
use crate::planner::split_by_capacity;

/// These services have many pages of quotas, so one call for each quota code is cheaper.
const SERVICES_READ_BY_CODE: [&str; 1] = ["ec2"];

/// Applied values, by service code and quota code.
type AppliedValues = BTreeMap<(String, String), f64>;

/// Stores the applied value of each of `limits` in the rate limiter. A limit that cannot be read
/// keeps its current value.
pub async fn read_quotas(cx: &Context, limits: &[Limit]) {
    let errors = read_quotas_with_timeout(cx, limits, timing::QUOTA_READ_TIMEOUT).await;
    if errors.iter().any(|error| error.kind == ApiErrorKind::Denied) {
        let operation = ApiOperation::ListServiceQuotas;
        let note =
            format!("{operation} was denied: quotas are unknown and rates are AWS's defaults");
        cx.emit_note(None, note);
    }
}

/// Like `read_quotas`, but stops after `timeout`, and returns the errors instead of reporting them.
pub async fn read_quotas_with_timeout(
    cx: &Context,
    limits: &[Limit],
    timeout: Duration,
) -> Vec<ApiError> {
    let limits = limits.iter().copied().filter(|&limit| is_read_required(cx, limit)).collect_vec();
    let (cx, deadline) = (&cx.with_retry_timeout(timeout / 4), cx.now() + timeout);
    let responses = join_all(build_requests(&limits).into_iter().map(|request| async move {
        let build_timeout_error = || {
            ApiError::new(ApiErrorKind::Unavailable, ApiOperation::ListServiceQuotas, "timed out")
        };
        let response = cx.run_with_deadline(deadline, cx.list_all_pages(request.clone())).await;
        let quota_values = response.ok_or_else(build_timeout_error)??;
        Ok(quota_values
            .into_iter()
            .map(move |(code, applied_value)| ((request.service.clone(), code), applied_value)))
    }));
    let (pages, errors): (Vec<_>, Vec<ApiError>) = responses.await.into_iter().partition_result();
    let applied_values: AppliedValues = pages.into_iter().flatten().collect();
    for limit in limits {
        if let Some(applied_value) = find_applied_value(limit, cx.get_region(), &applied_values) {
            cx.with_rate_limiter(|limiter| limiter.set_applied_value(limit, applied_value));
        }
    }
    errors
}

/// The account-specific limits that a rollout of services with `fields` can reach, sorted.
pub(super) fn list_relevant_limits(fields: &[&ServiceFields]) -> Vec<Limit> {
    let mut limits = BTreeSet::from([
        Limit::TaskWrite,
        Limit::TaskRead,
        Limit::DefinitionWrite,
        Limit::ServiceWrite,
    ]);
    for fields in fields {
        // The cluster's default strategy may not be cached yet, and may use Fargate.
        let has_default_strategy =
            fields.launch_type.is_none() && fields.get_capacity_provider_strategy().is_empty();
        let shares = split_by_capacity(fields, None, 1);
        if has_default_strategy
            || shares.iter().any(|(capacity, _)| capacity.get_pool().is_fargate())
        {
            limits.extend([
                Limit::FargateLaunch,
                Limit::FargateVcpus,
                Limit::SpotLaunch,
                Limit::SpotVcpus,
            ]);
        }
        if fields.get_awsvpc_configuration().is_some() {
            limits.insert(Limit::Interfaces);
        }
        if fields.list_target_groups().next().is_some() {
            limits.extend([
                Limit::TargetsPerGroup,
                Limit::TargetsPerAlb,
                Limit::TargetsPerNlb,
                Limit::TargetsPerNlbZone,
            ]);
        }
        if !fields.get_service_registries().is_empty() {
            limits.insert(Limit::InstancesPerNamespace);
        }
    }
    limits.into_iter().collect()
}

fn is_read_required(cx: &Context, limit: Limit) -> bool {
    let current_value = cx.with_rate_limiter(|limiter| limiter.get_limit_value(limit));
    limit.is_adjustable() && !matches!(current_value, Some((_, LimitSource::Manifest)))
}

/// The smallest set of requests that covers `limits`.
fn build_requests(limits: &[Limit]) -> Vec<ListServiceQuotas> {
    let mut codes_by_service: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for quota_codes in limits.iter().filter_map(|limit| limit.get_spec().quota_codes) {
        let required_codes = [quota_codes.code].into_iter().chain(quota_codes.refill_code);
        codes_by_service.entry(quota_codes.service).or_default().extend(required_codes);
    }
    let build_service_requests = |(service, quota_codes): (&str, BTreeSet<&str>)| {
        let build_request = |code: Option<&str>| ListServiceQuotas {
            service: service.to_owned(),
            code: code.map(str::to_owned),
            page_token: None,
        };
        match quota_codes.len() == 1 || SERVICES_READ_BY_CODE.contains(&service) {
            true => quota_codes.into_iter().map(Some).map(build_request).collect(),
            false => vec![build_request(None)],
        }
    };
    codes_by_service.into_iter().flat_map(build_service_requests).collect()
}

/// A quota of zero is valid. A rate of zero would block every call indefinitely, so it is ignored.
fn find_applied_value(
    limit: Limit,
    region: &str,
    applied_values: &AppliedValues,
) -> Option<LimitValue> {
    let quota_codes = limit.get_spec().quota_codes?;
    let get_value = |code: &str| {
        applied_values
            .get(&(quota_codes.service.into(), code.into()))
            .copied()
            .filter(|applied_value| applied_value.is_finite())
    };
    if let LimitKind::Adjustable(_) = limit.get_spec().kind {
        let quota = get_value(quota_codes.code).filter(|quota| *quota >= 0.0)?;
        return Some(LimitValue::Quota(quota as u32));
    }
    let LimitValue::Rate(default_rate) = limit.get_regional_default(region)? else { return None };
    let burst = get_value(quota_codes.code).filter(|burst| *burst > 0.0);
    let rate = quota_codes.refill_code.and_then(get_value).filter(|rate| *rate > 0.0);
    burst.or(rate)?;
    Some(LimitValue::Rate(Rate {
        burst: burst.unwrap_or(default_rate.burst),
        rate: rate.unwrap_or(default_rate.rate),
    }))
}
