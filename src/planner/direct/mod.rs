//! Plans a service whose tasks ecs-roll launches, registers and stops.
//!
//! `compute` runs these steps in order: `replica_targets`, `task_selection`, `launches`, `scale_down`,
//! `registration` and `wait_reason`.

mod allocation;
pub mod compute;
mod constraint_mismatch;
mod launches;
mod orphaned_targets;
mod placement;
pub mod registration;
mod replica_targets;
mod scale_down;
mod task_selection;
pub mod unrecorded;
mod usage;
mod wait_reason;
