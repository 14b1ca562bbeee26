//! Helpers for the state machine's tests.

use crate::model::{Diagnostic, Digests, RolloutFailure, RolloutOutcome, Time};
use crate::rollout::{RolloutEvent, RolloutRequest, ServiceRecord, apply_events};

pub const NOW: Time = Time::from_micros(60_000_000);

/// Applies `events` at `NOW`. Panics if they are rejected or change nothing.
#[track_caller]
pub fn apply_changes(
    record: &ServiceRecord,
    events: impl IntoIterator<Item = RolloutEvent>,
) -> ServiceRecord {
    apply_events(record, events, NOW).unwrap().expect("the events should change the record")
}

pub fn build_requested_event(request: RolloutRequest) -> RolloutEvent {
    RolloutEvent::Requested(Box::new(request))
}

pub fn build_success_event() -> RolloutEvent {
    RolloutEvent::from_outcome(RolloutOutcome::Succeeded)
}

pub fn build_failure() -> RolloutFailure {
    Diagnostic::new("tasks exited").into()
}

pub fn build_digests(digest: &str) -> Digests {
    [("app".into(), digest.to_owned())].into()
}
