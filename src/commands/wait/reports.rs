//! Accumulates the report of each service of a command.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use itertools::Itertools;

use crate::commands::result::{CommandReport, ServiceOutcome, ServiceReport};
use crate::controller::Controller;
use crate::model::{Diagnostic, Scheduler, ServiceKey, ServiceStatus, TaskCounts, Time};

struct ReportEntry {
    report: ServiceReport,
    /// Whether `report.outcome` has been set.
    is_finished: bool,
}

/// The reports are updated as rollouts progress, so that they survive a timeout or an interrupt.
pub struct ServiceReports {
    controller: Rc<Controller>,
    started_at: Time,
    entries: RefCell<BTreeMap<ServiceKey, ReportEntry>>,
}

impl ServiceReports {
    pub fn new(controller: Rc<Controller>, started_at: Time) -> ServiceReports {
        ServiceReports { controller, started_at, entries: RefCell::default() }
    }

    pub fn add_service(&self, key: &ServiceKey, scheduler: Scheduler) {
        let report = ServiceReport::new_interrupted(key, scheduler);
        self.entries.borrow_mut().insert(key.clone(), ReportEntry { report, is_finished: false });
    }

    pub fn count_services(&self) -> usize {
        self.entries.borrow().len()
    }

    pub fn list_services(&self) -> BTreeSet<ServiceKey> {
        self.entries.borrow().keys().cloned().collect()
    }

    pub fn get_status(&self, key: &ServiceKey) -> Option<ServiceStatus> {
        self.entries.borrow().get(key)?.report.status.clone()
    }

    pub fn update_report(&self, key: &ServiceKey, apply_update: impl FnOnce(&mut ServiceReport)) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(key) {
            apply_update(&mut entry.report);
        }
    }

    /// Finishes the report of `key` with `outcome`, the elapsed time and the latest local status.
    pub fn set_outcome(&self, key: &ServiceKey, outcome: ServiceOutcome) {
        if let Some(ReportEntry { report, is_finished }) = self.entries.borrow_mut().get_mut(key) {
            let local_status = self
                .controller
                .get_service_status(key)
                .filter(|_| self.controller.is_reconciling(key));
            report.status = local_status.or(report.status.take());
            report.outcome = outcome;
            report.elapsed = self.controller.cx.now() - self.started_at;
            *is_finished = true;
        }
    }

    pub fn set_failure(&self, key: &ServiceKey, diagnostic: Diagnostic) {
        self.set_outcome(key, ServiceOutcome::from_error(diagnostic));
    }

    /// Marks the report of `key` as unfinished, so that a timeout or an interrupt replaces its
    /// outcome.
    pub fn reopen_report(&self, key: &ServiceKey) {
        if let Some(entry) = self.entries.borrow_mut().get_mut(key) {
            entry.is_finished = false;
        }
    }

    /// Sets `outcome` on every unfinished report.
    pub fn finish_open_reports(&self, outcome: &ServiceOutcome) {
        let open_keys = (self.entries.borrow().iter())
            .filter(|(_, entry)| !entry.is_finished)
            .map(|(key, _)| key.clone())
            .collect_vec();
        for key in open_keys {
            self.set_outcome(&key, outcome.clone());
        }
    }

    /// The first service whose outcome does not show that it is available.
    pub fn find_unavailable_service(&self) -> Option<ServiceKey> {
        let entries = self.entries.borrow();
        let entry = entries.values().find(|entry| !entry.report.outcome.is_available())?;
        Some(entry.report.key.clone())
    }

    pub fn into_command_report(self) -> CommandReport {
        let services = self.entries.take().into_values().map(|entry| entry.report).collect_vec();
        let needs_controller = |report: &&ServiceReport| {
            report.scheduler.get_capabilities().requires_controller
                && report
                    .status
                    .as_ref()
                    .is_some_and(|status| status.tasks != TaskCounts::default())
        };
        let clusters_without_controller = services
            .iter()
            .filter(needs_controller)
            .map(|report| &report.key.cluster)
            .unique()
            .filter(|cluster| !self.controller.has_recent_controller_heartbeat(cluster))
            .cloned()
            .collect();
        CommandReport { services, clusters_without_controller }
    }
}
