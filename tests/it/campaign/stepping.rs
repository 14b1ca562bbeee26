//! Advances the simulation step by step, and checks the invariants after each step.

use std::time::Duration;

use ecs_roll::commands::WaitCondition;
use ecs_roll::model::Time;

use super::campaign_run::{CampaignRun, CheckResult};
use super::oracle::check_exited_commands;
use super::prune::check_prune_order;
use super::sync::check_sync_order;

/// More steps than this in one simulated second indicate a busy loop.
const MAX_STEPS_PER_SECOND: u32 = 2000;

/// Runs for up to `duration` until `predicate` is true, checking the invariants after every
/// step. Returns whether it became true.
pub fn advance_until(
    run: &mut CampaignRun,
    duration: Duration,
    predicate: impl Fn(&CampaignRun) -> bool,
) -> Result<bool, String> {
    let deadline = run.simulation.now() + duration;
    check_exited_commands(run)?;
    while !predicate(run) {
        let is_unfinished = run.has_unfinished_rollout();
        if !run.simulation.run_step(deadline) {
            return Ok(false);
        }
        record_fault_hits(run, is_unfinished);
        check_step(run)?;
        let now = run.simulation.now();
        for (_, fault) in run.fault_expirations.extract_if(.., |(expires_at, _)| *expires_at <= now)
        {
            run.simulation.account.clear_fault(fault);
        }
        if run.retry_at <= now {
            run.retry_at = Time::NEVER;
            run.start_apply(WaitCondition::Done);
        }
    }
    Ok(true)
}

fn check_step(run: &mut CampaignRun) -> CheckResult {
    if let Some(violation) = run.simulation.account.get_violations().first() {
        return Err(format!("{}: {}", violation.invariant, violation.detail));
    }
    check_sync_order(run)?;
    check_prune_order(run)?;
    let (now, (window_start, step_count)) = (run.simulation.now(), run.step_window);
    run.step_window = if now - window_start < Duration::from_secs(1) {
        (window_start, step_count + 1)
    } else {
        (now, 0)
    };
    if step_count > MAX_STEPS_PER_SECOND {
        return Err(format!(
            "busy loop: a process exceeded {MAX_STEPS_PER_SECOND} steps per second"
        ));
    }
    check_exited_commands(run)
}

fn record_fault_hits(run: &mut CampaignRun, is_unfinished: bool) {
    if run.simulation.account.get_stats().injected_faults != run.fault_counts {
        let previous_counts = std::mem::replace(
            &mut run.fault_counts,
            run.simulation.account.get_stats().injected_faults.clone(),
        );
        for (fault, fault_count) in run.fault_counts.clone().into_iter().filter(|_| is_unfinished) {
            run.record_hit(
                format!("{fault:?}"),
                fault_count - previous_counts.get(&fault).unwrap_or(&0),
            );
        }
    }
}
