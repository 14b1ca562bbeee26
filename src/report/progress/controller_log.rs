//! The log of the `controller` command.

use super::log_filter::{LogEntry, LogFilter, LogLevel};
use crate::model::{Event, Time};

/// Emits each entry of a `LogFilter` as a `tracing` event.
pub struct ControllerLog(LogFilter);

impl Default for ControllerLog {
    fn default() -> Self {
        Self(LogFilter::new_long_running())
    }
}

impl ControllerLog {
    pub fn handle_events(&mut self, now: Time, events: &[Event]) {
        for LogEntry { level, service, text, hint } in self.0.process_events(now, events) {
            let service = service.as_ref().map(tracing::field::display);
            match level {
                LogLevel::Warning => tracing::warn!(service, hint, "{text}"),
                LogLevel::Note | LogLevel::Progress => tracing::info!(service, hint, "{text}"),
            }
        }
    }
}
