//! The state of one seed's run, and the commands that it starts.

use std::collections::BTreeMap;
use std::time::Duration;

use ecs_roll::commands::{
    self, ApplyRequest, RolloutCommand, ServiceSelection, WaitCondition, WaitOptions,
};
use ecs_roll::model::api::Item;
use ecs_roll::model::{AccountSpec, Diagnostic, ServiceKey, Time};
use ecs_roll::rollout::ServiceRecord;
use ecs_roll::sim::{InjectedFault, Pid, ProcessHandle, ProcessOptions, Simulation};
use fastrand::Rng;

use super::issued_command::{IssuedCommand, RequestedChange};
use super::repository::Repository;
use super::service_set::{LABEL, MAX_REPLICAS, Service, ServiceSet, draw_bool, draw_choice};
use crate::scenarios::harness::CommandHandle;
use crate::scenarios::manifest::CLUSTER;

pub const SKEWED_CLOCK: &str = "SkewedClock";

pub const TWO_CONTROLLERS: &str = "TwoControllers";

/// Maximum age of the observations behind a call when AWS applies it: an observation is valid for
/// 20 s and a plan for 1 s, a stale read lags by up to 5 s, and a late request takes up to 9 s.
pub const MAX_OBSERVATION_LAG: Duration = Duration::from_secs(36);

/// The number of times that each action or fault occurred during an unfinished rollout.
pub type HitCounts = BTreeMap<String, u64>;

/// `Err` describes the violated invariant.
pub type CheckResult = Result<(), String>;

pub struct CampaignRun {
    pub rng: Rng,
    pub simulation: Simulation,
    pub service_set: ServiceSet,
    pub commands: Vec<IssuedCommand>,
    pub controllers: Vec<ProcessHandle<Result<(), Diagnostic>>>,
    pub release_count: u32,
    /// The time at which to clear each injected fault.
    pub fault_expirations: Vec<(Time, InjectedFault)>,
    /// The time at which to rerun the last `apply`, as a pipeline retry.
    pub retry_at: Time,
    /// The time at which the last paused process resumes.
    pub paused_until: Time,
    /// Whether a resource that a revision needs has been deleted, so that recovery needs a new
    /// `apply`.
    pub has_lost_resources: bool,
    pub has_changed_registrations: bool,
    /// Whether the state table has been restored or deleted.
    pub has_lost_state: bool,
    pub backup: Vec<Item>,
    pub repository: Repository,
    pub rename: Option<Rename>,
    pub hit_counts: HitCounts,
    pub fault_counts: BTreeMap<InjectedFault, u64>,
    /// The start of the current simulated second, and the number of steps since then.
    pub step_window: (Time, u32),
    /// The timestamped log of actions. `None` unless the run is traced.
    pub notes: Option<Vec<(Time, String)>>,
    pub pids: Vec<Pid>,
    pub interrupted_pids: Vec<Pid>,
}

pub struct Rename {
    pub old_key: ServiceKey,
    pub new_key: ServiceKey,
    /// Whether `new_key` has ever been available. The simulator verifies each record that states
    /// this.
    pub has_replacement_served: bool,
}

impl CampaignRun {
    pub fn new(seed: u64, is_traced: bool) -> CampaignRun {
        let mut rng = Rng::with_seed(seed);
        let mut service_set = ServiceSet::draw_services(&mut rng);
        let mut simulation = Simulation::new(service_set.draw_account(&mut rng));
        simulation.account.set_max_observation_lag(MAX_OBSERVATION_LAG);
        if is_traced {
            simulation.record_calls();
        } else {
            simulation.stream_events(|_, _, _| {});
        }
        CampaignRun {
            rng,
            simulation,
            service_set,
            commands: Vec::new(),
            controllers: Vec::new(),
            release_count: 1,
            fault_expirations: Vec::new(),
            retry_at: Time::NEVER,
            paused_until: Time::EPOCH,
            has_lost_resources: false,
            has_changed_registrations: false,
            has_lost_state: false,
            backup: Vec::new(),
            repository: Repository::default(),
            rename: None,
            hit_counts: HitCounts::new(),
            fault_counts: BTreeMap::new(),
            step_window: (Time::EPOCH, 0),
            notes: is_traced.then(Vec::new),
            pids: Vec::new(),
            interrupted_pids: Vec::new(),
        }
    }

    pub fn record_hit(&mut self, name: String, hit_count: u64) {
        *self.hit_counts.entry(name).or_default() += hit_count;
    }

    pub fn record_note(&mut self, format_note: impl FnOnce() -> String) {
        if let Some(notes) = &mut self.notes {
            notes.push((self.simulation.now(), format_note()));
        }
    }

    pub fn iter_records(&self) -> impl Iterator<Item = &ServiceRecord> {
        let renamed_keys = self.rename.iter().map(|rename| &rename.old_key);
        let keys = self.service_set.services.iter().map(|service| &service.key).chain(renamed_keys);
        keys.filter_map(|key| self.simulation.account.get_record(key))
    }

    pub fn has_unfinished_rollout(&self) -> bool {
        self.iter_records().any(|record| record.current_rollout.get_outcome().is_none())
    }

    pub fn list_running_processes(&self) -> Vec<Pid> {
        self.pids.iter().copied().filter(|pid| self.simulation.is_running(*pid)).collect()
    }

    pub fn has_controller(&self) -> bool {
        self.controllers.iter().any(|controller| self.simulation.is_running(controller.pid))
    }

    /// Draws a clock skew within the five minutes that AWS accepts in a request signature.
    fn draw_process_options(&mut self) -> ProcessOptions {
        let is_skewed = draw_bool(&mut self.rng, 20);
        if is_skewed && self.has_unfinished_rollout() {
            self.record_hit(SKEWED_CLOCK.into(), 1);
        }
        let clock_skew_seconds = if is_skewed { self.rng.i32(-280..=280) } else { 0 };
        self.record_note(|| format!("  with a clock {clock_skew_seconds} s ahead:"));
        ProcessOptions { clock_skew_seconds, ..ProcessOptions::default() }
    }

    pub fn start_controller(&mut self) {
        if self.has_controller() && self.has_unfinished_rollout() {
            self.record_hit(TWO_CONTROLLERS.into(), 1);
        }
        self.simulation
            .account
            .provision_resources(&self.service_set.load_specs(), &AccountSpec::default());
        let (options, manifests) = (self.draw_process_options(), self.repository.create_checkout());
        let process = self.simulation.start_process_with_options(options, |cx| {
            commands::run_controller(cx, vec![CLUSTER.into()], manifests)
        });
        self.record_note(|| format!("  {:?} is a controller", process.pid));
        self.pids.push(process.pid);
        self.controllers.push(process);
    }

    pub fn start_apply(&mut self, condition: WaitCondition) {
        let services = self.service_set.load_specs();
        self.simulation.account.provision_resources(&services, &AccountSpec::default());
        let (options, wait_options) =
            (self.draw_process_options(), WaitOptions { condition, timeout: None });
        let prune_labels =
            self.rename.as_ref().map(|_| [(LABEL.0.to_owned(), LABEL.1.to_owned())].into());
        let request = ApplyRequest { services, prune_labels, ..ApplyRequest::default() };
        let process = self.simulation.start_process_with_options(options, move |cx| {
            commands::apply_manifests(cx, request, wait_options)
        });
        let requests = self.service_set.services.iter().map(|service| {
            (
                service.key.clone(),
                RequestedChange::Release {
                    image: service.image.clone(),
                    replicas: service.replicas,
                },
            )
        });
        let pruned_requests = self.rename.iter().map(|rename| {
            (rename.old_key.clone(), RequestedChange::RolloutCommand(RolloutCommand::Delete))
        });
        self.track_command(process, requests.chain(pruned_requests).collect());
        let service_descriptions: Vec<_> = self
            .service_set
            .services
            .iter()
            .filter(|_| self.notes.is_some())
            .map(Service::format_description)
            .collect();
        self.record_note(|| {
            format!("    until {condition:?}: {}", service_descriptions.join("\n             "))
        });
    }

    pub fn start_rollout_command(&mut self, index: usize, rollout_command: RolloutCommand) {
        self.start_service_rollout_command(
            self.service_set.services[index].key.clone(),
            rollout_command,
        );
    }

    pub fn start_service_rollout_command(
        &mut self,
        key: ServiceKey,
        rollout_command: RolloutCommand,
    ) {
        let options = self.draw_process_options();
        let selection = ServiceSelection { names: vec![key.to_string()], clusters: Vec::new() };
        let process = self.simulation.start_process_with_options(options, move |cx| {
            commands::run_rollout_command(cx, selection, rollout_command, WaitOptions::default())
        });
        self.track_command(process, vec![(key, RequestedChange::RolloutCommand(rollout_command))]);
    }

    pub fn track_command(
        &mut self,
        process: CommandHandle,
        requests: Vec<(ServiceKey, RequestedChange)>,
    ) {
        self.record_note(|| format!("  {:?} requests {requests:?}", process.pid));
        self.pids.push(process.pid);
        let started_at = self.simulation.now();
        self.commands.push(IssuedCommand {
            process,
            requests,
            started_at,
            ended_at: None,
            failure: None,
        });
    }

    pub fn start_release(&mut self, index: usize, image_name: &str) {
        let should_include_other_services = draw_bool(&mut self.rng, 40);
        let first_name = self.service_set.services[0].get_name().to_owned();
        for (service_index, service) in self.service_set.services.iter_mut().enumerate() {
            if service_index == index || should_include_other_services {
                self.release_count += 1;
                service.image = format!(
                    "{}:{}",
                    if service_index == index { image_name } else { "app" },
                    self.release_count
                );
                if draw_bool(&mut self.rng, 25) {
                    service.replicas = self.rng.u32(1..=MAX_REPLICAS);
                }
                service.draw_policy(&mut self.rng, (service_index > 0).then_some(&first_name));
            }
        }
        let has_controller = self.has_controller();
        let condition = draw_choice(
            &mut self.rng,
            &[
                WaitCondition::Done,
                WaitCondition::Done,
                WaitCondition::Serving,
                WaitCondition::None,
            ],
        );
        self.start_apply(if has_controller { condition } else { WaitCondition::Done });
    }
}
