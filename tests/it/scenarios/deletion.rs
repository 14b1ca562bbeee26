//! Deletions that time out or involve tasks without an address.

use std::time::Duration;

use ecs_roll::commands::{self, RolloutCommand, ServiceOutcome, ServiceSelection, WaitOptions};

use super::harness::TestHarness;
use super::manifest::{CLUSTER, build_service};

#[test]
fn resume_finishes_deletion_that_timed_out() {
    let direct_service = build_service("web", 3).with_load_balancer();
    for web in [direct_service.with_native_scheduler(), direct_service] {
        let mut harness = TestHarness::new();
        harness.deploy_baseline(&[&web]);
        let selection =
            ServiceSelection { names: vec![web.get_key().to_string()], clusters: Vec::new() };
        let wait_options =
            WaitOptions { timeout: Some(Duration::from_secs(20)), ..WaitOptions::default() };
        let delete_process = harness.simulation.start_process(move |cx| {
            commands::run_rollout_command(cx, selection, RolloutCommand::Delete, wait_options)
        });
        harness.wait_for_output(&delete_process).expect_exit_code(5);

        harness
            .run_rollout_command(&web, RolloutCommand::Restart)
            .expect_exit_code(2)
            .assert_diagnostic_contains("`ecs-roll resume prod/web`");
        harness.run_rollout_command(&web, RolloutCommand::Resume).expect_exit_code(0);
        assert!(
            harness.get_record(&web.get_key()).unwrap().is_deleted()
                && harness.list_task_ids(&web).is_empty()
        );
        assert_eq!(
            harness
                .run_rollout_command(&web, RolloutCommand::Resume)
                .expect_exit_code(0)
                .get_outcome(&web),
            &ServiceOutcome::Unchanged
        );
        harness.assert_no_leaks();
    }
}

#[test]
fn stops_inherited_task_with_no_assigned_address() {
    let (mut harness, web) =
        (TestHarness::with_quick_timings(), build_service("web", 1).with_load_balancer());
    harness.deploy_baseline(&[&web]);
    let mut task = (*harness.list_service_tasks(&web.get_key())[0]).clone();
    (task.id, task.ip) = ("0123456789abcdef0123456789abcdef".into(), None);
    harness.import_task(&CLUSTER.into(), &task);
    assert_eq!(
        harness.list_service_tasks(&web.get_key()).iter().filter(|task| task.ip.is_none()).count(),
        1
    );
    harness.run_rollout_command(&web, RolloutCommand::Delete).expect_exit_code(0);
    assert!(harness.list_task_ids(&web).is_empty());
}
