use crate::inventory::test_tasks::NOW;
use crate::inventory::{Placement, PlacementBackoff};
use crate::model::{Capacity, LaunchType, seconds};

const PLACEMENT: Placement =
    Placement { capacity: Capacity::LaunchType(LaunchType::Fargate), subnet: None };

fn build_backoff(failure_count: u32) -> PlacementBackoff {
    let mut backoff = PlacementBackoff::default();
    (0..failure_count).for_each(|_| backoff.record_failure(PLACEMENT, "no capacity", NOW, NOW));
    backoff
}

#[test]
fn doubles_the_delay_with_each_failure_up_to_the_maximum() {
    for (failure_count, expected_seconds) in [(1, 2), (3, 8), (40, 300)] {
        assert_eq!(
            build_backoff(failure_count).get_retry_time(&PLACEMENT, false),
            Some(NOW + seconds(expected_seconds))
        );
    }
}

#[test]
fn caps_the_delay_of_the_only_placement() {
    assert_eq!(build_backoff(40).get_retry_time(&PLACEMENT, true), Some(NOW + seconds(8)));
}

#[test]
fn ignores_the_outcome_of_a_launch_sent_before_the_latest_failure() {
    let mut backoff = build_backoff(1);
    backoff.record_failure(PLACEMENT, "no capacity", NOW - seconds(1), NOW);
    backoff.record_success(&PLACEMENT, NOW - seconds(1));
    assert_eq!(backoff.get_retry_time(&PLACEMENT, false), Some(NOW + seconds(2)));
    backoff.record_success(&PLACEMENT, NOW);
    assert_eq!(backoff.get_retry_time(&PLACEMENT, false), None);
}
