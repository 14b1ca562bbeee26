//! Exponential backoff for placements that had no capacity or no addresses.

use std::collections::BTreeMap;

use crate::model::{Capacity, SubnetId, Time, timing};

/// The capacity and subnet of one RunTask call. If `subnet` is `None`, ECS selects the subnet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placement {
    pub capacity: Capacity,
    pub subnet: Option<SubnetId>,
}

/// The placements in which a service's latest launch failed for lack of capacity or addresses.
#[derive(Clone, Debug, Default)]
pub struct PlacementBackoff(BTreeMap<Placement, PlacementFailure>);

#[derive(Clone, Debug)]
struct PlacementFailure {
    failed_at: Time,
    consecutive_count: u32,
    reason: String,
}

impl PlacementBackoff {
    /// Records a failed launch. A launch whose `sent_at` precedes the previous failure was
    /// concurrent with that launch, and does not extend the backoff.
    pub fn record_failure(&mut self, placement: Placement, reason: &str, sent_at: Time, now: Time) {
        let consecutive_count = match self.0.get(&placement) {
            Some(previous_failure) if sent_at < previous_failure.failed_at => return,
            Some(previous_failure) => previous_failure.consecutive_count.saturating_add(1),
            None => 1,
        };
        let failure =
            PlacementFailure { failed_at: now, consecutive_count, reason: reason.to_owned() };
        self.0.insert(placement, failure);
    }

    /// Clears the backoff of `placement`, unless `sent_at` precedes its latest failure.
    pub fn record_success(&mut self, placement: &Placement, sent_at: Time) {
        if self.0.get(placement).is_some_and(|failure| failure.failed_at <= sent_at) {
            self.0.remove(placement);
        }
    }

    /// Returns when `placement` may be retried, or `None` if its latest launch did not fail.
    /// `is_sole_placement` caps the delay at `MAX_SOLE_PLACEMENT_BACKOFF`.
    pub fn get_retry_time(&self, placement: &Placement, is_sole_placement: bool) -> Option<Time> {
        let failure = self.0.get(placement)?;
        let delay =
            timing::compute_backoff(timing::PLACEMENT_BACKOFF_RANGE, failure.consecutive_count);
        let delay =
            if is_sole_placement { delay.min(timing::MAX_SOLE_PLACEMENT_BACKOFF) } else { delay };
        Some(failure.failed_at + delay)
    }

    /// Returns the earliest retry time after `now` of any placement.
    pub fn get_next_retry_time(&self, now: Time) -> Option<Time> {
        self.0
            .keys()
            .filter_map(|placement| self.get_retry_time(placement, false))
            .filter(|&retry_at| retry_at > now)
            .min()
    }

    pub fn get_latest_reason(&self) -> Option<&str> {
        let latest_failure = self.0.values().max_by_key(|failure| failure.failed_at)?;
        Some(&latest_failure.reason)
    }
}
