//! The execution modes of a release. A scenario must have the same outcome in every mode.

use super::command_output::CommandOutput;
use super::harness::{CommandHandle, ControllerHandle, TestHarness};
use super::manifest::Manifest;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExecutionMode {
    ApplyOnly,
    /// `apply` is killed and then run again.
    ApplyKilled,
    WithController,
    /// The controller is killed, and another is started.
    ControllerKilled,
}

/// Runs `scenario` once per mode, each time on a new account with quick timings.
pub fn run_in_each_mode(scenario: impl Fn(&mut TestHarness, ExecutionMode)) {
    for mode in [
        ExecutionMode::ApplyOnly,
        ExecutionMode::ApplyKilled,
        ExecutionMode::WithController,
        ExecutionMode::ControllerKilled,
    ] {
        println!("{mode:?}");
        scenario(&mut TestHarness::with_quick_timings(), mode);
    }
}

/// An `apply` that is in progress.
pub struct RunningRelease {
    mode: ExecutionMode,
    manifests: Vec<Manifest>,
    controller: Option<ControllerHandle>,
    command: CommandHandle,
}

impl ExecutionMode {
    pub fn start_release(
        self,
        harness: &mut TestHarness,
        manifests: &[&Manifest],
    ) -> RunningRelease {
        harness.provision_manifest_resources(manifests);
        let has_controller =
            matches!(self, ExecutionMode::WithController | ExecutionMode::ControllerKilled);
        let controller = has_controller.then(|| harness.start_controller_and_wait());
        let command = harness.start_apply(manifests);
        let manifests = manifests.iter().copied().cloned().collect();
        RunningRelease { mode: self, manifests, controller, command }
    }
}

impl RunningRelease {
    /// Kills and restarts the reconciling process in `ApplyKilled` and `ControllerKilled`. Does
    /// nothing in the other modes.
    pub fn kill_and_restart_owner(&mut self, harness: &mut TestHarness) {
        match (self.mode, &mut self.controller) {
            (ExecutionMode::ApplyKilled, _) => {
                harness.simulation.kill_process(self.command.pid);
                self.command = harness.start_apply(&self.manifests.iter().collect::<Vec<_>>());
            }
            (ExecutionMode::ControllerKilled, Some(controller)) => {
                harness.simulation.kill_process(controller.pid);
                *controller = harness.start_controller();
            }
            _ => {}
        }
    }

    pub fn wait_for_output(self, harness: &mut TestHarness) -> CommandOutput {
        harness.wait_for_output(&self.command)
    }
}
