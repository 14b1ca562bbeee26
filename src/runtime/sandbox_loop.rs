//! The event loop of `--sandbox`: virtual time, and a simulated account stored in a directory.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::event_loop::{BoxedCommand, EventLoop, MAX_SLEEP};
use super::stall_detector::StallDetector;
use crate::manifest::Manifests;
use crate::model::api::DescribeClusters;
use crate::model::{AccountSpec, Cluster, ClusterName, Diagnostic, Event, Time, seconds};
use crate::sim::{Pid, ProcessOptions, Sandbox, Simulation};

/// The maximum advance of virtual time per iteration, so that event handlers run at least this often.
const MAX_VIRTUAL_STEP: Duration = seconds(1);
/// The virtual time within which a stalled command must exit after it is interrupted.
const SHUTDOWN_TIMEOUT: Duration = seconds(3600);

pub struct SandboxEventLoop {
    sandbox: Sandbox,
    simulation: Simulation,
    account_spec: AccountSpec,
    running_pid: Option<Pid>,
    clock_mode: ClockMode,
    reported_violation_count: usize,
}

enum ClockMode {
    Virtual(StallDetector),
    /// Virtual time, after the `StallDetector` caused the command to be interrupted.
    Stalled {
        interrupted_at: Time,
    },
    /// Simulated time follows the host clock: it was `origin` at `host_origin`.
    Real {
        origin: Time,
        host_origin: Instant,
    },
}

impl SandboxEventLoop {
    pub fn open_directory(
        directory: &Path,
        region: Option<String>,
        manifests: &Manifests,
    ) -> Result<Self, Diagnostic> {
        let (sandbox, mut account) = Sandbox::open(directory)?;
        let desired_account = AccountSpec { region: region.clone(), ..manifests.account.clone() };
        account.provision_resources(&manifests.services, &desired_account);
        let has_different_id = desired_account.id.is_some_and(|id| id != account.get_id());
        if has_different_id || region.is_some_and(|region| region != account.get_region()) {
            let (id, region) = (account.get_id(), account.get_region());
            let message =
                format!("the sandbox in {} is account {id}, {region}", directory.display());
            return Err(Diagnostic::from_invalid_input(message).with_hint(
                "pass --sandbox=DIR with a new directory to simulate another account or Region",
            ));
        }
        Ok(Self {
            sandbox,
            clock_mode: ClockMode::Virtual(StallDetector::new(account.now())),
            simulation: Simulation::new(account),
            account_spec: manifests.account.clone(),
            running_pid: None,
            reported_violation_count: 0,
        })
    }

    /// Returns a warning for each invariant violation recorded since the previous call.
    fn take_new_violations(&mut self) -> Vec<Event> {
        let violations = self.simulation.account.get_violations();
        let reported_count =
            std::mem::replace(&mut self.reported_violation_count, violations.len());
        (violations.iter().skip(reported_count))
            .map(|violation| {
                let message = format!("the sandbox detected an invariant violation: {violation}");
                let diagnostic = Diagnostic::new(message).with_hint("this is a bug in ecs-roll");
                Event::Warning { service: None, diagnostic }
            })
            .collect()
    }
}

impl EventLoop for SandboxEventLoop {
    fn get_time(&self) -> Time {
        self.simulation.now()
    }

    fn start_command(&mut self, command: BoxedCommand) {
        if !matches!(self.clock_mode, ClockMode::Real { .. }) {
            self.clock_mode = ClockMode::Virtual(StallDetector::new(self.get_time()));
        }
        let options = ProcessOptions { account: self.account_spec.clone(), ..Default::default() };
        self.running_pid = Some(self.simulation.start_process_with_options(options, command).pid);
    }

    fn run_iteration(&mut self) -> Result<Vec<Event>, Diagnostic> {
        match self.clock_mode {
            ClockMode::Real { origin, host_origin } => {
                if !self.simulation.run_step(origin + host_origin.elapsed()) {
                    thread::sleep(MAX_SLEEP / 4);
                }
            }
            ClockMode::Virtual(_) | ClockMode::Stalled { .. } => {
                self.simulation.run_step(self.get_time() + MAX_VIRTUAL_STEP);
            }
        }
        let now = self.get_time();
        let mut events: Vec<Event> = (self.running_pid.into_iter())
            .flat_map(|pid| self.simulation.take_events(pid))
            .map(|(_, event)| event)
            .collect();
        events.extend(self.take_new_violations());
        match &mut self.clock_mode {
            ClockMode::Virtual(stall_detector) => {
                if let Some(diagnostic) = stall_detector.detect_stall(now, &events) {
                    events.push(Event::Warning { service: None, diagnostic });
                    self.clock_mode = ClockMode::Stalled { interrupted_at: now };
                    self.interrupt_command();
                }
            }
            ClockMode::Stalled { interrupted_at } if now - *interrupted_at > SHUTDOWN_TIMEOUT => {
                return Err(Diagnostic::new(format!(
                    "the command did not exit within {} simulated seconds of being interrupted",
                    SHUTDOWN_TIMEOUT.as_secs()
                )));
            }
            ClockMode::Stalled { .. } | ClockMode::Real { .. } => {}
        }
        Ok(events)
    }

    fn interrupt_command(&mut self) {
        if let Some(pid) = self.running_pid {
            self.simulation.interrupt_process(pid);
        }
    }

    fn finish_command(&mut self) -> Result<(), Diagnostic> {
        self.sandbox.save_account(&self.simulation.account)
    }

    fn use_real_time(&mut self) {
        self.clock_mode = ClockMode::Real { origin: self.get_time(), host_origin: Instant::now() };
    }

    fn provision_resources(&mut self, manifests: &Manifests) {
        self.simulation.account.provision_resources(&manifests.services, &manifests.account);
    }

    fn provision_clusters(&mut self, clusters: &[ClusterName]) {
        let account = &mut self.simulation.account;
        for name in clusters {
            let response = account.send_request(DescribeClusters { names: vec![name.clone()] });
            if response.is_ok_and(|existing_clusters| existing_clusters.is_empty()) {
                let providers = vec!["FARGATE".into(), "FARGATE_SPOT".into()];
                account.add_cluster(Cluster {
                    name: name.clone(),
                    providers,
                    ..Cluster::default()
                });
            }
        }
    }

    fn has_stalled(&self) -> bool {
        matches!(self.clock_mode, ClockMode::Stalled { .. })
    }
}
