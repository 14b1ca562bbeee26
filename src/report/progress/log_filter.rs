//! Converts events to log entries, and limits their rate by debouncing and aggregating statuses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::time::Duration;

use itertools::Itertools;

use crate::model::{
    Diagnostic, Event, Phase, ServiceKey, ServiceStatus, Time, WaitReason, seconds,
};
use crate::model::{RolloutOutcome, RolloutTrigger};
use crate::planner::describe_unrecorded_tasks;
use crate::report::format::{format_account_scope, format_count, format_duration};
use crate::report::status_text::{
    format_outcome, format_status, format_user_action_hint, format_wait_reason,
};

/// With more services than this, normal progress is logged only as totals.
const MAX_DETAILED_SERVICES: usize = 12;
/// Minimum duration of a new phase or wait reason before an entry is logged.
const DEBOUNCE_INTERVAL: Duration = seconds(1);
/// The minimum interval between two wait reason entries for one service. The actual interval
/// grows with the rollout's age and with the number of services.
const MIN_LOG_INTERVAL: Duration = seconds(5);
/// Bounds the interval without output. CI systems cancel a job after about 10 minutes of none.
const KEEPALIVE_INTERVAL_RANGE: RangeInclusive<Duration> = seconds(30)..=seconds(300);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    /// Duplicates the progress bars, so a terminal omits the entry unless it has a hint.
    Progress,
    Note,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LogEntry {
    pub level: LogLevel,
    pub service: Option<ServiceKey>,
    pub text: String,
    pub hint: Option<String>,
}

impl LogEntry {
    fn new(level: LogLevel, service: Option<&ServiceKey>, text: impl Into<String>) -> Self {
        Self { level, service: service.cloned(), text: text.into(), hint: None }
    }

    fn from_diagnostic(
        service: Option<&ServiceKey>,
        prefix: &str,
        diagnostic: &Diagnostic,
    ) -> Self {
        let entry =
            Self::new(LogLevel::Warning, service, format!("{prefix}{}", diagnostic.message));
        Self { hint: diagnostic.hint.clone(), ..entry }
    }

    fn from_status(status: &ServiceStatus, now: Time) -> Self {
        let text = format!("{}, {}", status.phase, format_status(status, now));
        Self::new(LogLevel::Progress, Some(&status.key), text)
    }
}

/// Tracks the latest status and the last logged status of each active service.
#[derive(Default)]
pub struct LogFilter {
    /// Set for a controller, which prints no summary. The start and end of every rollout are then
    /// logged, and `finished_services` stays empty.
    is_long_running: bool,
    active_services: BTreeMap<ServiceKey, TrackedService>,
    finished_services: BTreeSet<ServiceKey>,
    checked_at: Time,
    logged_at: Time,
}

struct TrackedService {
    status: ServiceStatus,
    started_at: Time,
    changed_at: Time,
    last_logged_status: Option<(StatusDigest, Time)>,
}

/// The fields of a `ServiceStatus` whose change causes a log entry.
#[derive(Clone, Copy, PartialEq)]
struct StatusDigest {
    phase: Phase,
    wait_label: Option<&'static str>,
    is_waiting_for_user: bool,
}

impl From<&ServiceStatus> for StatusDigest {
    fn from(status: &ServiceStatus) -> Self {
        Self {
            phase: status.phase,
            wait_label: status.wait_reason.as_ref().map(WaitReason::get_label),
            is_waiting_for_user: status.is_waiting_for_user(),
        }
    }
}

/// Whether `status` is shown individually even when other services are aggregated or omitted.
pub fn is_attention_required(status: &ServiceStatus) -> bool {
    status.phase == Phase::RollingBack
        || status.is_waiting_for_user()
        || matches!(
            status.wait_reason,
            Some(
                WaitReason::Backoff { .. }
                    | WaitReason::Capacity { .. }
                    | WaitReason::CrashLoop { .. }
                    | WaitReason::StateTable
                    | WaitReason::UnrecordedTasks { .. }
            )
        )
}

impl LogFilter {
    pub fn new_long_running() -> Self {
        Self { is_long_running: true, ..Self::default() }
    }

    fn is_aggregating(&self) -> bool {
        self.active_services.len() + self.finished_services.len() > MAX_DETAILED_SERVICES
    }

    pub fn iter_active_statuses(&self) -> impl Iterator<Item = &ServiceStatus> {
        self.active_services.values().map(|service| &service.status)
    }

    pub fn process_events(&mut self, now: Time, events: &[Event]) -> Vec<LogEntry> {
        let was_idle = self.active_services.is_empty();
        let mut entries: Vec<LogEntry> =
            events.iter().filter_map(|event| self.process_event(now, event)).collect();
        if now - self.checked_at >= DEBOUNCE_INTERVAL {
            self.checked_at = now;
            entries.extend(self.take_status_changes(now));
            if entries.is_empty() && !was_idle {
                entries.extend(self.build_keepalive_entry(now));
            }
        }
        if !entries.is_empty() || was_idle {
            self.logged_at = now;
        }
        entries
    }

    fn process_event(&mut self, now: Time, event: &Event) -> Option<LogEntry> {
        let build_progress = |service, text| LogEntry::new(LogLevel::Progress, Some(service), text);
        let build_note = |text: String| LogEntry::new(LogLevel::Note, None, text);
        let is_logging_every_rollout = self.is_long_running || !self.is_aggregating();
        Some(match event {
            Event::TargetResolved { account, region, clusters } => {
                build_note(format_account_scope(account, region, clusters))
            }
            Event::ClockStepped => {
                (self.checked_at, self.logged_at) = (now, now);
                return None;
            }
            Event::UnrecordedTasks { service, task_count: task_count @ 1.. } => {
                LogEntry::from_diagnostic(
                    Some(service),
                    "",
                    &describe_unrecorded_tasks(*task_count),
                )
            }
            Event::PreflightWaiting(wait_reason) => build_note(format!(
                "preflight checks: {}",
                format_wait_reason(wait_reason, None, now)
            )),
            Event::RolloutStarted { .. } if !is_logging_every_rollout => return None,
            Event::RolloutStarted { service, trigger: RolloutTrigger::Delete, .. } => {
                build_progress(service, "delete started".to_owned())
            }
            Event::RolloutStarted { service, trigger, revision } => {
                build_progress(service, format!("{trigger} started, revision {revision}"))
            }
            Event::StatusChanged(status) => {
                self.update_status(now, status);
                return None;
            }
            Event::RollbackStarted { service, diagnostic } => {
                LogEntry::from_diagnostic(Some(service), "rolling back: ", diagnostic)
            }
            Event::RolloutFinished { service, outcome, elapsed, .. } => {
                self.mark_finished(service);
                let (_, label) = format_outcome(outcome);
                let text = format!("{label} after {}", format_duration(*elapsed));
                match outcome {
                    RolloutOutcome::Failed { failure } => {
                        let prefix = format!("{text}: ");
                        LogEntry::from_diagnostic(Some(service), &prefix, &failure.diagnostic)
                    }
                    RolloutOutcome::Succeeded if !is_logging_every_rollout => return None,
                    _ => build_progress(service, text),
                }
            }
            Event::Note { service, text } => LogEntry::new(LogLevel::Note, service.as_ref(), text),
            Event::Warning { service, diagnostic } => {
                LogEntry::from_diagnostic(service.as_ref(), "", diagnostic)
            }
            Event::LeadershipChanged { cluster, is_leader: true } => {
                build_note(format!("elected leader of cluster {cluster}"))
            }
            Event::LeadershipChanged { cluster, is_leader: false } => {
                self.active_services.retain(|key, _| key.cluster != *cluster);
                build_note(format!("on standby for cluster {cluster}"))
            }
            Event::ConnectivityChanged { cluster, is_connected: false } => {
                let text = format!("cannot reach the state table for cluster {cluster}");
                LogEntry::new(LogLevel::Warning, None, text)
            }
            Event::ConnectivityChanged { cluster, is_connected: true } => {
                build_note(format!("connected to the state table for cluster {cluster}"))
            }
            Event::TasksLaunched { .. }
            | Event::CallCompleted { .. }
            | Event::BackoffStarted { .. }
            | Event::RateChanged { .. }
            | Event::UnrecordedTasks { .. }
            | Event::Log { .. } => return None,
        })
    }

    fn update_status(&mut self, now: Time, status: &ServiceStatus) {
        if status.is_steady_state() {
            return self.mark_finished(&status.key);
        }
        self.finished_services.remove(&status.key);
        let service =
            self.active_services.entry(status.key.clone()).or_insert_with(|| TrackedService {
                status: status.clone(),
                started_at: now,
                changed_at: now,
                last_logged_status: None,
            });
        if StatusDigest::from(&service.status) != StatusDigest::from(status) {
            service.changed_at = now;
        }
        service.status = status.clone();
    }

    fn mark_finished(&mut self, service: &ServiceKey) {
        if self.active_services.remove(service).is_some() && !self.is_long_running {
            self.finished_services.insert(service.clone());
        }
    }

    /// Returns an entry for each status change that is due at `now`, and marks it as logged.
    fn take_status_changes(&mut self, now: Time) -> Vec<LogEntry> {
        let is_aggregating = self.is_aggregating();
        let interval_multiplier = self.active_services.len().div_ceil(MAX_DETAILED_SERVICES);
        let min_interval =
            MIN_LOG_INTERVAL * u32::try_from(interval_multiplier).unwrap_or(u32::MAX);
        let is_due = |service: &&mut TrackedService| {
            let status = &service.status;
            let has_change = service.last_logged_status.is_none_or(|(logged_digest, logged_at)| {
                let interval = min_interval.max((now - service.started_at) / 10);
                let is_urgent = logged_digest.phase != status.phase || status.is_waiting_for_user();
                logged_digest != StatusDigest::from(status)
                    && (is_urgent || now - logged_at >= interval)
            });
            has_change
                && now - service.changed_at >= DEBOUNCE_INTERVAL
                && (!is_aggregating || is_attention_required(status))
        };
        let take_entry = |service: &mut TrackedService| {
            let status = &service.status;
            service.last_logged_status = Some((status.into(), now));
            LogEntry { hint: format_user_action_hint(status), ..LogEntry::from_status(status, now) }
        };
        let due_services = self.active_services.values_mut().filter(is_due);
        due_services.take(MAX_DETAILED_SERVICES).map(take_entry).collect()
    }

    fn build_keepalive_entry(&self, now: Time) -> Option<LogEntry> {
        let longest_rollout_age =
            now - self.active_services.values().map(|service| service.started_at).min()?;
        let (min_interval, max_interval) = KEEPALIVE_INTERVAL_RANGE.into_inner();
        if now - self.logged_at < (longest_rollout_age / 5).clamp(min_interval, max_interval) {
            return None;
        }
        Some(match self.iter_active_statuses().exactly_one() {
            Ok(status) => LogEntry::from_status(status, now),
            Err(_) => LogEntry::new(LogLevel::Progress, None, self.format_totals()),
        })
    }

    /// Formats the service and task counts and the three most common wait reasons, such as
    /// `3 done, 197 services in progress with 612/1000 ready; waits: fargate.launch (190), …`.
    pub fn format_totals(&self) -> String {
        let sum_counts = |get_count: fn(&ServiceStatus) -> u32| {
            self.iter_active_statuses().map(get_count).map(u64::from).sum::<u64>()
        };
        let finished_text = match self.finished_services.len() {
            0 => String::new(),
            finished_count => format!("{finished_count} done, "),
        };
        let totals_text = format!(
            "{finished_text}{} in progress with {}/{} ready",
            format_count(self.active_services.len(), "service"),
            sum_counts(|status| status.tasks.ready_count),
            sum_counts(|status| status.replicas),
        );
        let top_reasons = (self.iter_active_statuses())
            .filter_map(|status| status.wait_reason.as_ref())
            .counts_by(WaitReason::get_label)
            .into_iter()
            .sorted_by_key(|&(label, service_count)| (Reverse(service_count), label))
            .take(3)
            .map(|(label, service_count)| format!("{label} ({service_count})"))
            .join(", ");
        if top_reasons.is_empty() {
            totals_text
        } else {
            format!("{totals_text}; waits: {top_reasons}")
        }
    }
}
