//! Measures the time to detect that a release of 1,000 crashing tasks has failed.

use std::time::Duration;

use ecs_roll::commands::{self, WaitOptions};
use ecs_roll::model::{DeploymentState, Event, ServiceSpec, seconds};
use itertools::Itertools;
use serde_json::json;

use crate::baselines;
use crate::common::Table;
use crate::common::figures::{format_counts, format_durations, format_speedup};
use crate::common::services::{self, Compute, Service};
use crate::run::{self, Run};
use crate::workloads::build_load_balanced_service;

const TICK: Duration = Duration::from_millis(100);

/// The time until the failure was detected, and the number of tasks launched by then.
type FailureDetection = (Duration, u64);

pub fn print_table(seeds: &[u64]) {
    let columns = [
        "Launch type",
        "ecs-roll detection time, s",
        "Circuit breaker detection time, s",
        "Speedup",
        "Tasks launched by ecs-roll",
        "Tasks launched by ECS",
    ];
    let mut table = Table::new(
        "Failure detection for a crashing release: median (max; min for speedup)",
        &columns,
    );
    for (name, compute) in [("Fargate", Compute::Fargate), ("EC2", Compute::Instances)] {
        let services =
            [Service { compute, has_load_balancer: false, ..build_load_balanced_service() }];
        let samples = seeds
            .iter()
            .map(|&seed| {
                (measure_ecs_roll(&services, seed), measure_circuit_breaker(&services, seed))
            })
            .collect_vec();
        table.print_row(&[
            name.into(),
            format_durations(samples.iter().map(|(ecs_roll_result, _)| ecs_roll_result.0)),
            format_durations(samples.iter().map(|(_, breaker_result)| breaker_result.0)),
            format_speedup(
                samples
                    .iter()
                    .map(|(ecs_roll_result, breaker_result)| (breaker_result.0, ecs_roll_result.0)),
            ),
            format_counts(samples.iter().map(|(ecs_roll_result, _)| ecs_roll_result.1)),
            format_counts(samples.iter().map(|(_, breaker_result)| breaker_result.1)),
        ]);
    }
}

fn measure_ecs_roll(services: &[Service], seed: u64) -> FailureDetection {
    let mut simulation = services::create_simulation(services, seed);
    run::run_ecs_roll(&mut simulation, &services::load_manifests(services, "v1").services);
    let mut simulation = ecs_roll::sim::Simulation::new(simulation.account);
    let started_at = Run::start_measurement(&mut simulation.account);
    let apply_request =
        run::build_apply_request(&services::load_manifests(services, "crash").services);
    let pid = simulation
        .start_process(|cx| commands::apply_manifests(cx, apply_request, WaitOptions::default()))
        .pid;
    loop {
        assert!(simulation.is_running(pid), "apply exited without a rollback");
        simulation.run_for(TICK);
        let events = simulation.take_events(pid);
        if events.iter().any(|(_, event)| matches!(event, Event::RollbackStarted { .. })) {
            return (
                simulation.now() - started_at,
                simulation.account.get_stats().launched_task_count,
            );
        }
    }
}

/// Measures the time until ECS's circuit breaker trips. A waiter would report it later.
fn measure_circuit_breaker(services: &[Service], seed: u64) -> FailureDetection {
    let build_spec_with_breaker = |tag| -> ServiceSpec {
        let mut spec = services::load_manifests(services, tag).services.remove(0);
        let breaker = json!({"deploymentCircuitBreaker": {"enable": true, "rollback": false}});
        spec.fields.other_fields.insert("deploymentConfiguration".into(), breaker);
        spec
    };
    let (mut account, crashing_spec) =
        (services::create_simulation(services, seed).account, build_spec_with_breaker("crash"));
    baselines::run_ecs_scheduler(&mut account, &[build_spec_with_breaker("v1")]);
    let started_at = Run::start_measurement(&mut account);
    let arn = baselines::register_definition(&mut account, &crashing_spec).unwrap();
    baselines::deploy_service(&mut account, &crashing_spec, &arn).unwrap();
    while account.get_ecs_service(&crashing_spec.key).unwrap().deployments[0].state
        != Some(DeploymentState::Failed)
    {
        assert!(
            account.now() - started_at < seconds(3600),
            "the ECS circuit breaker did not trip within 3600 s"
        );
        account.advance_time(TICK);
    }
    (account.now() - started_at, account.get_stats().launched_task_count)
}
