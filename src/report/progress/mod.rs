//! Output while a command runs: progress bars in a terminal, lines in a pipe, and the controller log.

mod bars;
mod controller_log;
mod log_filter;
mod reporter;
#[cfg(test)]
mod tests;

pub use controller_log::ControllerLog;
pub use reporter::ProgressReporter;
