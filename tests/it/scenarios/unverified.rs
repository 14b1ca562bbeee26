//! A result reports what it could not verify, and an alarm that can never fire is rejected.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{Alarm, ApiOperation};
use ecs_roll::sim::InjectedFault;

use super::harness::TestHarness;
use super::manifest::build_service;

fn build_alarm(name: &str, children: &[&str]) -> Alarm {
    Alarm {
        name: name.into(),
        children: children.iter().map(|name| (*name).into()).collect(),
        ..Alarm::default()
    }
}

#[test]
fn refuses_alarm_that_needs_per_service_metric_of_direct_service() {
    let web = build_service("web", 1).with_field("bakeSeconds", 5);
    let (native_service, other_service) = (web.with_native_scheduler(), web.with_name("worker"));
    for (manifest, alarm, exit_code) in [
        (&web, "cpu", 2),
        (&web, "all", 2),
        (&web, "any", 0),
        (&native_service, "cpu", 0),
        (&other_service, "cpu", 0),
    ] {
        let mut harness = TestHarness::with_quick_timings();
        harness.add_alarm(Alarm { ecs_services: vec![web.get_key()], ..build_alarm("cpu", &[]) });
        harness.add_alarm(build_alarm("errors", &[]));
        harness.add_alarm(build_alarm("all", &["cpu"]));
        harness.add_alarm(build_alarm("any", &["all", "errors"]));
        let output = harness
            .run_apply(&[&manifest.with_field("rollbackOnAlarms", vec![alarm])])
            .expect_exit_code(exit_code);
        assert_eq!(output.format_diagnostics().contains("can never fire"), exit_code == 2);
    }
}

#[test]
fn names_alarm_that_was_firing_throughout_release() {
    let web = build_service("web", 1)
        .with_field("bakeSeconds", 5)
        .with_field("rollbackOnAlarms", vec!["errors"]);
    let mut harness = TestHarness::with_quick_timings();
    harness.set_alarm_state("errors", true);
    let expected_note = "alarm errors was already firing before the rollout, so the alarm did not verify this revision";
    assert_eq!(harness.run_apply(&[&web]).expect_exit_code(0).get_notes(), [expected_note]);
}

#[test]
fn names_each_alarm_that_had_no_data() {
    let web = build_service("web", 1)
        .with_field("bakeSeconds", 5)
        .with_field("rollbackOnAlarms", vec!["errors", "idle", "parent"]);
    let mut harness = TestHarness::with_quick_timings();
    harness.add_alarm(Alarm { has_no_data: true, ..build_alarm("idle", &[]) });
    harness.add_alarm(build_alarm("parent", &["idle"]));
    let expected_notes = ["idle", "parent"].map(|name| {
        format!(
            "alarm {name} had no data at the end of the bake, so the alarm did not verify this revision"
        )
    });
    assert_eq!(harness.run_apply(&[&web]).expect_exit_code(0).get_notes(), expected_notes);
}

#[test]
fn reports_unverified_release_at_zero_replicas() {
    let direct_service = build_service("web", 2).with_load_balancer();
    for (web, has_controller) in [
        (direct_service.with_native_scheduler(), false),
        (direct_service.clone(), false),
        (direct_service, true),
    ] {
        let mut harness = TestHarness::with_quick_timings();
        assert_eq!(harness.run_apply(&[&web]).expect_exit_code(0).get_notes(), [""; 0]);
        if has_controller {
            harness.start_controller_and_wait();
        }
        assert_eq!(
            harness
                .run_rollout_command(&web, RolloutCommand::Scale(0))
                .expect_exit_code(0)
                .get_notes(),
            [""; 0]
        );
        let output =
            harness.run_apply(&[&web.with_replicas(0).with_image("app:crash")]).expect_exit_code(0);
        assert_eq!(
            output.get_notes(),
            ["no task verified this revision, because the service has 0 replicas"]
        );
    }
}

#[test]
fn reports_service_still_running_in_previous_cluster() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 2));
    harness.deploy_baseline(&[&web]);
    let moved_service = web.with_field("cluster", "next");
    let expected_notes = [
        "prod/web is still running: if this service moved from that cluster, run `ecs-roll delete prod/web`",
    ];
    assert_eq!(harness.run_plan(&moved_service).notes, expected_notes);
    assert_eq!(
        harness.run_apply(&[&moved_service]).expect_exit_code(0).get_notes(),
        expected_notes
    );

    let third_cluster_service = web.with_field("cluster", "third");
    assert_eq!(
        harness
            .run_apply(&[&web, &moved_service, &third_cluster_service])
            .expect_exit_code(0)
            .get_notes(),
        [""; 0]
    );
    harness.inject_fault(InjectedFault::Denied.for_operation(ApiOperation::ListClusters));
    harness.run_apply(&[&web.with_field("cluster", "fourth")]).expect_exit_code(0);
}
