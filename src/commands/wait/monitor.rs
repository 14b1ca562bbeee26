//! Waits for a command's rollouts, and reconciles a service if no other process owns it.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::rc::Rc;

use futures::future::join_all;
use futures::{FutureExt, select_biased};
use itertools::Itertools;

use super::generation_id::GenerationId;
use super::notification::run_notification_loop;
use super::options::{WaitCondition, WaitOptions};
use super::outcome::{build_unfinished_outcome, evaluate_outcome};
use super::reports::ServiceReports;
use super::status::update_status;
use crate::commands::result::{CommandReport, ServiceOutcome};
use crate::controller::{Controller, emit_rollout_events};
use crate::model::{
    ClusterName, Diagnostic, Event, RolloutOutcome, Scheduler, ServiceKey, Time, timing,
};
use crate::rollout::ServiceRecord;
use crate::store::SERVICES;

const RECORD_REMOVED_MESSAGE: &str = "the service record was deleted from the state table";

/// Waits for the rollouts of one command.
pub struct RolloutMonitor {
    pub controller: Rc<Controller>,
    pub reports: ServiceReports,
    wait_condition: WaitCondition,
    /// The time at which `--timeout` elapses.
    deadline: Time,
    /// The generations that have met `--wait serving`.
    serving_generations: RefCell<BTreeMap<ServiceKey, GenerationId>>,
    /// The services for which `--wait none` is raised to `--wait serving`.
    required_services: RefCell<BTreeSet<ServiceKey>>,
}

impl RolloutMonitor {
    pub fn new(controller: Rc<Controller>, wait_options: WaitOptions) -> RolloutMonitor {
        let started_at = controller.cx.now();
        RolloutMonitor {
            reports: ServiceReports::new(controller.clone(), started_at),
            controller,
            wait_condition: wait_options.condition,
            deadline: wait_options.timeout.map_or(Time::NEVER, |timeout| started_at + timeout),
            serving_generations: RefCell::default(),
            required_services: RefCell::default(),
        }
    }

    /// Raises the wait condition of every service in `reports` to at least `Serving`.
    pub fn require_serving(&self) {
        self.required_services.replace(self.reports.list_services());
    }

    fn get_wait_condition(&self, key: &ServiceKey) -> WaitCondition {
        match self.wait_condition {
            WaitCondition::None if self.required_services.borrow().contains(key) => {
                WaitCondition::Serving
            }
            condition => condition,
        }
    }

    /// Emits the account, Region and `clusters` that the command modifies.
    pub fn emit_target<'a>(&self, clusters: impl Iterator<Item = &'a ClusterName>) {
        let cx = &self.controller.cx;
        cx.emit_event(Event::TargetResolved {
            account: self.controller.identity.account.clone(),
            region: cx.get_region().to_owned(),
            clusters: clusters.unique().sorted().cloned().collect(),
        });
    }

    /// Fails if the command would exit before the end of a rollout that requires a controller, and
    /// the service's cluster has no live controller.
    pub async fn check_controller_running<'a>(
        &self,
        services: impl Iterator<Item = (&'a ServiceKey, Scheduler)>,
    ) -> Result<(), Diagnostic> {
        if self.wait_condition == WaitCondition::Done {
            return Ok(());
        }
        let services =
            services.filter(|(_, scheduler)| scheduler.get_capabilities().requires_controller);
        for cluster in services.map(|(key, _)| &key.cluster).unique() {
            if !self.controller.has_live_controller(cluster).await? {
                let message = format!(
                    "no controller is running in {cluster}, so no process would finish a `direct` \
                     rollout after this command exits"
                );
                return Err(Diagnostic::from_invalid_input(message).with_hint(format!(
                    "use `--wait done`, or start `ecs-roll controller --cluster {cluster}`"
                )));
            }
        }
        Ok(())
    }

    /// Runs `future`, and then rechecks the serving rollouts. Breaks with `TimedOut` at `deadline`,
    /// or with `Interrupted` on an interrupt.
    pub async fn run_with_timeout<T>(
        &self,
        future: impl Future<Output = T>,
    ) -> ControlFlow<ServiceOutcome, T> {
        let cx = &self.controller.cx;
        let run_and_recheck = async {
            let output = future.await;
            while self.recheck_serving_rollouts().await {}
            output
        };
        match cx.run_until_interrupted(cx.run_with_deadline(self.deadline, run_and_recheck)).await {
            Some(Some(output)) => ControlFlow::Continue(output),
            Some(None) => ControlFlow::Break(ServiceOutcome::TimedOut),
            None => ControlFlow::Break(ServiceOutcome::Interrupted),
        }
    }

    /// Rechecks the serving rollouts, then returns the first service that is not available.
    pub async fn find_unavailable_service(&self) -> Option<ServiceKey> {
        while self.recheck_serving_rollouts().await {}
        self.reports.find_unavailable_service()
    }

    /// Reads the record of each of `serving_generations` again, because a rollback may have started
    /// while the command waited for other services. Returns whether any generation is no longer
    /// serving.
    async fn recheck_serving_rollouts(&self) -> bool {
        if self.reports.count_services() == 1 {
            return false;
        }
        let generations = self.serving_generations.take();
        let previous_count = generations.len();
        join_all(generations.into_iter().map(|(key, id)| self.recheck_serving_rollout(key, id)))
            .await;
        self.serving_generations.borrow().len() < previous_count
    }

    /// Waits for the final outcome of `generation_id` if it no longer meets `--wait serving`.
    async fn recheck_serving_rollout(&self, key: ServiceKey, generation_id: GenerationId) {
        let record = match SERVICES.get_value(&self.controller.cx, &key.cluster, &key.name).await {
            Ok(Some(record)) if generation_id.is_in_history_of(&record.value) => record.value,
            Ok(_) => {
                return self.reports.set_failure(&key, Diagnostic::new(RECORD_REMOVED_MESSAGE));
            }
            Err(diagnostic) => return self.reports.set_failure(&key, diagnostic),
        };
        let generation = generation_id.number;
        let outcome = evaluate_outcome(&record, generation, self.get_wait_condition(&key), false);
        if outcome == Some(ServiceOutcome::Serving) {
            self.serving_generations.borrow_mut().insert(key, generation_id);
            return;
        }
        self.reports.reopen_report(&key);
        self.reports.set_outcome(&key, self.wait_for_rollout(record, generation, false).await);
    }

    /// Waits until `generation` of `record` meets the wait condition, and requests the service's
    /// claim meanwhile. With `stops_at_pause`, a canary pause that requires `promote` also ends the
    /// wait.
    pub async fn wait_for_rollout(
        &self,
        record: ServiceRecord,
        generation: u64,
        stops_at_pause: bool,
    ) -> ServiceOutcome {
        let (controller, key) = (&self.controller, record.key.clone());
        let cx = &controller.cx;
        let revision_number = record
            .find_revision(&record.current_rollout.desired_state.revision)
            .map(|revision| revision.number);
        self.reports.update_report(&key, |report| report.revision = revision_number);
        emit_rollout_events(cx, None, &record);
        if self.get_wait_condition(&key) == WaitCondition::None
            && record.scheduler.get_capabilities().requires_controller
        {
            let publish_result = controller.publish_change_notification(&key).await;
            return publish_result
                .map_or_else(ServiceOutcome::from_error, |()| ServiceOutcome::Accepted);
        }
        controller.request_claim(&key);
        let mut last_rollout = record.current_rollout.clone();
        let generation_id = GenerationId::new(&record, generation);
        let evaluate_record = |record: Option<&ServiceRecord>, local_status| {
            let Some(record) = record.filter(|record| generation_id.is_in_history_of(record))
            else {
                return Some(ServiceOutcome::from_error(Diagnostic::new(RECORD_REMOVED_MESSAGE)));
            };
            if record.current_rollout != last_rollout {
                if record.current_rollout.generation == generation {
                    emit_rollout_events(cx, Some(&last_rollout), record);
                }
                last_rollout = record.current_rollout.clone();
            }
            update_status(controller, &self.reports, record, generation, local_status);
            evaluate_outcome(record, generation, self.get_wait_condition(&key), stops_at_pause)
                .or_else(|| {
                    let error = controller.get_reconcile_error(&key)?;
                    Some(build_unfinished_outcome(error, controller.get_service_status(&key)))
                })
        };
        let outcome = select_biased! {
            () = run_notification_loop(controller, &key, generation).fuse() => {
                ServiceOutcome::Interrupted
            }
            watch_result = controller.watch_record(&key, Some(record), evaluate_record).fuse() => {
                watch_result.unwrap_or_else(ServiceOutcome::from_error)
            }
            error = cx.wait_for_credential_failure(timing::CREDENTIAL_FAILURE_TIMEOUT).fuse() => {
                build_unfinished_outcome(error.into(), controller.get_service_status(&key))
            }
        };
        if last_rollout.generation == generation {
            self.reports.update_report(&key, |report| report.notes.append(&mut last_rollout.notes));
        }
        if outcome == ServiceOutcome::Serving {
            self.serving_generations.borrow_mut().insert(key.clone(), generation_id);
        }
        let is_superseded =
            matches!(outcome, ServiceOutcome::Finished(RolloutOutcome::Superseded { .. }));
        if is_superseded || !controller.is_reconciling(&key) {
            controller.cancel_claim_request(&key);
        } else if last_rollout.get_outcome().is_some() {
            // The final status comes from the first plan after the outcome was written.
            let deadline = cx.now() + timing::MIN_POLL_INTERVAL;
            cx.run_with_deadline(deadline, controller.wait_for_current_plan(&key)).await;
        }
        outcome
    }

    /// Shuts the controller down and returns the report. Services without an outcome get
    /// `unfinished_outcome`, which defaults to `Interrupted`.
    pub async fn finish_command(self, unfinished_outcome: Option<ServiceOutcome>) -> CommandReport {
        self.reports
            .finish_open_reports(&unfinished_outcome.unwrap_or(ServiceOutcome::Interrupted));
        self.controller.shut_down().await;
        self.reports.into_command_report()
    }
}
