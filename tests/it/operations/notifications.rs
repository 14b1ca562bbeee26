use std::time::Duration;

use ecs_roll::commands::{ApplyRequest, WaitOptions, apply_manifests};
use ecs_roll::controller::notifier::Notifier;
use ecs_roll::model::{
    AccountSpec, ApiOperation, Call, Diagnostic, FailedContainer, RolloutFailure, RolloutOutcome,
    Time, seconds,
};
use ecs_roll::rollout::{RolloutState, ServiceRecord};
use ecs_roll::sim::{InjectedFault, ProcessOptions, Simulation};
use itertools::Itertools;
use serde_json::Value;

use super::{CommandOutput, apply_service, build_service, create_simulation, run_command};

const TOPIC_ARN: &str = "arn:aws:sns:us-east-1:123456789012:deploys";
const FIFO_TOPIC_ARN: &str = "arn:aws:sns:us-east-1:123456789012:deploys.fifo";

/// Builds a `Progressing` record and then a succeeded record for each of `service_count` services.
fn build_rollout_records(service_count: usize, topics: &[&str]) -> Vec<ServiceRecord> {
    let spec = build_service("web", |_| {});
    let mut finished_record =
        apply_service(&mut create_simulation(1, std::slice::from_ref(&spec)), &spec).into_data();
    finished_record.current_rollout.topic_arns = topics.iter().map(|&topic| topic.into()).collect();
    let build_record_pair = |index| {
        let mut finished_record = finished_record.clone();
        finished_record.key.name = format!("s{index}").into();
        let mut started_record = finished_record.clone();
        started_record.current_rollout.state = RolloutState::Progressing;
        [started_record, finished_record].map(ServiceRecord::from_data)
    };
    (0..service_count).flat_map(build_record_pair).collect()
}

fn create_simulation_with_topics(seed: u64) -> Simulation {
    let mut simulation = create_simulation(seed, &[]);
    [TOPIC_ARN, FIFO_TOPIC_ARN].into_iter().for_each(|topic| simulation.account.add_topic(topic));
    simulation
}

/// Passes `records` to a `Notifier`, sleeps for `delay_before_flush`, and flushes it.
fn send_notifications(
    simulation: &mut Simulation,
    records: &[ServiceRecord],
    delay_before_flush: Duration,
) -> CommandOutput<()> {
    let records = records.to_vec();
    run_command(simulation, async move |cx| {
        let notifier = Notifier::start(cx, "123456789012");
        records.iter().for_each(|record| notifier.enqueue_notifications(record));
        cx.sleep(delay_before_flush).await;
        notifier.flush().await;
    })
}

fn list_message_bodies(simulation: &Simulation, topic: &str) -> Vec<Value> {
    let messages = simulation.account.list_published_messages(topic).into_iter();
    messages.map(|message| serde_json::from_str(&message.body).unwrap()).collect()
}

fn assert_each_started_then_succeeded(simulation: &Simulation, topic: &str, service_count: usize) {
    let events = (list_message_bodies(simulation, topic).into_iter())
        .map(|body| (body["service"].to_string(), body["event"].clone()))
        .into_group_map();
    assert_eq!(events.len(), service_count);
    assert!(events.values().all(|events| *events == ["started", "succeeded"]), "{events:?}");
}

#[test]
fn delivers_every_event_when_every_second_batch_is_throttled() {
    let records = build_rollout_records(12, &[TOPIC_ARN, FIFO_TOPIC_ARN]);
    for seed in 0..50 {
        let mut simulation = create_simulation_with_topics(seed);
        simulation.account.inject_fault(
            InjectedFault::Throttle.for_operation(ApiOperation::PublishBatch).with_period(2),
        );
        assert_eq!(
            send_notifications(&mut simulation, &records, Duration::ZERO).warnings,
            [],
            "seed {seed}"
        );
        assert_each_started_then_succeeded(&simulation, TOPIC_ARN, 12);
        assert_each_started_then_succeeded(&simulation, FIFO_TOPIC_ARN, 12);
    }
}

#[test]
fn apply_publishes_every_rollout_and_succeeds_despite_sns_errors() {
    let services = (0..12).map(|index| build_service(&format!("s{index}"), |_| {})).collect_vec();
    let apply_with_fault = |fault_rule| {
        let account = AccountSpec { topic_arns: vec![TOPIC_ARN.into()], ..AccountSpec::default() };
        let mut simulation = create_simulation(1, &services);
        simulation.account.add_topic(TOPIC_ARN);
        simulation.account.inject_fault(fault_rule);
        let request = ApplyRequest { services: services.clone(), ..ApplyRequest::default() };
        let options = ProcessOptions { account, ..ProcessOptions::default() };
        let process = simulation.start_process_with_options(options, |cx| {
            apply_manifests(cx, request, WaitOptions::default())
        });
        assert_eq!(simulation.wait_for_exit(&process).unwrap().unwrap().get_exit_code(), 0);
        simulation
    };
    let throttled_simulation = apply_with_fault(
        InjectedFault::Throttle.for_operation(ApiOperation::PublishBatch).with_period(2),
    );
    assert_each_started_then_succeeded(&throttled_simulation, TOPIC_ARN, 12);
    let outage_simulation =
        apply_with_fault(InjectedFault::ServerError.for_operation(ApiOperation::PublishBatch));
    assert!(outage_simulation.now() - throttled_simulation.now() < seconds(5));
}

#[test]
fn resends_only_failed_entries_and_preserves_order_per_service() {
    let records = build_rollout_records(12, &[TOPIC_ARN]);
    for seed in 0..50 {
        let mut simulation = create_simulation_with_topics(seed);
        simulation.account.inject_fault(InjectedFault::FailedEntry.with_probability(0.3));
        assert_eq!(
            send_notifications(&mut simulation, &records, seconds(60)).warnings,
            [],
            "seed {seed}"
        );
        assert_each_started_then_succeeded(&simulation, TOPIC_ARN, 12);
    }
}

#[test]
fn deduplicates_fifo_messages_after_lost_response() {
    let mut simulation = create_simulation_with_topics(1);
    simulation.account.inject_fault(InjectedFault::LostReply.to_rule().with_max_count(2));
    send_notifications(&mut simulation, &build_rollout_records(12, &[FIFO_TOPIC_ARN]), seconds(60));
    assert_each_started_then_succeeded(&simulation, FIFO_TOPIC_ARN, 12);
}

#[test]
fn sends_burst_in_full_batches_without_throttling() {
    let mut simulation = create_simulation_with_topics(1);
    simulation.record_calls();
    send_notifications(&mut simulation, &build_rollout_records(1000, &[TOPIC_ARN]), Duration::ZERO);
    assert_each_started_then_succeeded(&simulation, TOPIC_ARN, 1000);
    let is_full =
        |call: &Call| matches!(call, Call::PublishBatch(batch) if batch.messages.len() == 10);
    assert!(
        simulation
            .get_recorded_calls()
            .iter()
            .filter(|recorded_call| !is_full(&recorded_call.call))
            .count()
            <= 2
    );
    assert_eq!(simulation.account.get_stats().count_throttles(), 0);
}

#[test]
fn limits_flush_to_three_seconds_during_outage_and_reports_dropped_messages() {
    let records = build_rollout_records(12, &[TOPIC_ARN]);
    for fault in [
        InjectedFault::Denied,
        InjectedFault::Throttle,
        InjectedFault::ServerError,
        InjectedFault::LostRequest,
    ] {
        let mut simulation = create_simulation_with_topics(1);
        simulation.account.inject_fault(fault.to_rule());
        let output = send_notifications(&mut simulation, &records, Duration::ZERO);
        assert!(output.elapsed <= seconds(3), "{fault:?}: {:?}", output.elapsed);
        let [warning] = &output.warnings[..] else { panic!("{:?}", output.warnings) };
        assert!(warning.message.starts_with("24 notifications could not be sent"), "{warning}");
    }
}

#[test]
fn sends_each_batch_once_after_retry_quota_is_exhausted() {
    let mut simulation = create_simulation_with_topics(1);
    simulation.account.inject_fault(InjectedFault::ServerError.to_rule());
    let output = send_notifications(
        &mut simulation,
        &build_rollout_records(100, &[TOPIC_ARN]),
        seconds(7200),
    );
    assert!(
        (50..=72)
            .contains(&simulation.account.get_stats().count_calls_to(ApiOperation::PublishBatch))
    );
    assert!(output.warnings.len() > 1, "a long-running process should warn before the final flush");
}

#[test]
fn delivers_to_other_topics_when_one_topic_is_missing() {
    let mut simulation = create_simulation_with_topics(1);
    let missing_topic = format!("{TOPIC_ARN}-missing");
    let output = send_notifications(
        &mut simulation,
        &build_rollout_records(12, &[&missing_topic, TOPIC_ARN]),
        Duration::ZERO,
    );
    assert_each_started_then_succeeded(&simulation, TOPIC_ARN, 12);
    assert!(output.warnings.len() == 1 && output.warnings[0].message.contains(&missing_topic));
}

#[test]
fn deduplicates_events_and_omits_rolling_back_and_superseded_states() {
    let started_record = build_rollout_records(1, &[TOPIC_ARN, TOPIC_ARN]).remove(0);
    let copy_with_state = |state| {
        let mut record = started_record.clone().into_data();
        record.current_rollout.state = state;
        ServiceRecord::from_data(record)
    };
    let superseded_outcome = RolloutOutcome::Superseded { superseded_by: "other-caller".into() };
    let records = [
        started_record.clone(),
        started_record.clone(),
        copy_with_state(RolloutState::RollingBack(Diagnostic::new("crashed").into())),
        copy_with_state(RolloutState::Finished {
            outcome: superseded_outcome,
            timestamp: Time::EPOCH,
        }),
    ];
    let mut simulation = create_simulation_with_topics(1);
    send_notifications(&mut simulation, &records, Duration::ZERO);
    assert_eq!(list_message_bodies(&simulation, TOPIC_ARN).len(), 1);
}

#[test]
fn publishes_rollback_message_equal_to_documented_example() {
    let documentation = include_str!("../../../docs/notifications.md");
    let example = documentation.split("```json").nth(1).unwrap().split("```").next().unwrap();
    let example: Value = serde_json::from_str(example).unwrap();
    let get_text = |field: &str| example[field].as_str().unwrap();
    let get_time = |field: &str| serde_json::from_value(example[field].clone()).unwrap();

    let mut record = build_rollout_records(1, &[TOPIC_ARN]).remove(0).into_data();
    record.key.name = "web".into();
    record.labels.insert("team".into(), "shop".into());
    let (revision, rollout) = (&mut record.revisions[0], &mut record.current_rollout);
    (revision.number, revision.definition) = (15, get_text("taskDefinition").into());
    (rollout.generation, rollout.desired_state.replicas) = (21, Some(40));
    (rollout.requested_by, rollout.started_at) = (get_text("by").into(), get_time("startedAt"));
    let failed_container =
        FailedContainer { task: "0f3c9a".into(), container: "app".into(), definition: "d".into() };
    let diagnostic = Diagnostic::new("3 of 3 new tasks exited with code 1");
    let failure = RolloutFailure { failed_container: Some(failed_container), ..diagnostic.into() };
    let outcome = RolloutOutcome::RolledBack { failure, to_revision: 14 };
    rollout.state = RolloutState::Finished { outcome, timestamp: get_time("time") };

    let mut simulation = create_simulation_with_topics(1);
    send_notifications(&mut simulation, &[ServiceRecord::from_data(record)], Duration::ZERO);
    assert_eq!(list_message_bodies(&simulation, TOPIC_ARN), [example]);
}
