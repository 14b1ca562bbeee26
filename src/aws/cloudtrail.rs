//! AWS CloudTrail.

use aws_sdk_cloudtrail::types::{Event, LookupAttribute, LookupAttributeKey};
use serde_json::Value;

use super::convert::{build_page, require_member, to_date_time, to_time};
use super::error::SendResult;
use super::error_codes::{is_throttling_code, is_wrapped_throttling_message};
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::CloudTrailEvent;
use crate::model::api::LookupEvents;

const PAGE_SIZE: i32 = 50;

impl SendRequest for LookupEvents {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let source_filter = LookupAttribute::builder()
            .attribute_key(LookupAttributeKey::EventSource)
            .attribute_value(&self.source)
            .build()?;
        let response = clients
            .get_cloudtrail()
            .lookup_events()
            .lookup_attributes(source_filter)
            .start_time(to_date_time(self.since))
            .max_results(PAGE_SIZE)
            .set_next_token(self.page_token.clone())
            .send()
            .await?;
        let events = require_member(response.events.as_ref(), "Events")?;
        Ok(build_page(events.iter().filter_map(convert_event), response.next_token()))
    }
}

/// The error code and the caller identity are only in `CloudTrailEvent`, a string of JSON.
fn convert_event(event: &Event) -> Option<CloudTrailEvent> {
    let record = event.cloud_trail_event().and_then(|json| serde_json::from_str(json).ok());
    let record: Value = record.unwrap_or_default();
    let identity = &record["userIdentity"];
    let caller = identity["invokedBy"].as_str().or(identity["arn"].as_str()).or(event.username());
    Some(CloudTrailEvent {
        timestamp: to_time(event.event_time()?),
        source: event.event_source()?.to_owned(),
        action: event.event_name()?.to_owned(),
        caller: caller.unwrap_or("unknown").to_owned(),
        is_throttled: record["errorCode"].as_str().is_some_and(is_throttling_code)
            || record["errorMessage"].as_str().is_some_and(is_wrapped_throttling_message),
    })
}
