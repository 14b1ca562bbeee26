use std::ops::Range;

use ecs_roll::model::seconds;

use super::services::{Compute, build_uniform_services};
use super::soak_run::SoakRun;
use crate::scenarios::harness::TestHarness;
use crate::scenarios::manifest::build_service;

#[test]
fn keeps_services_converged_through_interruptions_and_releases() {
    let mut run = SoakRun::new(build_uniform_services(3, 6, Compute::HalfSpot), 1);
    let days = [(); 3].map(|()| run.run_day(3, 0.3));
    for day in &days {
        assert!(day.interruption_count > 0 && day.max_detection_delay <= seconds(30), "{day:?}");
        assert!(
            day.max_read_utilization.is_some_and(|(utilization, _)| utilization < 0.5),
            "{day:?}"
        );
        assert_eq!((day.idle_writes, day.throttle_count), (0, 0));
        assert_eq!(day.table_items, days[0].table_items);
    }
}

#[test]
fn stops_growing_state_table_once_history_is_full() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).without_min_ready());
    let mut measure_table_bytes_after = |releases: Range<u32>| -> usize {
        for release_number in releases {
            harness
                .run_apply(&[&web.with_image(&format!("app:{release_number}"))])
                .expect_exit_code(0);
        }
        harness.iter_items().map(|item| item.body.len()).sum()
    };
    // A record keeps 20 rollouts. After that, only the digit counts of its numbers grow.
    let (full_history_table_bytes, final_table_bytes) =
        (measure_table_bytes_after(10..32), measure_table_bytes_after(32..42));
    assert!(
        final_table_bytes < full_history_table_bytes + full_history_table_bytes / 50,
        "{full_history_table_bytes} bytes, then {final_table_bytes}"
    );
}
