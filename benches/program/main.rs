//! Benchmarks the program's own cost: CPU, memory and API calls.

mod binary;
mod commands;
#[path = "../common/mod.rs"]
mod common;
mod load;

use clap::Parser;

fn main() {
    let options = common::Options::parse();
    let benchmarks: [(&str, fn()); 5] = [
        ("binary", binary::print_table),
        ("commands", commands::print_table),
        ("load of services", load::print_many_services),
        ("load of tasks", load::print_many_tasks),
        ("load of one service", load::print_single_service),
    ];
    benchmarks
        .into_iter()
        .filter(|(name, _)| options.is_selected(name))
        .for_each(|(_, run_benchmark)| run_benchmark());
}
