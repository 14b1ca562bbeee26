//! Rollout notifications published to SNS topics.

use ecs_roll::commands::RolloutCommand;
use ecs_roll::model::{ApiOperation, Limit, LimitValue, Rate};
use ecs_roll::sim::InjectedFault;
use itertools::Itertools;
use serde_json::Value;

use super::execution_modes::run_in_each_mode;
use super::harness::TestHarness;
use super::manifest::{build_numbered_services, build_service, to_refs};

const TOPIC: &str = "arn:aws:sns:us-east-1:123456789012:deploys";

fn add_notification_topic(harness: &mut TestHarness, topic: &str) {
    harness.add_topic(topic);
    harness.account_spec.topic_arns.push(topic.into());
}

/// Returns the service and event of each message in `topic`, as in `web started`.
fn list_notifications(harness: &TestHarness, topic: &str) -> Vec<String> {
    let bodies = harness
        .list_published_messages(topic)
        .into_iter()
        .map(|message| message.body.parse::<Value>().unwrap());
    let format_line = |body: Value| {
        format!("{} {}", body["service"].as_str().unwrap(), body["event"].as_str().unwrap())
    };
    bodies.map(format_line).collect()
}

#[test]
fn publishes_each_start_and_outcome_once() {
    let (mut harness, web) = (TestHarness::with_quick_timings(), build_service("web", 3));
    let fifo_topic = format!("{TOPIC}.fifo");
    add_notification_topic(&mut harness, TOPIC);
    add_notification_topic(&mut harness, &fifo_topic);
    harness.run_apply(&[&web.with_image("app:nopull")]).expect_exit_code(1);
    harness.run_apply(&[&web]).expect_exit_code(0);
    harness.run_apply(&[&web]).expect_exit_code(0);
    harness.run_apply(&[&web.with_image("app:crash")]).expect_exit_code(3);
    harness.run_rollout_command(&web, RolloutCommand::Scale(4)).expect_exit_code(0);
    let outcomes = ["failed", "succeeded", "rolledBack", "succeeded"];
    let expected_notifications =
        outcomes.iter().flat_map(|outcome| ["web started".to_owned(), format!("web {outcome}")]);
    assert_eq!(list_notifications(&harness, TOPIC), expected_notifications.collect_vec());
    assert_eq!(list_notifications(&harness, &fifo_topic), list_notifications(&harness, TOPIC));
}

#[test]
fn publishes_outcome_once_in_every_execution_mode() {
    run_in_each_mode(|harness, mode| {
        let web = build_service("web", 3);
        harness.deploy_baseline(&[&web]);
        add_notification_topic(harness, TOPIC);
        let mut release = mode.start_release(harness, &[&web.with_image("app:2")]);
        harness.advance_seconds(10);
        release.kill_and_restart_owner(harness);
        release.wait_for_output(harness).expect_exit_code(0);
        harness.advance_seconds(5);
        assert_eq!(list_notifications(harness, TOPIC), ["web started", "web succeeded"]);
    });
}

#[test]
fn publishes_each_event_once_despite_throttles_failed_entries_and_low_rate() {
    let fault_injectors: [fn(&mut TestHarness); 3] = [
        |harness| {
            harness.inject_fault(
                InjectedFault::Throttle.for_operation(ApiOperation::PublishBatch).with_period(2),
            )
        },
        |harness| harness.inject_fault(InjectedFault::FailedEntry.to_rule().with_period(3)),
        |harness| {
            harness.declare_limit(Limit::Publish, LimitValue::Rate(Rate { burst: 10.0, rate: 5.0 }))
        },
    ];
    for inject_fault in fault_injectors {
        let (mut harness, services) = (
            TestHarness::with_quick_timings(),
            build_numbered_services(12, |name| build_service(name, 1).without_min_ready()),
        );
        add_notification_topic(&mut harness, TOPIC);
        inject_fault(&mut harness);
        harness.run_apply(&to_refs(&services)).expect_exit_code(0);
        let notifications = list_notifications(&harness, TOPIC);
        assert_eq!((notifications.len(), notifications.iter().unique().count()), (24, 24));
        assert!(harness.get_stats().limit_hits.is_empty());
    }
}

#[test]
fn warns_and_succeeds_when_sns_is_unavailable_or_denied() {
    for fault in [InjectedFault::ServerError, InjectedFault::Denied, InjectedFault::LostRequest] {
        let (mut harness, web) =
            (TestHarness::with_quick_timings(), build_service("web", 3).without_min_ready());
        add_notification_topic(&mut harness, TOPIC);
        harness.inject_fault(fault.for_operation(ApiOperation::PublishBatch));
        let output = harness.run_apply(&[&web]).expect_exit_code(0);
        output.assert_transcript_contains("2 notifications could not be sent");
        output.assert_elapsed_under(10);
    }
}
