//! Mutual exclusion between processes: leases, leader election, and one claim for each service.

mod claim_guard;
mod claim_request;
mod claims;
mod coordinator;
mod heartbeat;
mod leader_election;
mod lease;
mod peers;
mod record_watch;
mod registry;
mod role;

pub use claim_guard::ClaimGuard;
pub use claim_request::ClaimRequest;
pub use claims::{
    AcquiredClaim, acquire_claim, is_reconciliation_required, release_abandoned_claim,
};
pub use coordinator::ClusterCoordinator;
pub use heartbeat::run_heartbeat_loop;
pub use leader_election::{acquire_leadership, hold_leadership};
pub use record_watch::{publish_change_notification, watch_record};
pub use registry::CoordinatorRegistry;
pub use role::Role;
