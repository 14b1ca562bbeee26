//! The stored state of a service, and the pure state machine that modifies it.
//!
//! Outside this module a [`ServiceRecord`] is read-only. [`create_record`] builds generation 1, and
//! every later change is a [`RolloutEvent`] passed to [`apply_event`].

mod claim;
mod event;
mod generation;
mod record;
mod rejection;
mod request;
mod revision;
mod revision_list;
mod sync;
#[cfg(test)]
pub mod test_records;
#[cfg(test)]
mod tests;
mod transition;

pub use claim::{Claim, LaunchIntent, PreDeployRun};
pub use event::{Baseline, RequestMetadata, RolloutEvent, RolloutRequest};
pub use generation::{
    DependencyRef, DeploymentRef, DesiredState, HistoryEntry, Rollout, RolloutState,
};
pub use record::{RecordData, ServiceRecord};
pub use rejection::{RejectedEvent, RejectionReason, check_not_deleted};
pub use request::create_record;
pub use revision::{DefinitionRef, Revision};
pub use sync::{MAX_SYNC_ENTRIES, ManifestOrigin, SyncEntry, SyncHistory, SyncedManifest};
pub use transition::{apply_event, apply_events};
