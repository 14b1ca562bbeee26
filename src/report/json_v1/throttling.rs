//! The output of `limits --throttled`.

use jiff::Timestamp;
use serde::Serialize;

use crate::commands::{ThrottledCalls, ThrottlingReport};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ThrottlingV1<'a> {
    since: Timestamp,
    #[serde(rename = "eventsRead")]
    read_event_count: u64,
    incomplete_before: Option<Timestamp>,
    throttles: Vec<ThrottledCallsV1<'a>>,
}

impl<'a> From<&'a ThrottlingReport> for ThrottlingV1<'a> {
    fn from(report: &'a ThrottlingReport) -> Self {
        Self {
            since: report.since.into(),
            read_event_count: report.read_event_count,
            incomplete_before: report.incomplete_before.map(Into::into),
            throttles: report.throttles.iter().map(Into::into).collect(),
        }
    }
}

#[derive(Serialize)]
struct ThrottledCallsV1<'a> {
    api: &'a str,
    caller: &'a str,
    count: u64,
    #[serde(rename = "first")]
    first_call_at: Timestamp,
    #[serde(rename = "last")]
    last_call_at: Timestamp,
}

impl<'a> From<&'a ThrottledCalls> for ThrottledCallsV1<'a> {
    fn from(calls: &'a ThrottledCalls) -> Self {
        Self {
            api: &calls.api,
            caller: &calls.caller,
            count: calls.count,
            first_call_at: calls.first_call_at.into(),
            last_call_at: calls.last_call_at.into(),
        }
    }
}
