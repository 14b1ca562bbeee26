//! Rollouts on the simulator, as a user would describe them. Its checker watches every one.

pub mod harness;
pub mod manifest;
pub mod transcript;
mod ways;

mod alarms;
mod canaries;
mod capacity;
mod checks;
mod commands;
mod denials;
mod healing;
mod instances;
mod launching;
mod native;
mod native_commands;
mod notifications;
mod ordering;
mod ownership;
mod pinning;
mod quotas;
mod rates;
mod reading;
mod rolling;
mod sharing;
mod syncing;
mod traffic;
mod verdicts;
