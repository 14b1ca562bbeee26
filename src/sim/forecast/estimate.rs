//! Computes `plan`'s estimate by running the real `apply` against a simulated copy of the account.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use rayon::iter::{IntoParallelIterator, ParallelExtend, ParallelIterator};

use super::from_snapshot::{load_snapshot, remove_manual_steps};
use super::result::{Bottleneck, Forecast, LaunchWave, ServiceForecast};
use crate::commands;
use crate::commands::{AccountSnapshot, Preview, ServiceOutcome, ServiceReport, WaitOptions};
use crate::model::{
    Diagnostic, Event, Limit, LimitValue, Phase, Rate, ServiceKey, Time, WaitReason,
};
use crate::sim::account::Account;
use crate::sim::simulation::{ProcessOptions, Simulation};
use crate::sim::state::AccountState;

/// Launches that are separated by less than this duration belong to one wave.
const WAVE_GAP: Duration = Duration::from_secs(4);

/// Number of limits, by longest wait, that are simulated again at twice their value.
const MAX_CANDIDATE_LIMITS: usize = 2;

/// A saving below this fraction of the total duration may be sampling noise.
const MIN_SAVING_RATIO: f64 = 0.03;

/// Maximum number of simulated runs. Several are needed because one slow task can add 20% to a
/// short release.
const MAX_RUNS: u64 = 15;

/// Maximum number of calls over all runs, which bounds the CPU time.
const MAX_TOTAL_CALLS: u64 = 30_000;

/// Assumes a healthy release, enough container instance capacity, and no other API traffic.
pub fn compute_forecast(preview: &Preview) -> Forecast {
    let Some(snapshot) = &preview.snapshot else { return Forecast::default() };
    let runs = simulate_runs(preview, snapshot);
    // Both configurations use the same seeds, so that sampling noise is not reported as a saving.
    let baseline_durations: Vec<_> =
        runs.iter().take(runs.len().div_ceil(3)).map(|run| run.total).collect();
    let run = select_typical_run(runs);
    let min_saving = run.total.mul_f64(MIN_SAVING_RATIO);
    let compute_saving = |limit| {
        let doubled_limit_snapshot = double_limit(snapshot, limit);
        let seeds = (0..baseline_durations.len() as u64).into_par_iter();
        let total_durations: Vec<_> = seeds
            .map(|seed| simulate_apply(preview, &doubled_limit_snapshot, seed).0.total)
            .collect();
        compute_mean(&baseline_durations).saturating_sub(compute_mean(&total_durations))
    };
    let bottleneck = (rank_limits_by_wait(&run.events, min_saving).take(MAX_CANDIDATE_LIMITS))
        .map(|limit| Bottleneck {
            limit,
            value: snapshot.limits.get(&limit).copied(),
            saved_duration: compute_saving(limit),
        })
        .find(|bottleneck| bottleneck.saved_duration >= min_saving);
    Forecast { bottleneck, manual_pauses: list_manual_pauses(preview, snapshot), ..run }
}

/// Returns the forecast's `total`, without the extra runs that find the bottleneck.
pub fn estimate_duration(preview: &Preview) -> Duration {
    preview.snapshot.as_ref().map_or(Duration::ZERO, |snapshot| {
        select_typical_run(simulate_runs(preview, snapshot)).total
    })
}

/// Returns one forecast for each seed, starting from 0.
fn simulate_runs(preview: &Preview, snapshot: &AccountSnapshot) -> Vec<Forecast> {
    let (first_run, call_count) = simulate_apply(preview, snapshot, 0);
    let seeds = (1..(MAX_TOTAL_CALLS / call_count.max(1)).min(MAX_RUNS)).into_par_iter();
    let mut runs = vec![first_run];
    runs.par_extend(seeds.map(|seed| simulate_apply(preview, snapshot, seed).0));
    runs
}

/// Returns the run whose total is nearest to the mean.
fn select_typical_run(runs: Vec<Forecast>) -> Forecast {
    let mean_duration = compute_mean(&runs.iter().map(|run| run.total).collect_vec());
    runs.into_iter().min_by_key(|run| run.total.abs_diff(mean_duration)).unwrap_or_default()
}

fn compute_mean(durations: &[Duration]) -> Duration {
    durations.iter().sum::<Duration>() / durations.len().max(1) as u32
}

/// Returns the forecast of one run, and its call count.
fn simulate_apply(preview: &Preview, snapshot: &AccountSnapshot, seed: u64) -> (Forecast, u64) {
    let mut account = Account::new(seed);
    account.set_id_and_region(&preview.identity.account, &preview.region);
    load_snapshot(&mut account.state, snapshot);
    let mut simulation = Simulation::new(account);
    let mut request = snapshot.request.clone();
    request.services.iter_mut().for_each(|spec| remove_manual_steps(&mut spec.policy));
    let options = ProcessOptions { account: snapshot.account.clone(), ..ProcessOptions::default() };
    let process = simulation.start_process_with_options(options, |cx| {
        commands::apply_manifests(cx, request, WaitOptions::default())
    });
    let (reports, diagnostics) = match simulation.wait_for_exit(&process) {
        Some(Ok(report)) => (report.services, Vec::new()),
        Some(Err(diagnostics)) => (Vec::new(), diagnostics),
        None => (Vec::new(), vec![Diagnostic::new("the release would take more than 24 hours")]),
    };
    let events = simulation.take_events(process.pid);
    let mut served_at = BTreeMap::new();
    for (emitted_at, event) in &events {
        if let Event::StatusChanged(status) = event
            && matches!(status.phase, Phase::Serving | Phase::Stable)
        {
            served_at.entry(&status.key).or_insert(*emitted_at - snapshot.taken_at);
        }
    }
    let changed_reports =
        reports.into_iter().filter(|report| report.outcome != ServiceOutcome::Unchanged);
    let services = changed_reports.map(|report| {
        let account = &simulation.account.state;
        let mut tasks = account.iter_alive_tasks(&report.key);
        ServiceForecast {
            waves: group_launch_waves(account, &report.key, snapshot.taken_at),
            time_to_serve: served_at.get(&report.key).copied(),
            time_to_complete: report.elapsed,
            has_observed_starts: tasks
                .any(|task| account.observed_start_durations.contains_key(&task.family)),
            failure: get_failure_diagnostic(&report),
            key: report.key.clone(),
        }
    });
    let (total_duration, services) = (simulation.now() - snapshot.taken_at, services.collect());
    let call_count = simulation.account.get_stats().count_calls();
    (
        Forecast { total: total_duration, services, diagnostics, events, ..Forecast::default() },
        call_count,
    )
}

fn get_failure_diagnostic(report: &ServiceReport) -> Option<Diagnostic> {
    match &report.outcome {
        ServiceOutcome::Blocked { dependency } => Some(Diagnostic::new(format!(
            "dependency {} would not become available",
            dependency.name
        ))),
        _ => report.get_failure().map(|failure| failure.diagnostic.clone()),
    }
}

fn group_launch_waves(
    account: &AccountState,
    key: &ServiceKey,
    started_at: Time,
) -> Vec<LaunchWave> {
    let launch_times = account.iter_alive_tasks(key).filter_map(|task| task.view.created_at);
    let offsets = launch_times
        .filter(|created_at| *created_at > started_at)
        .sorted()
        .map(|created_at| created_at - started_at);
    offsets
        .map(|offset| LaunchWave { task_count: 1, from: offset, to: offset })
        .coalesce(|wave, next_wave| match next_wave.from - wave.to < WAVE_GAP {
            true => Ok(LaunchWave { task_count: wave.task_count + 1, to: next_wave.to, ..wave }),
            false => Err((wave, next_wave)),
        })
        .collect()
}

/// Returns the limits that any one service waited for at least `min_wait`, longest wait first.
fn rank_limits_by_wait(
    events: &[(Time, Event)],
    min_wait: Duration,
) -> impl Iterator<Item = Limit> {
    let (mut current_waits, mut total_waits) = (BTreeMap::new(), BTreeMap::<_, Duration>::new());
    for (emitted_at, event) in events {
        let Event::StatusChanged(status) = event else { continue };
        if let Some((limit, wait_started_at)) = current_waits.remove(&status.key) {
            *total_waits.entry((limit, &status.key)).or_default() += *emitted_at - wait_started_at;
        }
        if let Some(WaitReason::RateLimit { limit, .. } | WaitReason::Quota { limit, .. }) =
            status.wait_reason
        {
            current_waits.insert(&status.key, (limit, *emitted_at));
        }
    }
    let long_waits = total_waits.into_iter().filter(move |(_, duration)| *duration >= min_wait);
    long_waits
        .sorted_by_key(|(_, duration)| Reverse(*duration))
        .map(|((limit, _), _)| limit)
        .unique()
}

fn double_limit(snapshot: &AccountSnapshot, limit: Limit) -> AccountSnapshot {
    let mut snapshot = snapshot.clone();
    if let Some(limit_value) = snapshot.limits.get_mut(&limit) {
        *limit_value = match *limit_value {
            LimitValue::Rate(Rate { burst, rate }) => {
                LimitValue::Rate(Rate { burst: burst * 2.0, rate: rate * 2.0 })
            }
            LimitValue::Quota(quota) => LimitValue::Quota(quota.saturating_mul(2)),
        };
        snapshot.account.limits.insert(limit, *limit_value);
    }
    if limit == Limit::SubnetAddresses {
        // Doubling a subnet adds its used addresses as well as its available ones.
        let tracked_tasks =
            snapshot.inventories.values().flat_map(|inventory| inventory.tasks.values());
        let tasks = tracked_tasks
            .map(|tracked_task| tracked_task.task.get_description())
            .chain(snapshot.other_tasks.values().flatten());
        let used_counts =
            tasks.unique_by(|task| &task.id).filter_map(|task| task.subnet.as_ref()).counts();
        for subnet in snapshot.resources.subnets.values_mut() {
            let used_count = used_counts.get(&subnet.id).map_or(0, |&task_count| task_count as u32);
            subnet.available_address_count =
                subnet.available_address_count.saturating_mul(2).saturating_add(used_count);
        }
    }
    snapshot
}

fn list_manual_pauses(preview: &Preview, snapshot: &AccountSnapshot) -> Vec<ServiceKey> {
    let canaries = (preview.services.iter())
        .filter(|service| service.canary.iter().any(|step| step.needs_promote))
        .map(|service| &service.key);
    let paused_services = snapshot.records.iter().filter(|record| {
        record.current_rollout.is_paused && record.current_rollout.get_outcome().is_none()
    });
    canaries.chain(paused_services.map(|record| &record.key)).sorted().dedup().cloned().collect()
}
