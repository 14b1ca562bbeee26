//! Measures per-service latency when services share a launch bucket.

use std::time::Duration;

use ecs_roll::model::{ServiceSpec, Time};
use ecs_roll::sim::Account;
use itertools::Itertools;

use crate::common::Table;
use crate::common::figures::format_durations;
use crate::common::services::{self, Compute, Service};
use crate::workloads::{self, MAX_SMALL_TASK_COUNT};
use crate::{baselines, run};

pub fn print_small_service_delay(seeds: &[u64]) {
    let samples = seeds.iter().map(|&seed| {
        let services = workloads::build_random_services(seed);
        let small_services = services
            .iter()
            .filter(|service| service.task_count <= MAX_SMALL_TASK_COUNT)
            .cloned()
            .collect_vec();
        let ([isolated_small_duration, _], [contended_small_duration, large_duration]) = (
            measure_last_launch_times(&small_services, seed),
            measure_last_launch_times(&services, seed),
        );
        [
            isolated_small_duration,
            contended_small_duration,
            contended_small_duration.saturating_sub(isolated_small_duration),
            large_duration,
        ]
    });
    let samples = samples.collect_vec();
    let columns = [
        "Small services only",
        "Small services, with large services",
        "Added delay",
        "Large services",
    ];
    Table::new("Seconds until the last launch, for random services: median (max)", &columns)
        .print_row(
            &[0, 1, 2, 3]
                .map(|column| format_durations(samples.iter().map(|sample| sample[column]))),
        );
}

pub fn print_identical_services(seeds: &[u64]) {
    let services = (0..20).map(|index| Service::new(format!("s{index}"), 200, Compute::Fargate));
    let services = services.collect_vec();
    let specs = services::load_manifests(&services, "v1").services;
    let title = "Seconds until each of 20 services of 200 tasks serves traffic: median (max)";
    let mut table = Table::new(title, &["Deployer", "Min, s", "Mean, s", "Max, s"]);
    for (name, is_ecs_roll) in [("ecs-roll", true), ("ECS's scheduler", false)] {
        let samples = seeds.iter().map(|&seed| {
            let mut simulation = services::create_simulation(&services, seed);
            let run = match is_ecs_roll {
                true => run::run_ecs_roll(&mut simulation, &specs),
                false => baselines::run_ecs_scheduler(&mut simulation.account, &specs),
            };
            compute_min_mean_max(&simulation.account, &specs, run.started_at)
        });
        let samples = samples.collect_vec();
        let [min_duration, mean_duration, max_duration] =
            [0, 1, 2].map(|column| format_durations(samples.iter().map(|sample| sample[column])));
        table.print_row(&[name.into(), min_duration, mean_duration, max_duration]);
    }
}

fn compute_min_mean_max(
    account: &Account,
    specs: &[ServiceSpec],
    started_at: Time,
) -> [Duration; 3] {
    let serve_times = specs.iter().map(|spec| account.get_service_stats(&spec.key).fully_served_at);
    let durations =
        serve_times.map(|timestamp| timestamp.unwrap() - started_at).sorted().collect_vec();
    [
        durations[0],
        durations.iter().sum::<Duration>() / durations.len() as u32,
        durations[durations.len() - 1],
    ]
}

/// Returns the time until the last launch of the small services, and of the other services.
fn measure_last_launch_times(services: &[Service], seed: u64) -> [Duration; 2] {
    let (mut simulation, specs) = (
        services::create_simulation(services, seed),
        services::load_manifests(services, "v1").services,
    );
    let started_at = run::run_ecs_roll(&mut simulation, &specs).started_at;
    [true, false].map(|is_small| {
        let specs =
            specs.iter().filter(|spec| (spec.replicas <= Some(MAX_SMALL_TASK_COUNT)) == is_small);
        let tasks = specs.flat_map(|spec| simulation.account.list_service_tasks(&spec.key));
        tasks.filter_map(|task| task.created_at).max().unwrap_or(started_at) - started_at
    })
}
