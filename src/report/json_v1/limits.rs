//! The output of `limits`.

use serde::Serialize;

use crate::commands::{LimitReport, LimitUsage, QuotaCode};
use crate::model::{LimitSource, LimitValue, Rate};

#[derive(Serialize)]
pub struct LimitsV1<'a> {
    limits: Vec<LimitV1<'a>>,
}

impl<'a> FromIterator<&'a LimitReport> for LimitsV1<'a> {
    fn from_iter<I: IntoIterator<Item = &'a LimitReport>>(reports: I) -> Self {
        Self { limits: reports.into_iter().map(Into::into).collect() }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct LimitV1<'a> {
    name: &'a str,
    #[serde(rename = "about")]
    description: &'a str,
    value: Option<LimitValueV1>,
    source: Option<LimitSourceV1>,
    aws_default: Option<u32>,
    share: Option<RateV1>,
    usage: Vec<UsageV1<'a>>,
    codes: Vec<QuotaCodeV1<'a>>,
}

impl<'a> From<&'a LimitReport> for LimitV1<'a> {
    fn from(report: &'a LimitReport) -> Self {
        Self {
            name: report.name.get_name(),
            description: report.description,
            value: report.value.map(Into::into),
            source: report.source.map(Into::into),
            aws_default: report.aws_default,
            share: report.share.map(Into::into),
            usage: report.usage.iter().map(Into::into).collect(),
            codes: report.codes.iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize)]
#[serde(untagged)]
pub enum LimitValueV1 {
    Rate(RateV1),
    Quota(u32),
}

impl From<LimitValue> for LimitValueV1 {
    fn from(value: LimitValue) -> Self {
        match value {
            LimitValue::Rate(rate) => Self::Rate(rate.into()),
            LimitValue::Quota(quota) => Self::Quota(quota),
        }
    }
}

#[derive(Serialize)]
pub struct RateV1 {
    burst: f64,
    rate: f64,
}

impl From<Rate> for RateV1 {
    fn from(Rate { burst, rate }: Rate) -> Self {
        Self { burst, rate }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum LimitSourceV1 {
    Default,
    ServiceQuotas,
    Manifest,
}

impl From<LimitSource> for LimitSourceV1 {
    fn from(source: LimitSource) -> Self {
        match source {
            LimitSource::Default => Self::Default,
            LimitSource::ServiceQuotas => Self::ServiceQuotas,
            LimitSource::Manifest => Self::Manifest,
        }
    }
}

#[derive(Serialize)]
struct UsageV1<'a> {
    scope: &'a str,
    #[serde(rename = "used")]
    used_units: Option<u32>,
    #[serde(rename = "free")]
    free_units: Option<u32>,
    detail: Option<&'a str>,
}

impl<'a> From<&'a LimitUsage> for UsageV1<'a> {
    fn from(usage: &'a LimitUsage) -> Self {
        Self {
            scope: &usage.scope,
            used_units: usage.used_units,
            free_units: usage.free_units,
            detail: usage.detail.as_deref(),
        }
    }
}

#[derive(Serialize)]
struct QuotaCodeV1<'a> {
    service: &'a str,
    code: &'a str,
    #[serde(rename = "increase")]
    increase_command: Option<&'a str>,
}

impl<'a> From<&'a QuotaCode> for QuotaCodeV1<'a> {
    fn from(quota_code: &'a QuotaCode) -> Self {
        Self {
            service: quota_code.service,
            code: quota_code.code,
            increase_command: quota_code.increase_command.as_deref(),
        }
    }
}
