//! The test harness: a simulated account, and the commands that a user runs against it.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use ecs_roll::commands::{
    self, ApplyRequest, CommandReport, RolloutCommand, ServicePreview, ServiceSelection,
    WaitOptions,
};
use ecs_roll::manifest::Manifests;
use ecs_roll::model::api::Item;
use ecs_roll::model::{
    AccountSpec, ApiOperation, Diagnostic, Limit, LimitValue, ServiceStatus, TaskId, Time,
};
use ecs_roll::sim::{
    Account, Pid, ProcessHandle, ProcessOptions, ServiceStats, Simulation, Timings,
};
use futures::channel::mpsc::{UnboundedSender, unbounded};
use serde_json::Value;

use super::command_output::CommandOutput;
use super::manifest::{Manifest, load_manifests, load_specs};
use super::transcript::format_transcript;

/// Maximum simulated time to wait for a command to exit or for images to serve.
const WAIT_TIMEOUT: Duration = Duration::from_secs(2 * 3600);

pub type CommandHandle = ProcessHandle<Result<CommandReport, Vec<Diagnostic>>>;

/// Dereferences to the simulated `Account`. `drop` asserts that no invariant was violated, and that
/// there are leaks exactly if `expects_leaks` is set.
pub struct TestHarness {
    pub simulation: Simulation,
    /// The `Account` manifest that subsequent commands use.
    pub account_spec: AccountSpec,
    /// Set by a test that ends while a task, target or Cloud Map instance has yet to be removed.
    pub expects_leaks: bool,
}

pub struct ControllerHandle {
    pub pid: Pid,
    manifest_sender: UnboundedSender<Manifests>,
}

impl TestHarness {
    /// Creates a harness with realistic timings.
    pub fn new() -> TestHarness {
        TestHarness::with_seed_and_timings(1, Timings::default())
    }

    pub fn with_quick_timings() -> TestHarness {
        TestHarness::with_seed_and_timings(1, Timings::quick())
    }

    pub fn with_seed_and_timings(seed: u64, timings: Timings) -> TestHarness {
        TestHarness {
            simulation: Simulation::new(Account::new(seed).with_timings(timings)),
            account_spec: AccountSpec::default(),
            expects_leaks: false,
        }
    }

    /// Creates the AWS resources that `manifests` refer to. `start_apply` also does this.
    pub fn provision_manifest_resources(&mut self, manifests: &[&Manifest]) {
        self.simulation
            .account
            .provision_resources(&load_specs(manifests), &AccountSpec::default());
    }

    fn build_process_options(&self) -> ProcessOptions {
        ProcessOptions { account: self.account_spec.clone(), ..ProcessOptions::default() }
    }

    pub fn start_apply_request(
        &mut self,
        request: ApplyRequest,
        wait_options: WaitOptions,
    ) -> CommandHandle {
        self.simulation.start_process_with_options(self.build_process_options(), move |cx| {
            commands::apply_manifests(cx, request, wait_options)
        })
    }

    pub fn start_apply(&mut self, manifests: &[&Manifest]) -> CommandHandle {
        self.start_apply_with_wait(manifests, WaitOptions::default())
    }

    pub fn start_apply_with_wait(
        &mut self,
        manifests: &[&Manifest],
        wait_options: WaitOptions,
    ) -> CommandHandle {
        self.provision_manifest_resources(manifests);
        self.start_apply_request(
            ApplyRequest { services: load_specs(manifests), ..ApplyRequest::default() },
            wait_options,
        )
    }

    pub fn run_apply_with_wait(
        &mut self,
        manifests: &[&Manifest],
        wait_options: WaitOptions,
    ) -> CommandOutput {
        let command = self.start_apply_with_wait(manifests, wait_options);
        self.wait_for_output(&command)
    }

    /// Runs `apply` without creating the AWS resources that `manifests` refer to.
    pub fn run_apply_without_provisioning(&mut self, manifests: &[&Manifest]) -> CommandOutput {
        let command = self.start_apply_request(
            ApplyRequest { services: load_specs(manifests), ..ApplyRequest::default() },
            WaitOptions::default(),
        );
        self.wait_for_output(&command)
    }

    pub fn run_plan(&mut self, manifest: &Manifest) -> ServicePreview {
        self.provision_manifest_resources(&[manifest]);
        let request = ApplyRequest { services: load_specs(&[manifest]), ..ApplyRequest::default() };
        let preview = self.simulation.run_process(move |cx| commands::preview_apply(cx, request));
        preview.unwrap().unwrap().services.remove(0)
    }

    pub fn get_status(&mut self, manifest: &Manifest) -> ServiceStatus {
        let selection =
            ServiceSelection { names: vec![manifest.get_key().to_string()], clusters: Vec::new() };
        let statuses = self
            .simulation
            .run_process(move |cx| async move { commands::get_statuses(&cx, &selection).await });
        statuses.unwrap().unwrap().remove(0)
    }

    /// Sets `limit` to `limit_value` in both the simulated account and `account_spec`.
    pub fn declare_limit(&mut self, limit: Limit, limit_value: LimitValue) {
        self.set_limit(limit, limit_value);
        self.account_spec.limits.insert(limit, limit_value);
    }

    /// Returns the arrival time of each call of `operation` since `Simulation::record_calls`.
    pub fn list_call_times(&self, operation: ApiOperation) -> Vec<Time> {
        let calls = self
            .simulation
            .get_recorded_calls()
            .iter()
            .filter(|recorded_call| recorded_call.call.get_operation() == operation);
        calls.map(|recorded_call| recorded_call.timestamp).collect()
    }

    /// Returns the IDs of the service's tasks that have no stop request, oldest first.
    pub fn list_task_ids(&self, manifest: &Manifest) -> Vec<TaskId> {
        self.list_service_tasks(&manifest.get_key()).iter().map(|task| task.id.clone()).collect()
    }

    /// Runs until `format_serving_images` returns `images`, and returns the elapsed time.
    #[track_caller]
    pub fn wait_for_images(&mut self, manifest: &Manifest, images: &str) -> Duration {
        let started_at = self.now();
        while self.format_serving_images(manifest) != images {
            assert!(
                self.now() - started_at < WAIT_TIMEOUT,
                "expected {images}, but serving: {}",
                self.format_serving_images(manifest)
            );
            self.simulation.run_for(Duration::from_millis(250));
        }
        self.now() - started_at
    }

    /// Returns the transcript of the running process `pid`.
    pub fn format_process_transcript(&self, pid: Pid) -> String {
        format_transcript(self.simulation.get_events(pid))
    }

    /// Starts a controller, and waits for it to become the leader or a standby.
    pub fn start_controller_and_wait(&mut self) -> ControllerHandle {
        let controller = self.start_controller();
        self.advance_seconds(10);
        controller
    }

    pub fn start_rollout_command(
        &mut self,
        manifest: &Manifest,
        rollout_command: RolloutCommand,
    ) -> CommandHandle {
        let selection =
            ServiceSelection { names: vec![manifest.get_key().to_string()], clusters: Vec::new() };
        self.simulation.start_process_with_options(self.build_process_options(), move |cx| {
            commands::run_rollout_command(cx, selection, rollout_command, WaitOptions::default())
        })
    }

    pub fn wait_for_output(&mut self, command: &CommandHandle) -> CommandOutput {
        self.simulation.run_until(WAIT_TIMEOUT, |simulation| !simulation.is_running(command.pid));
        let result = command.take_output();
        let events = self.simulation.take_events(command.pid);
        let result = result
            .unwrap_or_else(|| panic!("the command did not exit:\n{}", format_transcript(&events)));
        let elapsed = events
            .last()
            .zip(events.first())
            .map(|(last_event, first_event)| last_event.0 - first_event.0)
            .unwrap_or_default();
        CommandOutput { result, events, elapsed }
    }

    pub fn run_apply(&mut self, manifests: &[&Manifest]) -> CommandOutput {
        let command = self.start_apply(manifests);
        self.wait_for_output(&command)
    }

    pub fn run_rollout_command(
        &mut self,
        manifest: &Manifest,
        rollout_command: RolloutCommand,
    ) -> CommandOutput {
        let command = self.start_rollout_command(manifest, rollout_command);
        self.wait_for_output(&command)
    }

    /// Applies `manifests`, waits for the token buckets to refill, and resets the statistics.
    pub fn deploy_baseline(&mut self, manifests: &[&Manifest]) {
        self.run_apply(manifests).expect_exit_code(0);
        self.advance_seconds(60);
        self.reset_stats();
    }

    pub fn start_controller(&mut self) -> ControllerHandle {
        let (sender, receiver) = unbounded();
        let clusters = vec![super::manifest::CLUSTER.into()];
        let process =
            self.simulation.start_process_with_options(self.build_process_options(), move |cx| {
                commands::run_controller(cx, clusters, receiver)
            });
        ControllerHandle { pid: process.pid, manifest_sender: sender }
    }

    /// Sends `manifests` to `controller`, as if the files at its path had changed.
    pub fn send_manifests(&mut self, controller: &ControllerHandle, manifests: &[&Manifest]) {
        self.provision_manifest_resources(manifests);
        let loaded_manifests =
            Manifests { account: self.account_spec.clone(), ..load_manifests(manifests) };
        controller.manifest_sender.unbounded_send(loaded_manifests).unwrap();
    }

    pub fn advance_seconds(&mut self, seconds: u64) {
        self.simulation.run_for(Duration::from_secs(seconds));
    }

    /// Runs until `predicate` is true, and returns the elapsed time. Panics after
    /// `timeout_seconds`.
    #[track_caller]
    pub fn wait_until(
        &mut self,
        timeout_seconds: u64,
        mut predicate: impl FnMut(&Account) -> bool,
    ) -> Duration {
        let started_at = self.simulation.now();
        assert!(
            self.simulation
                .run_until(Duration::from_secs(timeout_seconds), |simulation| predicate(
                    &simulation.account
                )),
            "the condition was not met within {timeout_seconds} s"
        );
        self.simulation.now() - started_at
    }

    pub fn get_manifest_stats(&self, manifest: &Manifest) -> ServiceStats {
        self.get_service_stats(&manifest.get_key())
    }

    /// Formats the number of serving tasks of each image, as in `3 app:1, 1 app:2`.
    pub fn format_serving_images(&self, manifest: &Manifest) -> String {
        let images = self.get_manifest_stats(manifest).serving_by_image;
        images
            .iter()
            .map(|(image, task_count)| format!("{task_count} {image}"))
            .collect::<Vec<_>>()
            .join(", ")
    }

    /// Runs `undo` without `--to-revision`.
    pub fn run_undo(&mut self, manifest: &Manifest) -> CommandOutput {
        self.run_rollout_command(manifest, RolloutCommand::Undo { to: None })
    }

    /// Returns a copy of every item in the state table.
    pub fn back_up_table(&self) -> Vec<Item> {
        self.iter_items().cloned().collect()
    }

    /// Rewrites the JSON body of a service's record, as another version might have written it.
    pub fn edit_record(&mut self, manifest: &Manifest, apply_edit: impl FnOnce(&mut Value)) {
        let id = format!("service#{}", manifest.get_name());
        let mut item = self.iter_items().find(|item| item.key.id == id).unwrap().clone();
        let mut body = serde_json::from_str(&item.body).unwrap();
        apply_edit(&mut body);
        item.body = body.to_string();
        self.add_item(item);
    }

    pub fn count_serving_by_zone(&self, manifest: &Manifest) -> Vec<u32> {
        self.get_manifest_stats(manifest).serving_by_zone.into_values().collect()
    }

    /// Asserts that there are no leaked resources and no invariant violations.
    #[track_caller]
    pub fn assert_no_leaks(&self) {
        assert_eq!(self.format_violations_and_leaks(), "");
    }
}

impl Deref for TestHarness {
    type Target = Account;

    fn deref(&self) -> &Account {
        &self.simulation.account
    }
}

impl DerefMut for TestHarness {
    fn deref_mut(&mut self) -> &mut Account {
        &mut self.simulation.account
    }
}

impl Drop for TestHarness {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.get_violations(), []);
            let leaks = self.find_leaks();
            assert_eq!(!leaks.is_empty(), self.expects_leaks, "leaks: {leaks:#?}");
        }
    }
}
