//! Benchmarks release duration in the simulator, against a lower bound and against ECS's scheduler.

mod baselines;
mod bound;
#[path = "../common/mod.rs"]
mod common;
mod crash;
mod fairness;
mod healthy;
mod run;
mod workloads;

use clap::Parser;
use itertools::Itertools;

/// `plan` simulates with seeds below this value.
const FIRST_SEED: u64 = 1000;

fn main() {
    let options = common::Options::parse();
    let seeds = (FIRST_SEED..FIRST_SEED + options.seeds).collect_vec();
    let workloads =
        workloads::WORKLOADS.iter().filter(|workload| options.is_selected(workload.name));
    healthy::print_tables(
        &workloads.flat_map(|workload| healthy::measure_workload(workload, &seeds)).collect_vec(),
    );
    if options.is_selected("fairness") {
        fairness::print_small_service_delay(&seeds);
        fairness::print_identical_services(&seeds);
    }
    if options.is_selected("crash") {
        crash::print_table(&seeds);
    }
}
