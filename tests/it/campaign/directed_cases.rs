//! Action sequences that random draws rarely produce. Each targets one safety invariant.

use std::time::Duration;

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{ApiOperation, seconds};
use ecs_roll::sim::InjectedFault;

use super::actions::{CampaignAction, perform_action};
use super::campaign_run::{CampaignRun, CheckResult};
use super::service_set::draw_choice;
use super::stepping::advance_until;

#[derive(Clone, Copy, Debug, strum::EnumIter)]
pub enum DirectedCase {
    /// A task crashes while all reads fail, and then the service is scaled in.
    ScaleInDuringReadOutage,
    /// AWS applies every RunTask call of a release, and every response is lost.
    LostLaunchResponses,
    /// State table writes fail during a release, the process is killed, and then the tasks crash.
    CrashDuringTableOutage,
    /// The owner is paused while old tasks drain, and another process registers them again.
    TakeoverDuringDrain,
    /// Tasks crash while no process runs, and the external service reuses an address.
    AddressReused,
    /// Every task crashes, and the replacements never become healthy.
    FailingOpen,
    /// A container instance is drained long after a rollout has finished.
    DrainInSteadyState,
}

pub fn run_directed_case(run: &mut CampaignRun, directed_case: DirectedCase) -> CheckResult {
    run.record_note(|| format!("{directed_case:?}"));
    match directed_case {
        DirectedCase::ScaleInDuringReadOutage => {
            run.start_controller();
            advance_seconds(run, 12)?;
            let read_operations = [
                ApiOperation::DescribeTasks,
                ApiOperation::DescribeTargetHealth,
                ApiOperation::ListInstances,
            ];
            read_operations.into_iter().for_each(|operation| {
                inject_timed_fault(run, InjectedFault::ServerError, operation, 50)
            });
            perform_action(run, CampaignAction::TaskCrashes);
            advance_seconds(run, 40)?;
            run.start_rollout_command(
                0,
                RolloutCommand::Scale(run.service_set.services[0].replicas - 1),
            );
        }
        DirectedCase::LostLaunchResponses => {
            inject_timed_fault(run, InjectedFault::LostReply, ApiOperation::RunTask, 25);
            perform_action(run, CampaignAction::Release);
            advance_seconds(run, 15)?;
        }
        DirectedCase::CrashDuringTableOutage => {
            perform_action(run, CampaignAction::Release);
            let wait_time = Duration::from_millis(run.rng.u64(300..2000));
            advance_until(run, wait_time, |_| false)?;
            inject_timed_fault(run, InjectedFault::ServerError, ApiOperation::PutItem, 6);
            advance_seconds(run, 5)?;
            kill_every_process(run);
            crash_every_task(run);
        }
        DirectedCase::TakeoverDuringDrain => {
            perform_action(run, CampaignAction::Release);
            advance_seconds(run, 1)?;
            advance_until(run, seconds(30), |run| {
                run.iter_records().any(|record| record.current_rollout.has_been_available)
            })?;
            let wait_time = draw_choice(&mut run.rng, &[1, 4, 12]);
            advance_seconds(run, wait_time)?;
            run.list_running_processes()
                .into_iter()
                .for_each(|pid| run.simulation.pause_process(pid, seconds(30)));
            run.start_rollout_command(0, RolloutCommand::Undo { to: None });
            advance_seconds(run, 32)?;
        }
        DirectedCase::AddressReused => {
            kill_every_process(run);
            crash_every_task(run);
            advance_seconds(run, 30)?;
            perform_action(run, CampaignAction::ExternalDeployment);
            let wait_time = draw_choice(&mut run.rng, &[8, 45, 45]);
            advance_seconds(run, wait_time)?;
            perform_action(run, CampaignAction::Reapply);
        }
        DirectedCase::FailingOpen => {
            crash_every_task(run);
            run.start_release(0, "unhealthy");
            advance_seconds(run, 20)?;
        }
        DirectedCase::DrainInSteadyState => {
            run.start_controller();
            perform_action(run, CampaignAction::Release);
            advance_seconds(run, 80)?;
            perform_action(run, CampaignAction::ContainerInstanceDrained);
            advance_seconds(run, 20)?;
        }
    }
    Ok(())
}

fn advance_seconds(run: &mut CampaignRun, duration_seconds: u32) -> CheckResult {
    advance_until(run, seconds(duration_seconds), |_| false).map(drop)
}

fn inject_timed_fault(
    run: &mut CampaignRun,
    fault: InjectedFault,
    operation: ApiOperation,
    duration_seconds: u32,
) {
    run.simulation.account.inject_fault(fault.for_operation(operation));
    run.fault_expirations.push((run.simulation.now() + seconds(duration_seconds), fault));
}

fn kill_every_process(run: &mut CampaignRun) {
    run.list_running_processes().into_iter().for_each(|pid| run.simulation.kill_process(pid));
}

fn crash_every_task(run: &mut CampaignRun) {
    let tasks = run.simulation.account.list_service_tasks(&run.service_set.services[0].key);
    tasks.iter().for_each(|task| run.simulation.account.crash_task(&task.id));
}
