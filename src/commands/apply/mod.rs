//! `apply` and `plan`. Both run the preflight reads and checks; `apply` then persists the requests
//! and waits for their rollouts.

mod canary_preview;
mod checks;
mod cluster_services;
mod command;
mod intent;
mod moved_tags;
mod other_clusters;
mod preflight;
mod preview;
mod quota_check;
mod record_update;
mod request;
mod snapshot;
mod submission_order;
mod submit;
mod tags;

pub use self::canary_preview::CanaryStepPreview;
pub(super) use self::checks::{check_cluster_exists, check_dropped_registrations};
pub use self::command::apply_manifests;
pub(super) use self::preflight::run_preflight;
pub use self::preview::{Preview, ServicePreview, preview_apply};
pub use self::request::ApplyRequest;
pub use self::snapshot::AccountSnapshot;
pub(super) use self::submit::{SubmissionOutcome, Submitter};
pub use self::tags::TagLookup;
