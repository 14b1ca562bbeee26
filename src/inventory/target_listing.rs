//! The result of one read of a traffic source.

use rustc_hash::FxHashMap;

use super::registration::TrafficSource;
use crate::model::{Target, TargetHealth, Time};

/// The targets of `traffic_source` and their health, from a read sent at `requested_at`.
pub struct TargetListing<'a> {
    pub traffic_source: &'a TrafficSource,
    pub health: FxHashMap<Target, TargetHealth>,
    pub requested_at: Time,
}

impl TargetListing<'_> {
    /// Returns the key of a Cloud Map instance in `health` under the `native` scheduler, where ECS
    /// uses the task ID as the instance ID.
    pub fn build_instance_target(instance_id: &str) -> Target {
        Target { id: instance_id.into(), port: 0 }
    }
}
