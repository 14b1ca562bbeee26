//! Simulates a week of one controller with 200 services and 10,000 tasks.

#[path = "../common/mod.rs"]
mod common;
mod soak_run;

use clap::Parser;

use self::common::meter::{get_thread_cpu_time, measure_heap_excluding_account, to_megabytes};
use self::common::services::{self, Compute};
use self::common::{Options, Table};
use self::soak_run::SoakRun;

/// The fraction of Spot tasks interrupted in each round: about one in seven per day.
const INTERRUPTION_FRACTION: f64 = 0.002;

/// Releases made an hour apart before the measured week. A record grows until it holds ten
/// revisions.
const WARM_UP_RELEASE_COUNT: u32 = 11;

fn main() {
    let options = Options::parse();
    if !options.is_selected("soak") {
        return;
    }
    let columns = [
        "Day",
        "Interruptions",
        "Max detection delay, s",
        "Max bucket utilization in steady state",
        "Writes in steady state",
        "Throttled calls",
        "Table items",
        "Table size, MB",
        "Heap, MB",
        "CPU utilization",
    ];
    let mut table = Table::new("Soak test: 7 days, 200 services, 10,000 tasks", &columns);
    let mut run = SoakRun::new(services::build_uniform_services(200, 50, Compute::HalfSpot), 1);
    for _ in 0..WARM_UP_RELEASE_COUNT {
        run.run_day(3, INTERRUPTION_FRACTION);
    }
    for day_number in 1..=7 {
        run.simulation.measure_process_time(get_thread_cpu_time);
        let (started_at, day_stats) =
            (run.simulation.now(), run.run_day(options.hours * 3, INTERRUPTION_FRACTION));
        let cpu_utilization =
            run.simulation.get_process_time().div_duration_f64(run.simulation.now() - started_at);
        let (utilization, limit) = day_stats.max_read_utilization.unwrap();
        table.print_row(&[
            day_number.to_string(),
            day_stats.interruption_count.to_string(),
            format!("{:.1}", day_stats.max_detection_delay.as_secs_f64()),
            format!("{:.0}% of {limit}", utilization * 100.0),
            day_stats.idle_writes.to_string(),
            day_stats.throttle_count.to_string(),
            day_stats.table_items.to_string(),
            format!("{:.2}", to_megabytes(day_stats.table_bytes)),
            format!("{:.1}", to_megabytes(measure_heap_excluding_account(&mut run.simulation))),
            format!("{:.2}%", cpu_utilization * 100.0),
        ]);
    }
}
