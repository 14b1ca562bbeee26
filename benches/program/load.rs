//! Measures CPU and memory under load, and how they scale with it.

use std::time::Duration;

use ecs_roll::commands::{self, ApplyRequest, WaitOptions};
use ecs_roll::model::seconds;
use ecs_roll::sim::Simulation;
use itertools::Itertools;

use crate::common::Table;
use crate::common::figures::format_median_and_max;
use crate::common::meter::{get_thread_cpu_time, measure_heap_excluding_account, to_megabytes};
use crate::common::services::{self, CLUSTER, Compute, Service};

/// The minimum interval between heap samples. The interval grows to an eighth of the elapsed time.
const MIN_SAMPLE_INTERVAL: Duration = seconds(15);

const ROUNDS: u64 = 3;
const WORKLOADS: [&str; 4] =
    ["`apply`, new", "`apply`, rolling", "`controller`, steady state", "`controller`, rolling"];

type LoadMeasurements = [LoadMeasurement; WORKLOADS.len()];

#[derive(Clone, Copy)]
pub struct LoadMeasurement {
    elapsed: Duration,
    cpu_time: Duration,
    /// The peak sampled heap usage, excluding the simulated account.
    peak_heap_bytes: usize,
}

/// What a run measures. Sampling the heap causes allocator work, which would count as CPU time.
#[derive(Clone, Copy, PartialEq)]
pub enum Measurement {
    Cpu,
    Heap,
}

pub fn print_many_services() {
    print_load_table("1,000 services × 20 tasks", [(100, 20), (1000, 20)]);
}

pub fn print_many_tasks() {
    print_load_table("200 services × 100 tasks", [(200, 10), (200, 100)]);
}

pub fn print_single_service() {
    print_load_table("1 service × 5,000 tasks", [(1, 500), (1, 5000)]);
}

/// `sizes` holds the service count and the tasks per service, at 10% scale and at full scale.
fn print_load_table(name: &str, sizes: [(u32, u32); 2]) {
    let columns = [
        "Workload",
        "Simulated time, s",
        "CPU time, s",
        "CPU utilization, %",
        "CPU time ratio, full to 10% scale",
        "Peak heap, MB",
        "Heap ratio, full to 10% scale",
    ];
    let mut table = Table::new(&format!("Load, {name}: median (max)"), &columns);
    let [tenth_scale_services, full_scale_services] = sizes.map(|(service_count, task_count)| {
        let mut services =
            services::build_uniform_services(service_count, task_count, Compute::Fargate);
        // By default, a target group and a Cloud Map service each hold at most 1,000 tasks.
        if let [service] = &mut services[..] {
            (service.has_load_balancer, service.has_cloud_map_service) = (false, false);
        }
        services
    });
    let rounds = (0..ROUNDS)
        .map(|round| Round::run_round(&tenth_scale_services, &full_scale_services, round))
        .collect_vec();
    let [tenth_scale_heap_measurements, full_scale_heap_measurements] =
        [tenth_scale_services, full_scale_services]
            .map(|services| measure_workloads(&services, 1, Measurement::Heap));
    for (index, workload) in WORKLOADS.into_iter().enumerate() {
        let iter_values = |get_value: fn(LoadMeasurement) -> f64| {
            rounds.iter().map(move |round| get_value(round.full_scale_measurements[index]))
        };
        table.print_row(&[
            workload.into(),
            format_median_and_max(iter_values(|measurement| measurement.elapsed.as_secs_f64()), 0),
            format_median_and_max(iter_values(|measurement| measurement.cpu_time.as_secs_f64()), 2),
            format_median_and_max(
                iter_values(|measurement| {
                    measurement.cpu_time.div_duration_f64(measurement.elapsed) * 100.0
                }),
                2,
            ),
            format_median_and_max(rounds.iter().map(|round| round.compute_growth_ratio(index)), 1),
            format!("{:.0}", to_megabytes(full_scale_heap_measurements[index].peak_heap_bytes)),
            format!(
                "{:.1}",
                full_scale_heap_measurements[index].peak_heap_bytes as f64
                    / tenth_scale_heap_measurements[index].peak_heap_bytes as f64
            ),
        ]);
    }
}

/// One full-scale run between ten runs at 10% scale, so that both scales run under the same host
/// load.
struct Round {
    full_scale_measurements: LoadMeasurements,
    tenth_scale_runs: Vec<LoadMeasurements>,
}

impl Round {
    fn run_round(
        tenth_scale_services: &[Service],
        full_scale_services: &[Service],
        round_index: u64,
    ) -> Round {
        let mut runs = (round_index * 10..)
            .map(|seed| measure_workloads(tenth_scale_services, seed, Measurement::Cpu));
        let mut tenth_scale_runs = runs.by_ref().take(5).collect_vec();
        let full_scale_measurements =
            measure_workloads(full_scale_services, round_index, Measurement::Cpu);
        tenth_scale_runs.extend(runs.take(5));
        Round { full_scale_measurements, tenth_scale_runs }
    }

    fn compute_growth_ratio(&self, workload_index: usize) -> f64 {
        let total_cpu_time: Duration = self
            .tenth_scale_runs
            .iter()
            .map(|measurements| measurements[workload_index].cpu_time)
            .sum();
        self.full_scale_measurements[workload_index]
            .cpu_time
            .div_duration_f64(total_cpu_time / self.tenth_scale_runs.len() as u32)
    }
}

fn measure_workloads(
    services: &[Service],
    seed: u64,
    measurement: Measurement,
) -> LoadMeasurements {
    let simulation = &mut services::create_simulation(services, seed);
    let [initial_apply, rolling_apply] =
        ["v1", "v2"].map(|tag| measure_apply(simulation, services, tag, measurement));

    let (manifest_sender, manifest_receiver) = futures::channel::mpsc::unbounded();
    simulation
        .start_process(|cx| commands::run_controller(cx, vec![CLUSTER.into()], manifest_receiver));
    simulation.run_for(seconds(600));
    let deadline = simulation.now() + seconds(600);
    let steady_state =
        measure_load(simulation, measurement, |simulation| simulation.now() >= deadline);

    let release = services::load_manifests(services, "v3");
    let keys: Vec<_> = release.services.iter().map(|spec| spec.key.clone()).collect();
    manifest_sender.unbounded_send(release).unwrap();
    let controller_release = measure_load(simulation, measurement, |simulation| {
        let mut rollouts =
            keys.iter().map(|key| &simulation.account.get_record(key).unwrap().current_rollout);
        rollouts.all(|rollout| rollout.generation == 3 && rollout.get_outcome().is_some())
    });
    assert_eq!(simulation.account.format_violations_and_leaks(), "");
    [initial_apply, rolling_apply, steady_state, controller_release]
}

pub fn measure_apply(
    simulation: &mut Simulation,
    services: &[Service],
    tag: &str,
    measurement: Measurement,
) -> LoadMeasurement {
    simulation.stream_events(|_, _, _| {});
    let apply_request = ApplyRequest {
        services: services::load_manifests(services, tag).services,
        ..ApplyRequest::default()
    };
    let process = simulation
        .start_process(|cx| commands::apply_manifests(cx, apply_request, WaitOptions::default()));
    let load_measurement = measure_load(simulation, measurement, |_| process.is_done());
    let report = process.take_output().unwrap().unwrap();
    assert_eq!(
        report.get_exit_code(),
        0,
        "{:?}",
        report.services.iter().find(|service| service.outcome.get_exit_code() != 0)
    );
    load_measurement
}

fn measure_load(
    simulation: &mut Simulation,
    measurement: Measurement,
    is_finished: impl Fn(&Simulation) -> bool,
) -> LoadMeasurement {
    simulation.measure_process_time(get_thread_cpu_time);
    let (started_at, mut peak_heap_bytes) = (simulation.now(), 0);
    while !is_finished(simulation) {
        assert!(
            simulation.now() - started_at < Duration::from_hours(6),
            "the workload did not finish within 6 hours"
        );
        for _ in 0..MIN_SAMPLE_INTERVAL.max((simulation.now() - started_at) / 8).as_secs() {
            if !is_finished(simulation) {
                simulation.run_for(seconds(1));
            }
        }
        if measurement == Measurement::Heap {
            peak_heap_bytes = peak_heap_bytes.max(measure_heap_excluding_account(simulation));
        }
    }
    LoadMeasurement {
        elapsed: simulation.now() - started_at,
        cpu_time: simulation.get_process_time(),
        peak_heap_bytes,
    }
}
