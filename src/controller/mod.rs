//! The control loops, which observe AWS, compute a plan, and send its calls.
//!
//! Each submodule imports only those that precede it here:
//!
//! | Module | Responsibility |
//! |---|---|
//! | `cache` | The observed state: resources, quota usage, and one inventory for each service |
//! | `coordination` | Leases, leader election and claims |
//! | `informer` | The reads that update the cache |
//! | `notifier` | SNS messages |
//! | `reconciler` | For each claimed service, the planning loop and the workers that send writes |
//! | `cluster`, `leader`, `process` | The composition root, whose public type is [`Controller`] |

mod cache;
mod cluster;
mod coordination;
mod informer;
mod leader;
pub mod notifier;
mod process;
mod reconciler;

pub use cache::service_quotas as quotas;
pub use coordination::Role;
pub use process::Controller;
pub use reconciler::{ServiceInspection, emit_rollout_events, one_off, register_pinned_definition};
