//! The random actions of the fault phase: user commands, process failures and external events.

use std::sync::Arc;
use std::time::Duration;

use ecs_roll::commands::{RolloutCommand, WaitCondition};
use ecs_roll::model::{ApiOperation, Limit, Task};
use ecs_roll::sim::{CrashPoint, InjectedFault, InstanceType};
use fastrand::Rng;
use serde_json::json;
use strum::IntoEnumIterator;

use super::campaign_run::CampaignRun;
use super::prune::rename_service;
use super::service_set::{ALARM, MAX_REPLICAS, draw_choice};
use super::state_table::{back_up_table, corrupt_item, delete_table, restore_table};
use super::sync::push_commit;
use crate::scenarios::manifest::{CLUSTER, build_registry_arn, build_target_group_arn};

pub fn perform_action(run: &mut CampaignRun, action: CampaignAction) {
    run.record_note(|| format!("{action:?}"));
    let is_unfinished = run.has_unfinished_rollout();
    if execute_action(run, action).is_some() && is_unfinished {
        run.record_hit(format!("{action:?}"), 1);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter)]
pub enum CampaignAction {
    Release,
    FailingRelease,
    /// Applies the same manifests again, like a retried pipeline.
    Reapply,
    /// Starts two releases at the same time.
    ConcurrentReleases,
    /// A release that moves to another target group.
    ChangeTargetGroup,
    /// A release through the controllers' manifest paths.
    Commit,
    /// A release under a new service name, with `--prune`.
    Rename,
    Undo,
    Restart,
    Scale,
    Pause,
    Resume,
    Promote,
    Abort,
    Delete,
    /// Starts a controller, often while another is running.
    StartController,

    Kill,
    CrashAtCall,
    Interrupt,
    PauseProcess,
    InjectFault,
    RateLimitReduced,
    ExternalDeployment,
    TaskCrashes,
    TaskBecomesUnhealthy,
    TaskStoppedExternally,
    SpotInterruptions,
    ZoneLost,
    ContainerInstanceDrained,
    ContainerInstanceTerminated,
    AlarmFires,
    TargetRemoved,
    CloudMapInstanceRemoved,
    TargetGroupDeleted,
    CloudMapServiceDeleted,
    DefinitionDeregistered,
    TableBackedUp,
    TableRestored,
    TableDeleted,
    ItemCorrupted,
}

/// The operations that a rollout depends on. An injected fault affects one of these, or every call.
const FAULT_OPERATIONS: [ApiOperation; 16] = [
    ApiOperation::RunTask,
    ApiOperation::RunTask,
    ApiOperation::StopTask,
    ApiOperation::ListTasks,
    ApiOperation::DescribeTasks,
    ApiOperation::DescribeTargetHealth,
    ApiOperation::RegisterTargets,
    ApiOperation::DeregisterTargets,
    ApiOperation::RegisterInstance,
    ApiOperation::DeregisterInstance,
    ApiOperation::ListInstances,
    ApiOperation::GetOperation,
    ApiOperation::UpdateService,
    ApiOperation::PutItem,
    ApiOperation::GetItem,
    ApiOperation::Query,
];

/// Iterates over the faults to inject. `FailedEntry` affects only notifications, which have their
/// own tests.
pub fn iter_injectable_faults() -> impl Iterator<Item = InjectedFault> {
    InjectedFault::iter().filter(|fault| *fault != InjectedFault::FailedEntry)
}

impl CampaignAction {
    pub fn draw_action(rng: &mut Rng) -> CampaignAction {
        let iter_weighted_actions = || {
            CampaignAction::iter()
                .flat_map(|action| std::iter::repeat_n(action, action.get_weight()))
        };
        iter_weighted_actions().nth(rng.usize(..iter_weighted_actions().count())).unwrap()
    }

    fn get_weight(self) -> usize {
        match self {
            CampaignAction::InjectFault => 36,
            CampaignAction::Commit => 10,
            CampaignAction::Release | CampaignAction::CrashAtCall | CampaignAction::TaskCrashes => {
                6
            }
            CampaignAction::FailingRelease
            | CampaignAction::Reapply
            | CampaignAction::PauseProcess
            | CampaignAction::StartController => 5,
            CampaignAction::Scale
            | CampaignAction::Kill
            | CampaignAction::Rename
            | CampaignAction::ItemCorrupted => 4,
            // These have a high weight because they are not applicable to most service sets.
            CampaignAction::SpotInterruptions
            | CampaignAction::ExternalDeployment
            | CampaignAction::CloudMapInstanceRemoved => 14,
            CampaignAction::ContainerInstanceDrained
            | CampaignAction::ContainerInstanceTerminated
            | CampaignAction::CloudMapServiceDeleted
            | CampaignAction::TargetRemoved => 6,
            _ => 2,
        }
    }
}

/// Returns `None` if `action` is not applicable to the current state.
pub fn execute_action(run: &mut CampaignRun, action: CampaignAction) -> Option<()> {
    let index = run.rng.usize(..run.service_set.services.len());
    match action {
        CampaignAction::Release => run.start_release(index, "app"),
        CampaignAction::FailingRelease => {
            let name = draw_choice(&mut run.rng, &["crash", "unhealthy", "nopull", "alarm"]);
            run.start_release(index, name);
        }
        CampaignAction::Reapply => run.start_apply(WaitCondition::Done),
        CampaignAction::ConcurrentReleases => (0..2).for_each(|_| run.start_release(index, "app")),
        // After the state table is lost, only unchanged service fields identify the running
        // tasks.
        CampaignAction::ChangeTargetGroup
        | CampaignAction::TargetGroupDeleted
        | CampaignAction::CloudMapServiceDeleted
            if run.has_lost_state =>
        {
            return None;
        }
        CampaignAction::Commit => push_commit(run),
        CampaignAction::Rename => rename_service(run)?,
        CampaignAction::TableBackedUp => back_up_table(run),
        CampaignAction::TableRestored => restore_table(run)?,
        CampaignAction::TableDeleted => delete_table(run)?,
        CampaignAction::ItemCorrupted => corrupt_item(run)?,
        CampaignAction::ChangeTargetGroup => {
            run.service_set.services[index].groups.first_mut()?.push('2');
            run.has_changed_registrations = true;
            run.start_release(index, "app");
        }
        CampaignAction::Undo => run.start_rollout_command(index, RolloutCommand::Undo { to: None }),
        CampaignAction::Restart => run.start_rollout_command(index, RolloutCommand::Restart),
        CampaignAction::Scale => {
            let replicas = run.rng.u32(..=MAX_REPLICAS);
            run.start_rollout_command(index, RolloutCommand::Scale(replicas));
        }
        CampaignAction::Pause => run.start_rollout_command(index, RolloutCommand::Pause),
        CampaignAction::Resume => run.start_rollout_command(index, RolloutCommand::Resume),
        CampaignAction::Promote => run.start_rollout_command(index, RolloutCommand::Promote),
        CampaignAction::Abort => run.start_rollout_command(index, RolloutCommand::Abort),
        CampaignAction::Delete => run.start_rollout_command(index, RolloutCommand::Delete),
        CampaignAction::StartController => run.start_controller(),
        CampaignAction::Kill
        | CampaignAction::CrashAtCall
        | CampaignAction::Interrupt
        | CampaignAction::PauseProcess => disrupt_process(run, action)?,
        CampaignAction::InjectFault => inject_random_fault(run),
        _ => trigger_external_event(run, action, index)?,
    }
    Some(())
}

fn disrupt_process(run: &mut CampaignRun, action: CampaignAction) -> Option<()> {
    let running_pids = run.list_running_processes();
    let (rng, simulation) = (&mut run.rng, &mut run.simulation);
    let pid = rng.choice(running_pids)?;
    match action {
        CampaignAction::Kill => simulation.kill_process(pid),
        CampaignAction::Interrupt => {
            simulation.interrupt_process(pid);
            run.interrupted_pids.push(pid);
        }
        CampaignAction::PauseProcess => {
            let duration = Duration::from_secs(draw_choice(rng, &[3, 10, 25, 45]));
            run.paused_until = run.paused_until.max(simulation.now() + duration);
            simulation.pause_process(pid, duration);
        }
        _ => {
            let build_crash_point = draw_choice(
                rng,
                &[CrashPoint::before_call, CrashPoint::after_call, CrashPoint::after_call],
            );
            let operation = draw_choice(
                rng,
                &[
                    ApiOperation::RunTask,
                    ApiOperation::RegisterTargets,
                    ApiOperation::DeregisterTargets,
                    ApiOperation::PutItem,
                ],
            );
            simulation.set_crash_point(
                pid,
                if rng.bool() {
                    build_crash_point(rng.u64(1..=2)).with_operation(operation)
                } else {
                    build_crash_point(rng.u64(1..40))
                },
            );
        }
    }
    run.record_note(|| format!("  affects {pid:?}"));
    // Simulates a pipeline that retries the failed command.
    if action != CampaignAction::PauseProcess && run.rng.bool() {
        let retry_at = run.simulation.now() + Duration::from_secs(run.rng.u64(..8));
        run.retry_at = run.retry_at.min(retry_at);
    }
    Some(())
}

fn inject_random_fault(run: &mut CampaignRun) {
    let rng = &mut run.rng;
    let mut injectable_faults: Vec<_> = iter_injectable_faults().collect();
    // These faults affect few service sets, so they get a higher weight where they apply.
    for service in &run.service_set.services {
        injectable_faults.extend(
            service.cloud_map_name.iter().flat_map(|_| [InjectedFault::FailedOperation; 5]),
        );
        injectable_faults.extend(
            [InjectedFault::NoSpotCapacity; 6].iter().filter(|_| service.placement == "Spot"),
        );
    }
    let fault = draw_choice(rng, &injectable_faults);
    let is_call_fault = fault < InjectedFault::StaleRead;
    let rule = match is_call_fault && rng.bool() {
        true => fault
            .for_operation(draw_choice(rng, &FAULT_OPERATIONS))
            .with_probability(draw_choice(rng, &[0.5, 1.0])),
        false if is_call_fault => fault.with_probability(draw_choice(rng, &[0.05, 0.3, 1.0])),
        false => fault.with_probability(draw_choice(rng, &[0.3, 0.7, 1.0])),
    };
    let duration = Duration::from_secs(draw_choice(rng, &[5, 20, 60]));
    run.record_note(|| format!("  {rule:?} for {duration:?}"));
    run.simulation.account.inject_fault(rule);
    run.fault_expirations.push((run.simulation.now() + duration, fault));
}

fn trigger_external_event(
    run: &mut CampaignRun,
    action: CampaignAction,
    index: usize,
) -> Option<()> {
    let (rng, account) = (&mut run.rng, &mut run.simulation.account);
    let service = &run.service_set.services[index];
    let task: Option<Arc<Task>> = rng.choice(account.list_service_tasks(&service.key));
    match action {
        CampaignAction::RateLimitReduced => {
            let limit = draw_choice(rng, &[Limit::TaskRead, Limit::TaskWrite, Limit::ElbAccount]);
            account.set_rate(limit, 3.0, 2.0);
        }
        CampaignAction::ExternalDeployment => {
            let key = &run.service_set.external_service.as_ref()?.key;
            account.update_service_externally(key, json!({"forceNewDeployment": true}))?;
        }
        CampaignAction::TaskCrashes => account.crash_task(&task?.id),
        CampaignAction::TaskBecomesUnhealthy => account.fail_health_checks(&task?.id),
        CampaignAction::TaskStoppedExternally => account.stop_task_externally(&task?.id),
        CampaignAction::SpotInterruptions => drop(account.interrupt_spot_tasks(0.7).pop()?),
        CampaignAction::ZoneLost => account.fail_zone(task?.zone.as_ref()?),
        CampaignAction::ContainerInstanceDrained => {
            account.drain_container_instance(CLUSTER, task?.container_instance.as_ref()?)
        }
        CampaignAction::ContainerInstanceTerminated => {
            account.terminate_container_instance(CLUSTER, task?.container_instance.as_ref()?)
        }
        CampaignAction::AlarmFires => account.set_alarm_state(ALARM, true),
        CampaignAction::DefinitionDeregistered => account.deregister_definition(&task?.definition),
        // ECS never rechecks its own registrations, so the remaining actions skip `native`
        // services.
        _ if service.is_native => return None,
        CampaignAction::TargetRemoved => {
            let (arn, ip) = (build_target_group_arn(service.groups.first()?), task?.ip.clone()?);
            let (target, _) =
                account.list_targets(&arn).into_iter().find(|(target, _)| target.id == ip)?;
            account.deregister_target_externally(&arn, &target);
        }
        CampaignAction::CloudMapInstanceRemoved => {
            let arn = build_registry_arn(service.cloud_map_name.as_ref()?);
            let instance = rng.choice(account.list_cloud_map_instances(&arn))?.id.clone();
            account.remove_instance(&arn, &instance);
        }
        _ if run.service_set.services.iter().any(|service| service.is_native) => return None,
        // A recreated resource has a new ARN, which the next release uses.
        CampaignAction::TargetGroupDeleted => {
            let name = service.groups.first()?.clone();
            account.delete_target_group(&build_target_group_arn(&name));
            let groups =
                run.service_set.services.iter_mut().flat_map(|service| &mut service.groups);
            groups.filter(|group| **group == name).for_each(|group| group.push('x'));
        }
        _ => {
            account.delete_cloud_map_service(&build_registry_arn(service.cloud_map_name.as_ref()?));
            run.service_set.services[index].cloud_map_name.as_mut()?.push('x');
        }
    }
    if matches!(
        action,
        CampaignAction::ContainerInstanceDrained | CampaignAction::ContainerInstanceTerminated
    ) {
        account.add_container_instances(CLUSTER, 3, &InstanceType::default());
    }
    run.has_changed_registrations |= matches!(
        action,
        CampaignAction::TargetGroupDeleted | CampaignAction::CloudMapServiceDeleted
    );
    run.has_lost_resources |= matches!(
        action,
        CampaignAction::TargetGroupDeleted
            | CampaignAction::CloudMapServiceDeleted
            | CampaignAction::DefinitionDeregistered
    );
    Some(())
}
