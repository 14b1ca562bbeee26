//! Waits for the rollouts that a command starts, and collects their outcomes.

mod generation_id;
mod monitor;
mod notification;
mod options;
mod outcome;
mod reports;
mod status;

pub use self::monitor::RolloutMonitor;
pub use self::options::{WaitCondition, WaitOptions};
pub use self::status::report_registration_delay;
