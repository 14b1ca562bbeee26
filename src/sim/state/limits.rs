//! Limit overrides, token bucket levels and other users' consumption.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Limit, Rate, Time};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Limits {
    pub rates: BTreeMap<Limit, Rate>,
    pub quotas: BTreeMap<Limit, u32>,
    /// A bucket without an entry is full.
    pub buckets: BTreeMap<Limit, TokenBucket>,
    /// Tokens per second that other users of the account consume.
    #[serde(rename = "drains")]
    pub external_rates: BTreeMap<Limit, f64>,
    /// The quota usage of other users of the account.
    #[serde(rename = "occupied")]
    pub external_usage: BTreeMap<Limit, u32>,
    #[serde(rename = "short_bucket")]
    pub insufficient_tokens_behavior: InsufficientTokensBehavior,
    #[serde(rename = "fargate_spends_interface_calls")]
    pub is_fargate_eni_rate_limited: bool,
}

impl Limits {
    pub fn refill_buckets(&mut self) {
        self.buckets.clear();
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct TokenBucket {
    pub tokens: f64,
    #[serde(rename = "at")]
    pub updated_at: Time,
}

/// What RunTask does when the launch bucket has fewer tokens than `count`. AWS does not document
/// it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum InsufficientTokensBehavior {
    #[default]
    #[serde(rename = "RefusesWhole")]
    RejectAll,
    #[serde(rename = "FillsPartly")]
    LaunchPartially,
}
