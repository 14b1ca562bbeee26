//! Measures the commands that need no AWS access, each as a separate process.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use itertools::Itertools;
use wait4::Wait4;

use crate::common::Table;
use crate::common::meter::to_megabytes;
use crate::common::services::{Compute, build_uniform_services};

pub fn print_table() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    for (service_count, task_count) in [(1, 4), (5, 4), (100, 4), (200, 50), (1000, 4)] {
        let manifest_directory = root.join(service_count.to_string());
        fs::create_dir(&manifest_directory).unwrap();
        for service in build_uniform_services(service_count, task_count, Compute::Fargate) {
            fs::write(
                manifest_directory.join(format!("{}.yaml", service.name)),
                service.to_manifest("v1"),
            )
            .unwrap();
        }
    }
    let mut table =
        Table::new("Process CPU time and peak RSS", &["Command", "CPU time, ms", "Peak RSS, MB"]);
    for (name, arguments, run_count) in [
        ("`--version`", "--version", 9),
        ("`validate`, 1 manifest", "validate 1", 9),
        ("`validate`, 100 manifests", "validate 100", 5),
        ("`validate`, 1,000 manifests", "validate 1000", 5),
        ("`apply --sandbox`, 5 services, 20 tasks", "apply 5 --sandbox=small", 1),
        ("`status --sandbox`, 5 services, 20 tasks", "status --sandbox=small", 5),
        ("`apply --sandbox`, 200 services, 10,000 tasks", "apply 200 --sandbox=large", 1),
        ("`status --sandbox`, 200 services, 10,000 tasks", "status --sandbox=large", 3),
    ] {
        let costs = (0..run_count).map(|_| measure_process(root, arguments)).sorted().collect_vec();
        let (cpu_time, peak_rss_bytes) = costs[run_count / 2];
        let (cpu_millis, peak_rss_megabytes) =
            (cpu_time.as_secs_f64() * 1000.0, to_megabytes(peak_rss_bytes));
        table.print_row(&[
            name.into(),
            format!("{cpu_millis:.1}"),
            format!("{peak_rss_megabytes:.0}"),
        ]);
    }
}

fn measure_process(directory: &Path, arguments: &str) -> (Duration, usize) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ecs-roll"));
    command.args(arguments.split(' ')).current_dir(directory).env_clear();
    let exit_usage =
        command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap().wait4().unwrap();
    assert!(exit_usage.status.success(), "{arguments}: {}", exit_usage.status);
    (exit_usage.rusage.utime + exit_usage.rusage.stime, exit_usage.rusage.maxrss as usize)
}
