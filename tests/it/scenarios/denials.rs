//! Required calls that IAM denies.

use ecs_roll::model::ApiOperation;
use ecs_roll::sim::InjectedFault;

use super::harness::TestHarness;
use super::manifest::{Manifest, build_service};

#[track_caller]
fn assert_fails_with_denied_action(web: &Manifest, operation: ApiOperation) {
    println!("{operation}");
    let mut harness = TestHarness::with_quick_timings();
    harness.deploy_baseline(&[web]);
    harness.inject_fault(InjectedFault::Denied.for_operation(operation));
    let output = harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(1);
    output.assert_diagnostic_contains(&format!("allow {operation}"));
    output.assert_elapsed_under(120);

    harness.clear_faults();
    harness.run_apply(&[&web.with_image("app:2")]).expect_exit_code(0);
    assert_eq!(
        (harness.format_serving_images(web), harness.get_manifest_stats(web).min_serving_count),
        ("3 app:2".into(), 3)
    );
    harness.assert_no_leaks();
}

#[test]
fn exits_1_and_keeps_serving_when_ecs_call_is_denied() {
    let web = build_service("web", 3).without_min_ready().with_load_balancer();
    for operation in [
        ApiOperation::RegisterTaskDefinition,
        ApiOperation::ListTasks,
        ApiOperation::DescribeTasks,
        ApiOperation::StopTask,
    ] {
        assert_fails_with_denied_action(&web, operation);
    }
}

#[test]
fn exits_1_and_keeps_serving_when_load_balancer_call_is_denied() {
    for operation in [
        ApiOperation::RegisterTargets,
        ApiOperation::DeregisterTargets,
        ApiOperation::DescribeTargetHealth,
    ] {
        assert_fails_with_denied_action(
            &build_service("web", 3).without_min_ready().with_load_balancer(),
            operation,
        );
    }
}

#[test]
fn exits_1_and_keeps_serving_when_cloud_map_call_is_denied() {
    for operation in [
        ApiOperation::GetService,
        ApiOperation::ListInstances,
        ApiOperation::RegisterInstance,
        ApiOperation::DeregisterInstance,
        ApiOperation::GetOperation,
    ] {
        assert_fails_with_denied_action(
            &build_service("web", 3).without_min_ready().with_cloud_map(),
            operation,
        );
    }
}

#[test]
fn exits_1_when_state_table_call_is_denied() {
    for operation in [ApiOperation::GetItem, ApiOperation::Query, ApiOperation::PutItem] {
        assert_fails_with_denied_action(&build_service("web", 3).without_min_ready(), operation);
    }
}

#[test]
fn exits_1_when_native_rollout_call_is_denied() {
    for operation in [
        ApiOperation::UpdateService,
        ApiOperation::DescribeServices,
        ApiOperation::ListTasks,
        ApiOperation::DescribeTasks,
    ] {
        assert_fails_with_denied_action(
            &build_service("web", 3)
                .without_min_ready()
                .with_load_balancer()
                .with_native_scheduler(),
            operation,
        );
    }
}

#[test]
fn resumes_healing_after_access_or_credentials_are_restored() {
    for rule in [
        InjectedFault::Denied.for_operation(ApiOperation::RunTask),
        InjectedFault::Denied.to_rule(),
        InjectedFault::ExpiredCredentials.to_rule(),
    ] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 3).with_load_balancer());
        harness.deploy_baseline(&[&web]);
        let controller = harness.start_controller_and_wait();
        harness.inject_fault(rule);
        let task = harness.list_task_ids(&web).remove(0);
        harness.crash_task(&task);
        harness.advance_seconds(300);
        assert!(
            harness.format_process_transcript(controller.pid).contains("warning"),
            "{}",
            harness.format_process_transcript(controller.pid)
        );
        harness.clear_faults();
        harness.advance_seconds(90);
        assert_eq!(
            (
                harness.get_manifest_stats(&web).serving_count,
                harness.get_manifest_stats(&web).launched_count
            ),
            (3, 1)
        );
        harness.assert_no_leaks();
    }
}
