//! Measures each workload's first deployment and rolling update, with ecs-roll and with each
//! baseline.

use std::time::Duration;

use itertools::Itertools;

use crate::baselines;
use crate::bound::{Bound, compute_bound};
use crate::common::Table;
use crate::common::figures::{
    format_counts, format_durations, format_median_and_max, format_pass_count, format_speedup,
};
use crate::common::services::{self, Compute, Service, ZONES};
use crate::run::{self, Run};
use crate::workloads::Workload;

/// The measurements of one release with one seed.
pub struct Sample {
    service_count: usize,
    max_run_task_calls: u64,
    /// ecs-roll configured with ECS's readiness and draining.
    ecs_equivalent_result: (Run, Bound),
    default_policy_result: (Run, Bound),
    estimate: Duration,
    scheduler_run: Run,
    clients_run: Run,
}

/// The measurements of one release with every seed.
pub struct ReleaseResults {
    name: String,
    samples: Vec<Sample>,
}

pub fn measure_workload(workload: &Workload, seeds: &[u64]) -> [ReleaseResults; 2] {
    let (new_samples, rolling_samples) = seeds
        .iter()
        .map(|&seed| measure_seed(&(workload.build_services)(seed), seed).into())
        .unzip();
    [("new", new_samples), ("rolling", rolling_samples)].map(|(release_kind, samples)| {
        ReleaseResults { name: format!("{}, {release_kind}", workload.name), samples }
    })
}

fn measure_seed(services: &[Service], seed: u64) -> [Sample; 2] {
    let ecs_timed_services = services
        .iter()
        .map(|service| Service { has_ecs_timing: true, ..service.clone() })
        .collect_vec();
    let [mut ecs_equivalent_simulation, mut default_policy_simulation, mut baseline_simulation] =
        [(); 3].map(|()| services::create_simulation(services, seed));
    [("v1", false), ("v2", true)].map(|(tag, is_update)| {
        let measure_release = |simulation: &mut _, specs: &[_]| {
            (
                run::run_ecs_roll(simulation, specs),
                compute_bound(&simulation.account, specs, is_update),
            )
        };
        let specs = services::load_manifests(services, tag).services;
        Sample {
            service_count: services.len(),
            max_run_task_calls: compute_max_run_task_calls(services),
            ecs_equivalent_result: measure_release(
                &mut ecs_equivalent_simulation,
                &services::load_manifests(&ecs_timed_services, tag).services,
            ),
            estimate: run::estimate_duration(&mut default_policy_simulation, &specs),
            default_policy_result: measure_release(&mut default_policy_simulation, &specs),
            clients_run: baselines::run_independent_clients(
                &mut baseline_simulation.account.clone(),
                &specs,
                seed,
            ),
            scheduler_run: baselines::run_ecs_scheduler(&mut baseline_simulation.account, &specs),
        }
    })
}

/// Returns the RunTask call target: 1.1 per ten tasks, plus one per zone and capacity provider.
/// Every release here is one wave.
fn compute_max_run_task_calls(services: &[Service]) -> u64 {
    let compute_target = |service: &Service| {
        let provider_count = if service.compute == Compute::HalfSpot { 2 } else { 1 };
        u64::from(service.task_count * 11 / 100 + ZONES * provider_count)
    };
    services.iter().map(compute_target).sum()
}

pub fn print_tables(release_results: &[ReleaseResults]) {
    print_comparison(release_results);
    print_targets(release_results);
}

fn print_comparison(release_results: &[ReleaseResults]) {
    let columns = [
        "Release",
        "Deployer",
        "Time to serve, s",
        "Time to complete, s",
        "API calls",
        "Throttled calls",
        "Undeployed services",
    ];
    let mut table = Table::new("Release duration and API calls: median (max)", &columns);
    for ReleaseResults { name, samples } in release_results {
        let bounds = || samples.iter().map(|sample| &sample.ecs_equivalent_result.1);
        let (time_to_serve, time_to_complete) = (
            format_durations(bounds().map(|bound| bound.time_to_serve)),
            format_durations(bounds().map(|bound| bound.time_to_complete)),
        );
        table.print_row(&[
            name.clone(),
            "Lower bound".into(),
            time_to_serve,
            time_to_complete,
            "".into(),
            "".into(),
            "".into(),
        ]);
        type RunSelector = fn(&Sample) -> &Run;
        let deployers: [(&str, RunSelector); 4] = [
            ("ecs-roll", |sample| &sample.ecs_equivalent_result.0),
            ("ecs-roll, defaults", |sample| &sample.default_policy_result.0),
            ("ECS's scheduler", |sample| &sample.scheduler_run),
            ("Independent clients", |sample| &sample.clients_run),
        ];
        for (deployer, select_run) in deployers {
            let runs = || samples.iter().map(select_run);
            table.print_row(&[
                String::new(),
                deployer.into(),
                format_durations(runs().map(|run| run.time_to_serve)),
                format_durations(runs().map(|run| run.time_to_complete)),
                format_counts(runs().map(|run| run.call_count)),
                format_counts(runs().map(|run| run.throttle_count)),
                format_counts(samples.iter().map(|sample| {
                    (sample.service_count - select_run(sample).deployed_count) as u64
                })),
            ]);
        }
    }
}

fn print_targets(release_results: &[ReleaseResults]) {
    let columns = [
        "Release",
        "Time-to-serve speedup over ECS",
        "Time to serve minus lower bound, s",
        "Time to complete minus lower bound, s",
        "Runs within 1.05 × lower bound + 3 s",
        "Runs within the RunTask call target",
        "`plan` estimate error, %",
        "`plan` estimates within 10%",
    ];
    let mut table = Table::new("Performance targets: median (max; min for speedup)", &columns);
    for ReleaseResults { name, samples } in release_results {
        let iter_ecs_roll_runs = || {
            samples
                .iter()
                .flat_map(|sample| [&sample.ecs_equivalent_result, &sample.default_policy_result])
        };
        let compute_excess =
            |run: Duration, bound: Duration| run.as_secs_f64() - bound.as_secs_f64();
        let is_within_target =
            |run, bound: Duration| compute_excess(run, bound.mul_f64(1.05)) <= 3.0;
        let errors = || {
            let ratios = samples.iter().map(|sample| {
                sample.estimate.div_duration_f64(sample.default_policy_result.0.time_to_complete)
            });
            ratios.map(|ratio| (ratio - 1.0).abs() * 100.0)
        };
        let is_within_call_target = |sample: &Sample| {
            [&sample.ecs_equivalent_result, &sample.default_policy_result]
                .map(|(run, _)| run.run_task_calls <= sample.max_run_task_calls)
        };
        table.print_row(&[
            name.clone(),
            format_speedup(samples.iter().map(|sample| {
                (sample.scheduler_run.time_to_serve, sample.ecs_equivalent_result.0.time_to_serve)
            })),
            format_median_and_max(
                iter_ecs_roll_runs()
                    .map(|(run, bound)| compute_excess(run.time_to_serve, bound.time_to_serve)),
                1,
            ),
            format_median_and_max(
                iter_ecs_roll_runs().map(|(run, bound)| {
                    compute_excess(run.time_to_complete, bound.time_to_complete)
                }),
                1,
            ),
            format_pass_count(iter_ecs_roll_runs().map(|(run, bound)| {
                is_within_target(run.time_to_serve, bound.time_to_serve)
                    && is_within_target(run.time_to_complete, bound.time_to_complete)
            })),
            format_pass_count(samples.iter().flat_map(is_within_call_target)),
            format_median_and_max(errors(), 1),
            format_pass_count(errors().map(|error| error <= 10.0)),
        ]);
    }
}
