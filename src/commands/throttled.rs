//! `limits --throttled`: finds throttled API calls in CloudTrail, grouped by API and caller.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::try_join_all;

use super::identity::verify_identity;
use crate::executor::{Context, run_until_cancelled};
use crate::model::api::{LookupEvents, PaginatedRequest};
use crate::model::{ApiError, CloudTrailEvent, Diagnostic, Time};

/// The AWS services that a rollout calls and that CloudTrail's event history records.
const EVENT_SOURCES: [&str; 4] = ["ecs", "ec2", "elasticloadbalancing", "servicediscovery"];
const EVENT_RETENTION: Duration = Duration::from_secs(90 * 24 * 3600);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq)]
pub struct ThrottlingReport {
    pub since: Time,
    pub read_event_count: u64,
    /// Set if the search ended early. Throttled calls before this time may be missing.
    pub incomplete_before: Option<Time>,
    /// Sorted by `count`, descending.
    pub throttles: Vec<ThrottledCalls>,
}

/// One caller's throttled calls to one API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThrottledCalls {
    /// The IAM action, such as `ecs:RunTask`.
    pub api: String,
    pub caller: String,
    pub count: u64,
    pub first_call_at: Time,
    pub last_call_at: Time,
}

#[derive(Default)]
struct SearchState {
    event_count: u64,
    throttles: BTreeMap<(String, String), ThrottledCalls>,
    /// The timestamp of the oldest event read from each unfinished source. CloudTrail lists events
    /// newest first.
    oldest_read_times: BTreeMap<&'static str, Time>,
}

/// Searches the events of the last `since`. CloudTrail cannot filter by error code, so every event
/// is read, at no more than 100 per second. After an interrupt, or an error that follows the first
/// page, returns the partial result and emits a warning.
pub async fn find_throttled_calls(
    cx: &Context,
    since: Duration,
) -> Result<ThrottlingReport, Diagnostic> {
    if since > EVENT_RETENTION {
        return Err(Diagnostic::from_invalid_input(format!(
            "--since is {} s, which exceeds CloudTrail's event retention of 90 days",
            since.as_secs()
        ))
        .with_hint("try --since 1h"));
    }
    let since = cx.now() - since;
    verify_identity(cx).await?;
    let oldest_read_times = EVENT_SOURCES.map(|source| (source, cx.now())).into();
    let state = RefCell::new(SearchState { oldest_read_times, ..SearchState::default() });
    let search =
        try_join_all(EVENT_SOURCES.map(|source| search_event_source(cx, source, since, &state)));
    let search_result = cx
        .run_until_interrupted(run_until_cancelled(report_progress(cx, &state), search))
        .await
        .flatten();
    let state = state.into_inner();
    let cause = match search_result {
        Some(Err(error)) if state.event_count == 0 => return Err(error.into()),
        Some(Err(error)) => error.to_string(),
        _ => "interrupted".to_owned(),
    };
    let incomplete_before = state.get_complete_since();
    if let Some(complete_since) = incomplete_before {
        let message = format!(
            "the CloudTrail search ended early, and is complete only since {complete_since}: {cause}"
        );
        cx.emit_warning(
            None,
            Diagnostic::new(message).with_hint("pass a shorter --since to read fewer events"),
        );
    }
    let mut throttles: Vec<ThrottledCalls> = state.throttles.into_values().collect();
    throttles.sort_by_key(|throttle| Reverse(throttle.count));
    Ok(ThrottlingReport {
        since,
        read_event_count: state.event_count,
        incomplete_before,
        throttles,
    })
}

async fn search_event_source(
    cx: &Context,
    source: &'static str,
    since: Time,
    state: &RefCell<SearchState>,
) -> Result<(), ApiError> {
    let mut next_request =
        Some(LookupEvents { source: format!("{source}.amazonaws.com"), since, page_token: None });
    while let Some(request) = next_request {
        let page = cx.send_with_retry(request.clone()).await?;
        page.items.into_iter().for_each(|event| state.borrow_mut().record_event(source, event));
        next_request = page.next_token.map(|page_token| request.with_page_token(page_token));
    }
    state.borrow_mut().oldest_read_times.remove(source);
    Ok(())
}

async fn report_progress(cx: &Context, state: &RefCell<SearchState>) {
    loop {
        cx.sleep(PROGRESS_INTERVAL).await;
        let state = state.borrow();
        let (event_count, oldest_read_time) =
            (state.event_count, state.get_complete_since().unwrap_or_default());
        let message = format!(
            "read {event_count} CloudTrail events; results are complete since \
             {oldest_read_time}; press Ctrl-C for partial results"
        );
        cx.emit_note(None, message);
    }
}

impl SearchState {
    fn record_event(&mut self, source: &'static str, event: CloudTrailEvent) {
        let CloudTrailEvent { timestamp, action, caller, is_throttled, .. } = event;
        self.event_count += 1;
        self.oldest_read_times
            .entry(source)
            .and_modify(|oldest_read_time| *oldest_read_time = timestamp.min(*oldest_read_time));
        if is_throttled {
            let key = (format!("{source}:{action}"), caller);
            let throttle =
                self.throttles.entry(key).or_insert_with_key(|(api, caller)| ThrottledCalls {
                    api: api.clone(),
                    caller: caller.clone(),
                    count: 0,
                    first_call_at: timestamp,
                    last_call_at: timestamp,
                });
            throttle.count += 1;
            (throttle.first_call_at, throttle.last_call_at) =
                (throttle.first_call_at.min(timestamp), throttle.last_call_at.max(timestamp));
        }
    }

    /// The time from which every source has been read. `None` once all sources are exhausted.
    fn get_complete_since(&self) -> Option<Time> {
        self.oldest_read_times.values().copied().max()
    }
}
