//! The phases of a run: setup, faults, and a fault-free recovery that must converge.

use std::time::Duration;

use ecs_roll::commands::{RolloutCommand, WaitCondition};
use ecs_roll::manifest::Manifests;
use ecs_roll::model::{AccountSpec, CanaryStep, RolloutOutcome, Scheduler, Time, seconds};
use ecs_roll::rollout::{RolloutState, ServiceRecord};
use ecs_roll::sim::CrashPoint;
use strum::IntoEnumIterator;

use super::actions::{CampaignAction, perform_action};
use super::campaign_run::{CampaignRun, CheckResult, MAX_OBSERVATION_LAG};
use super::directed_cases::{DirectedCase, run_directed_case};
use super::oracle::{get_desired_image, is_converged};
use super::service_set::{ALARM, Service, draw_bool, draw_choice};
use super::state_table::back_up_table;
use super::stepping::advance_until;

/// Maximum simulated time for each wait in the recovery phase.
const RECOVERY_TIMEOUT: Duration = Duration::from_mins(30);

pub fn run_phases(run: &mut CampaignRun) -> CheckResult {
    run_setup_phase(run)?;
    run_fault_phase(run)?;
    run_recovery_phase(run)
}

fn run_setup_phase(run: &mut CampaignRun) -> CheckResult {
    if let Some(external_service) = &run.service_set.external_service {
        run.simulation
            .account
            .provision_resources(std::slice::from_ref(external_service), &AccountSpec::default());
        run.simulation
            .account
            .deploy_service_externally(external_service)
            .map_err(|diagnostic| diagnostic.message)?;
    }
    if draw_bool(&mut run.rng, 90) {
        apply_and_expect_success(run)?;
    }
    back_up_table(run);
    for _ in 0..draw_choice(&mut run.rng, &[0, 0, 0, 1, 1, 2]) {
        run.start_controller();
    }
    Ok(())
}

fn run_fault_phase(run: &mut CampaignRun) -> CheckResult {
    let first_action = draw_choice(
        &mut run.rng,
        &[CampaignAction::Release, CampaignAction::Release, CampaignAction::FailingRelease],
    );
    let mut actions = Vec::new();
    let directed_case = run.rng.choice(DirectedCase::iter());
    match directed_case.filter(|_| draw_bool(&mut run.rng, 30)) {
        Some(directed_case) => run_directed_case(run, directed_case)?,
        None => actions.push(first_action),
    }
    actions.extend((0..run.rng.u32(3..=10)).map(|_| CampaignAction::draw_action(&mut run.rng)));
    if draw_bool(&mut run.rng, 40) {
        actions.insert(0, CampaignAction::InjectFault);
    }
    for action in actions {
        perform_action(run, action);
        let max_gap_millis = draw_choice(&mut run.rng, &[500, 3000, 3000, 8000, 8000, 40_000]);
        let delay = Duration::from_millis(run.rng.u64(..max_gap_millis));
        advance_until(run, delay, |_| false)?;
    }
    let final_wait = Duration::from_secs(draw_choice(&mut run.rng, &[5, 15, 60]));
    advance_until(run, final_wait, |run| run.list_running_processes().is_empty()).map(drop)
}

fn run_recovery_phase(run: &mut CampaignRun) -> CheckResult {
    run.record_note(|| "Recovery phase".into());
    run.retry_at = Time::NEVER;
    run.simulation.account.clear_faults();
    for &pid in &run.pids {
        run.simulation.set_crash_point(pid, CrashPoint::before_call(u64::MAX));
    }
    // An interrupted controller is about to exit.
    run.controllers.retain(|controller| !run.interrupted_pids.contains(&controller.pid));
    run.simulation.account.set_alarm_state(ALARM, false);
    stop_syncing(run)?;
    // A controller that could not reach AWS at startup exits once its first call times out.
    let remaining_pause = run.paused_until.max(run.simulation.now()) - run.simulation.now();
    let timeout = remaining_pause + run.simulation.account.get_timings().timeout.tail_max;
    advance_until(run, timeout, |run| !run.has_controller())?;
    if !run.has_controller() && draw_bool(&mut run.rng, 30) {
        run.start_controller();
    }
    wait_until(run, "the commands to end", |run| {
        run.commands.iter().all(|command| command.ended_at.is_some())
    })?;
    // After the state table is lost, only an `apply` defines the desired state.
    if run.has_controller() && !run.has_lost_state {
        wait_until(run, "the controller to end every rollout", |run| {
            !run.has_unfinished_rollout()
        })?;
        if !run.has_lost_resources && run.iter_records().all(has_healthy_desired_state) {
            return wait_until(run, "the controller to converge", is_converged);
        }
    }
    for service in &mut run.service_set.services {
        if !service.image.starts_with("app:") {
            service.image = "app:fixed".into();
        }
        service.policy = Service::build_minimal_policy();
        service.policy.push(match service.is_native {
            // `apply` rejects live deployment percentages that let ECS neither start nor stop a
            // task at this count.
            true => ("strategy.rollingUpdate.maxSurge", "100%".into()),
            false => ("minDrainSeconds", 1.into()),
        });
    }
    // A task that has just stopped without a request from the client leaves registrations that the
    // simulator reports as leaks before `apply` can observe the stop. Only that case justifies a
    // second `apply`.
    apply_and_expect_success(run)?;
    let unobserved_since = run.simulation.now() - MAX_OBSERVATION_LAG;
    if !is_converged(run) {
        if !run.has_controller() {
            advance_until(run, MAX_OBSERVATION_LAG, |_| false)?;
            let account = &run.simulation.account;
            if run
                .iter_records()
                .any(|record| account.has_external_stop_since(&record.key, unobserved_since))
            {
                apply_and_expect_success(run)?;
            }
        }
        wait_until(run, "the last apply to converge", is_converged)?;
    }
    Ok(())
}

fn apply_and_expect_success(run: &mut CampaignRun) -> CheckResult {
    run.start_apply(WaitCondition::Done);
    let command_index = run.commands.len() - 1;
    wait_until(run, "apply to end", |run| run.commands[command_index].ended_at.is_some())?;
    run.commands[command_index]
        .failure
        .clone()
        .map_or(Ok(()), |failure| Err(format!("apply failed without faults: {failure}")))
}

/// Runs until `predicate` is true, promoting every rollout that waits for a user. Fails after
/// `RECOVERY_TIMEOUT`.
fn wait_until(
    run: &mut CampaignRun,
    description: &str,
    predicate: impl Fn(&CampaignRun) -> bool,
) -> CheckResult {
    let deadline = run.simulation.now() + RECOVERY_TIMEOUT;
    while !advance_until(run, Duration::from_secs(5), &predicate)? {
        if run.simulation.now() > deadline {
            return Err(format!(
                "liveness violation: timed out waiting for {description}\n{}",
                run.simulation.account.format_violations_and_leaks()
            ));
        }
        let paused_records = run.iter_records().filter(|record| is_waiting_for_user(record));
        for key in paused_records.map(|record| record.key.clone()).collect::<Vec<_>>() {
            run.start_service_rollout_command(key, RolloutCommand::Promote);
        }
    }
    Ok(())
}

fn is_waiting_for_user(record: &ServiceRecord) -> bool {
    let rollout = &record.current_rollout;
    let step = record.get_canary_steps().get(rollout.canary_step_index);
    rollout.state == RolloutState::Progressing
        && (rollout.is_paused || step == Some(&CanaryStep::Pause(None)))
}

/// Returns false if the desired state cannot converge: a release that fails only after it succeeded
/// remains the desired state, and ECS keeps the last deployment of a `native` service that failed
/// without a rollback.
fn has_healthy_desired_state(record: &ServiceRecord) -> bool {
    let is_failed_native = record.scheduler == Scheduler::Native
        && matches!(record.current_rollout.get_outcome(), Some(RolloutOutcome::Failed { .. }));
    record.get_desired_state().is_none()
        || !is_failed_native && get_desired_image(record).starts_with("app:")
}

/// Empties every controller's path, and waits for syncs in progress to finish.
pub fn stop_syncing(run: &mut CampaignRun) -> CheckResult {
    if run.repository.head.take().is_some() {
        for checkout in &run.repository.checkouts {
            let _ = checkout.unbounded_send(Manifests::default());
        }
        advance_until(run, seconds(90), |_| false)?;
    }
    Ok(())
}
