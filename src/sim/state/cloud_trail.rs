//! CloudTrail's event history, which holds only throttled calls.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::CloudTrailEvent;
use crate::model::api::{LookupEvents, Page};
use crate::sim::response::{ServiceResult, paginate_by_key, parse_page_token};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CloudTrail {
    pub events: VecDeque<(u64, CloudTrailEvent)>,
}

impl CloudTrail {
    /// Returns the matching events, newest first.
    pub fn lookup_events(&self, call: &LookupEvents) -> ServiceResult<Page<CloudTrailEvent>> {
        let last_serial =
            if call.page_token.is_some() { parse_page_token(&call.page_token)? } else { u64::MAX };
        let events = self.events.iter().rev().filter(|(serial, event)| {
            *serial <= last_serial && event.timestamp >= call.since && event.source == call.source
        });
        Ok(paginate_by_key(events.cloned(), 50))
    }
}
