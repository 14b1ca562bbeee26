//! The observed state of tasks, registrations, resources and quotas, with the time of each
//! observation. This module performs no I/O.

mod address_reuse;
mod assessment;
mod claim;
mod endpoints;
mod launch;
mod placement_backoff;
mod quota_usage;
mod readiness;
mod registration;
mod released_addresses;
mod resources;
mod target_listing;
mod task_failure;
mod task_summary;
mod tasks;
#[cfg(test)]
pub(crate) mod test_tasks;
#[cfg(test)]
mod tests;
mod tracked_task;

pub use assessment::assess_tasks;
pub use claim::{
    build_claim, has_possible_unclaimed_targets, has_unpersisted_intents, mark_persisted,
    resolve_absent_registrations, restore_from_claim,
};
pub use endpoints::{
    build_cloud_map_instance, find_targets, find_undescribed_instance, mirror_registrations,
    resolve_endpoints,
};
pub use launch::{Launch, LaunchState};
pub use placement_backoff::{Placement, PlacementBackoff};
pub use quota_usage::{QuotaConsumer, QuotaKey, QuotaUsage, Usage};
pub use registration::{
    AddressOwner, Registration, RegistrationAction, RegistrationState, TrafficSource,
};
pub use released_addresses::ReleasedAddresses;
pub use resources::Resources;
pub use target_listing::TargetListing;
pub use task_failure::TaskFailure;
pub use task_summary::TaskSummary;
pub use tasks::TaskInventory;
pub use tracked_task::{AddressAssignment, Readiness, StopState, TrackedTask};
