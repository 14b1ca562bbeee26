use ecs_roll::model::{Event, seconds};
use ecs_roll::sim::{ImageBehavior, Timings};

use crate::scenarios::harness::TestHarness;
use crate::scenarios::manifest::build_service;

#[test]
fn detects_crashing_release_while_other_tasks_still_pull_image() {
    let mut detection_times = [1, 2, 3, 4, 5].map(|seed| {
        let (mut harness, web) = (
            TestHarness::with_seed_and_timings(seed, Timings::default()),
            build_service("web", 100).without_min_ready(),
        );
        harness.deploy_baseline(&[&web]);
        let started_at = harness.now();
        let output = harness.run_apply(&[&web.with_image("app:crash")]);
        let rollback_event =
            output.events.iter().find(|(_, event)| matches!(event, Event::RollbackStarted { .. }));
        rollback_event.unwrap().0 - started_at
    });
    detection_times.sort();
    // No task runs before 16 s or crashes within 3 s of starting, and half are still pulling at 28
    // s.
    assert!(detection_times[2] < seconds(32), "{detection_times:?}");
}

#[test]
fn tolerates_few_tasks_crashing_at_startup() {
    for seed in 0..5 {
        let mut harness = TestHarness::with_seed_and_timings(seed, Timings::default());
        harness.set_image_behavior_with_probability("app", ImageBehavior::crash_after(2), 0.03);
        harness.run_apply(&[&build_service("web", 150)]).expect_exit_code(0);
    }
}
