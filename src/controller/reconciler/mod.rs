//! Reconciles one claimed service.
//!
//! `ServiceReconciler` composes these parts, each of which uses only those above it:
//!
//! | Part | Owns |
//! |---|---|
//! | `SchedulerBackend` | What differs between the direct and the native scheduler |
//! | `PlanCache` | The latest plan's pending actions, and the progress timer |
//! | `WorkerPool` | The running workers, their retry delays, and the writes in flight |
//! | `ClaimWriter` | The claim item, with the intents that precede each write |
//! | `RecordWriter` | Reads and conditional writes of the record |
//!
//! A worker first waits for its permit, and only then takes an action from the latest plan.

mod admission_delay;
mod claim_writer;
mod inspection;
mod launch_feedback;
pub mod one_off;
mod pending_actions;
mod plan_cache;
mod planning;
mod record_writer;
mod recovery;
mod rollout_events;
mod scheduler_backend;
mod service;
mod worker_pool;
mod workers;

pub use inspection::{ServiceInspection, inspect_services};
pub use record_writer::RecordWriter;
pub use rollout_events::emit_rollout_events;
pub use service::{ReconcilerDependencies, ServiceReconciler};
pub use workers::register_pinned_definition;
