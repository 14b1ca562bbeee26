//! The state transitions of a task, from placement to expiry.

pub mod health;
pub mod provision;
pub mod start;
pub mod stop;
pub mod transitions;
pub mod update;
