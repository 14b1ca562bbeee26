//! CloudTrail.

use super::handler::HandleRequest;
use crate::model::api::LookupEvents;
use crate::model::{ApiOperation, CloudTrailEvent, Limit, Time};
use crate::sim::response::ServiceResult;
use crate::sim::state::AccountState;

const MAX_EVENTS: usize = 5000;

/// Records that a call of `operation` by `caller` was throttled at the current time.
pub fn record_throttle(account: &mut AccountState, operation: ApiOperation, caller: &str) {
    add_trail_event(
        account,
        CloudTrailEvent {
            timestamp: account.now,
            source: format!("{}.amazonaws.com", operation.get_service_prefix()),
            action: operation.get_name().into(),
            caller: caller.into(),
            is_throttled: true,
        },
    );
}

pub fn add_trail_event(account: &mut AccountState, event: CloudTrailEvent) {
    let events = &mut account.cloud_trail.events;
    events.push_back((events.back().map_or(0, |(serial, _)| serial + 1), event));
    events.drain(..events.len().saturating_sub(MAX_EVENTS));
}

impl HandleRequest for LookupEvents {
    const RATE_LIMITS: &[Limit] = &[Limit::TrailRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.cloud_trail.lookup_events(self)
    }
}
