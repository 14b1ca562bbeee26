//! `undo`, `restart`, `scale`, `pause`, `resume`, `promote`, `abort` and `delete`. Each applies one
//! rollout event to a service record.

mod command;
mod definitions;
mod execution;
mod prepared;
mod undo;

pub use self::command::RolloutCommand;
pub use self::execution::{prune_service, run_rollout_command};
