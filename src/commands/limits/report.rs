//! Builds the report of one limit.

use super::usage::LimitUsage;
use crate::executor::Context;
use crate::model::{Limit, LimitKind, LimitSource, LimitValue, Rate};

#[derive(Clone, Debug, PartialEq)]
pub struct LimitReport {
    pub name: Limit,
    pub description: &'static str,
    /// `None` if the value is unknown or differs between resources.
    pub value: Option<LimitValue>,
    pub source: Option<LimitSource>,
    /// The default of an adjustable quota in a new account. ecs-roll never assumes this value.
    pub aws_default: Option<u32>,
    /// The rate that ecs-roll uses, if the `share` setting makes it lower than `value`.
    pub share: Option<Rate>,
    /// Sorted by `used_units`, descending.
    pub usage: Vec<LimitUsage>,
    /// The Service Quotas codes. A rate limit has two: burst, then refill rate.
    pub codes: Vec<QuotaCode>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct QuotaCode {
    pub service: &'static str,
    pub code: &'static str,
    /// The AWS CLI command that requests twice the current value, if the quota is adjustable.
    pub increase_command: Option<String>,
}

pub fn build_limit_report(cx: &Context, limit: Limit, mut usage: Vec<LimitUsage>) -> LimitReport {
    let limit_spec = limit.get_spec();
    let (value_and_source, quota, allowed_rate) = cx.with_rate_limiter(|rate_limiter| {
        (
            rate_limiter.get_limit_value(limit),
            rate_limiter.get_quota(limit),
            rate_limiter.get_rate(limit),
        )
    });
    let (limit_value, source) = value_and_source.unzip();
    for usage in &mut usage {
        let compute_free_units = || Some(quota?.saturating_sub(usage.used_units?));
        usage.free_units = usage.free_units.or_else(compute_free_units);
    }
    usage.sort_by_cached_key(|usage| {
        (std::cmp::Reverse(usage.used_units), usage.free_units, usage.scope.clone())
    });
    let (quota_or_burst, refill_rate) = match limit_value {
        Some(LimitValue::Rate(rate)) => (Some(rate.burst), Some(rate.rate)),
        _ => (quota.map(f64::from), None),
    };
    let codes = limit_spec.quota_codes.into_iter().flat_map(|codes| {
        let code_values = [(codes.code, quota_or_burst)]
            .into_iter()
            .chain(codes.refill_code.map(|code| (code, refill_rate)));
        code_values.map(move |(code, current_value)| QuotaCode {
            service: codes.service,
            code,
            increase_command: limit
                .is_adjustable()
                .then(|| format_increase_command(cx, codes.service, code, current_value)),
        })
    });
    LimitReport {
        name: limit,
        description: limit_spec.description,
        value: limit_value,
        source,
        aws_default: match limit_spec.kind {
            LimitKind::Adjustable(default_quota) => Some(default_quota),
            _ => None,
        },
        share: allowed_rate
            .filter(|&allowed_rate| limit_value != Some(LimitValue::Rate(allowed_rate))),
        usage,
        codes: codes.collect(),
    }
}

fn format_increase_command(
    cx: &Context,
    service: &str,
    code: &str,
    current_value: Option<f64>,
) -> String {
    let doubled_value = current_value
        .filter(|current_value| *current_value > 0.0)
        .map(|current_value| (current_value * 2.0).ceil().to_string());
    format!(
        "aws service-quotas request-service-quota-increase --region {} --service-code {service} \
         --quota-code {code} --desired-value {}",
        cx.get_region(),
        doubled_value.as_deref().unwrap_or("VALUE")
    )
}
