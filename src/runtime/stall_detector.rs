//! Detects a wait that cannot end in the sandbox, which runs only one command at a time.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Diagnostic, Event, ServiceKey, ServiceStatus, Time, WaitReason, seconds};

/// Allows a `promote` or `resume` that was just written to take effect before a stall is reported.
const BLOCKED_TIMEOUT: Duration = seconds(10);
/// The maximum simulated duration of a command, measured from `timeout_started_at`.
const MAX_ROLLOUT_HOURS: u32 = 12;

pub struct StallDetector {
    active_services: BTreeMap<ServiceKey, ServiceStatus>,
    /// The time since which `is_blocked` has been continuously true.
    blocked_since: Option<Time>,
    /// The start of the command, or the end of its latest bake or timed canary pause.
    timeout_started_at: Time,
}

impl StallDetector {
    pub fn new(now: Time) -> Self {
        Self { active_services: BTreeMap::new(), blocked_since: None, timeout_started_at: now }
    }

    /// Processes `events`, and returns a diagnostic if the command must be interrupted at `now`.
    pub fn detect_stall(&mut self, now: Time, events: &[Event]) -> Option<Diagnostic> {
        for event in events {
            match event {
                Event::StatusChanged(status) if status.is_steady_state() => {
                    self.active_services.remove(&status.key);
                }
                Event::StatusChanged(status) => {
                    if let Some(
                        WaitReason::Bake { until } | WaitReason::Canary { until: Some(until), .. },
                    ) = status.wait_reason
                    {
                        self.timeout_started_at = self.timeout_started_at.max(until);
                    }
                    self.active_services.insert(status.key.clone(), status.clone());
                }
                Event::RolloutFinished { service, .. } => {
                    self.active_services.remove(service);
                }
                _ => continue,
            }
            self.blocked_since = self.is_blocked().then(|| self.blocked_since.unwrap_or(now));
        }
        let reason = if self.blocked_since.is_some_and(|since| now - since >= BLOCKED_TIMEOUT) {
            "the rollout requires `promote` or `resume`, and the sandbox runs one command at a time"
                .to_owned()
        } else if now - self.timeout_started_at >= seconds(MAX_ROLLOUT_HOURS * 3600) {
            format!("the command did not finish within {MAX_ROLLOUT_HOURS} simulated hours")
        } else {
            return None;
        };
        Some(Diagnostic::new(format!("stopped waiting: {reason}")))
    }

    /// Whether one active service waits for a user, and every other for a user or a dependency.
    fn is_blocked(&self) -> bool {
        let is_service_blocked = |status: &ServiceStatus| {
            status.is_waiting_for_user()
                || matches!(status.wait_reason, Some(WaitReason::Dependency { .. }))
        };
        self.active_services.values().all(is_service_blocked)
            && self.active_services.values().any(ServiceStatus::is_waiting_for_user)
    }
}
