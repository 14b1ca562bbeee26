//! New generations: baselines, reuse of revisions, and the limits on a record's history.

use super::support::{
    NOW, apply_changes, build_digests, build_failure, build_requested_event, build_success_event,
};
use crate::model::{
    CanaryStep, PreDeploy, RolloutOutcome, RolloutTrigger, Scheduler, ServiceKey, Time,
};
use crate::rollout::request::MAX_HISTORY_ENTRIES;
use crate::rollout::revision_list::MAX_REVISIONS;
use crate::rollout::test_records::{build_metadata, build_record, build_request, build_revision};
use crate::rollout::{
    Baseline, DeploymentRef, RejectionReason, RolloutEvent, RolloutRequest, ServiceRecord,
    apply_event, create_record,
};

fn build_direct_request(token: &str, trigger: RolloutTrigger, revision_id: &str) -> RolloutRequest {
    let metadata = build_metadata(token);
    RolloutRequest { metadata, trigger, ..build_request(Scheduler::Direct, revision_id) }
}

fn build_native_request(revision_id: &str, live_revision_id: &str) -> RolloutRequest {
    let baseline = Baseline {
        has_completed_rollout: false,
        stable_revision: Some(build_revision(live_revision_id)),
        stable_replicas: Some(7),
        desired_count: Some(7),
        primary_deployment: Some("ecs-svc/1".into()),
        deployed_at: Some(Time::from_micros(5)),
    };
    RolloutRequest { baseline: Some(baseline), ..build_request(Scheduler::Native, revision_id) }
}

fn list_revision_ids(record: &ServiceRecord) -> Vec<&str> {
    record.revisions.iter().map(|revision| revision.id.as_str()).collect()
}

#[test]
fn first_request_records_adopted_ecs_service_as_generation_zero() {
    let key = ServiceKey::new("prod", "web");
    let record = create_record(key.clone(), build_native_request("r1", "live"));
    assert_eq!(list_revision_ids(&record), ["live", "r1"]);
    assert_eq!(record.get_stable_revision().unwrap().number, 1);
    assert_eq!(record.stable_state.as_ref().unwrap().replicas, Some(7));
    assert_eq!(
        (record.current_rollout.generation, record.current_rollout.previous_replicas),
        (1, Some(7))
    );
    assert_eq!(
        record.current_rollout.deployment,
        Some(DeploymentRef::Replacing(Some("ecs-svc/1".into())))
    );
    let [history_entry] = record.history.as_slice() else {
        panic!("history: {:?}", record.history)
    };
    assert_eq!((history_entry.generation, history_entry.revision.as_str()), (0, "live"));
    assert_eq!(history_entry.started_at, Time::from_micros(5));

    assert!(create_record(key, build_native_request("live", "live")).history.is_empty());
}

#[test]
fn request_records_success_of_rollout_that_ecs_completed() {
    let mut request = build_native_request("r3", "r2");
    request.baseline.as_mut().unwrap().has_completed_rollout = true;
    let record = apply_changes(&build_record(Scheduler::Native), [build_requested_event(request)]);
    assert_eq!(record.history.last().unwrap().outcome, RolloutOutcome::Succeeded);
    assert_eq!(record.get_stable_revision().unwrap().id.as_str(), "r2");
}

#[test]
fn request_for_missing_ecs_service_clears_stable_state() {
    let baseline = Some(Baseline::default());
    let request = RolloutRequest { baseline, ..build_request(Scheduler::Native, "r3") };
    let record = apply_changes(&build_record(Scheduler::Native), [build_requested_event(request)]);
    assert_eq!(record.stable_state, None);
    assert_eq!(record.current_rollout.deployment, Some(DeploymentRef::Replacing(None)));
}

#[test]
fn ignores_retried_request_after_later_generation() {
    let record = build_record(Scheduler::Direct);
    let first_request = build_requested_event(build_request(Scheduler::Direct, "r1"));
    assert_eq!(apply_event(&record, first_request, NOW), Ok(None));
}

#[test]
fn only_apply_discards_digests_of_unused_revision() {
    let events = [
        RolloutEvent::DigestsResolved { revision: "r1".into(), digests: build_digests("a") },
        build_success_event(),
    ];
    let record = apply_changes(&build_record(Scheduler::Direct), events);
    for (trigger, expected_digest_count) in [(RolloutTrigger::Apply, 0), (RolloutTrigger::Undo, 1)]
    {
        let event = build_requested_event(build_direct_request("again", trigger, "r1"));
        let updated_record = apply_changes(&record, [event]);
        let revision = updated_record.get_desired_revision().unwrap();
        assert_eq!((revision.number, revision.digests.len()), (1, expected_digest_count));
        assert_eq!(list_revision_ids(&updated_record), ["r2", "r1"]);
    }
}

#[test]
fn request_keeps_canary_step_only_for_same_revision_and_steps() {
    let build_canary_event = |token, revision_id, weight| {
        let mut request = build_direct_request(token, RolloutTrigger::Apply, revision_id);
        request.policy.canary = vec![CanaryStep::SetWeight(weight), CanaryStep::Pause(None)];
        build_requested_event(request)
    };
    let events = [build_canary_event("a", "r3", 25), RolloutEvent::StepCompleted { step_index: 0 }];
    let record = apply_changes(&build_record(Scheduler::Direct), events);
    for (revision_id, weight, expected_index) in [("r3", 25, 1), ("r3", 50, 0), ("r4", 25, 0)] {
        let updated_record = apply_changes(&record, [build_canary_event("b", revision_id, weight)]);
        assert_eq!(
            updated_record.current_rollout.canary_step_index, expected_index,
            "{revision_id} {weight}"
        );
    }
}

#[test]
fn rejects_scale_request_until_pre_deploy_succeeds() {
    let mut request = build_request(Scheduler::Direct, "r3");
    request.policy.pre_deploy =
        vec![PreDeploy { name: "migrate".into(), container: "app".into(), command: Vec::new() }];
    let record = apply_changes(&build_record(Scheduler::Direct), [build_requested_event(request)]);
    let scale_event =
        build_requested_event(build_direct_request("scale", RolloutTrigger::Scale, "r3"));
    let error = apply_event(&record, scale_event.clone(), NOW).unwrap_err();
    assert_eq!(error.reason, RejectionReason::ReleaseInProgress);

    let success_event =
        RolloutEvent::PreDeploySucceeded { revision: "r3".into(), name: "migrate".into() };
    assert_eq!(
        apply_changes(&record, [success_event, scale_event]).current_rollout.trigger,
        RolloutTrigger::Scale
    );
}

#[test]
fn recreating_deleted_service_sets_scheduler_and_resets_pre_deploy() {
    let events = [
        RolloutEvent::PreDeploySucceeded { revision: "r2".into(), name: "migrate".into() },
        RolloutEvent::DeleteRequested(build_metadata("delete")),
        build_success_event(),
        build_requested_event(build_direct_request("again", RolloutTrigger::Apply, "r2")),
    ];
    let record = apply_changes(&build_record(Scheduler::Native), events);
    assert_eq!(record.scheduler, Scheduler::Direct);
    assert!(record.get_desired_revision().unwrap().completed_pre_deploy_names.is_empty());
}

#[test]
fn evicts_old_revisions_only_if_they_cannot_have_tasks() {
    let release_count = MAX_REVISIONS + 5;
    let apply_releases = |final_event: RolloutEvent| {
        let events = (3..=release_count).flat_map(|revision_number| {
            let request = build_request(Scheduler::Direct, &format!("r{revision_number}"));
            [build_requested_event(request), final_event.clone()]
        });
        apply_changes(&build_record(Scheduler::Direct), events)
    };
    let record = apply_releases(build_success_event());
    assert_eq!((record.revisions.len(), list_revision_ids(&record)[0]), (MAX_REVISIONS, "r6"));
    assert!(
        record
            .history
            .iter()
            .all(|history_entry| record.find_revision(&history_entry.revision).is_some())
    );

    let failure_event =
        RolloutEvent::from_outcome(RolloutOutcome::Failed { failure: build_failure() });
    assert_eq!(apply_releases(failure_event).revisions.len(), release_count);
}

#[test]
fn trims_scale_entries_before_releases() {
    let events = (0..2 * MAX_HISTORY_ENTRIES).flat_map(|index| {
        let request = build_direct_request(&format!("scale-{index}"), RolloutTrigger::Scale, "r2");
        [build_success_event(), build_requested_event(request)]
    });
    let record = apply_changes(&build_record(Scheduler::Direct), events);
    assert_eq!(record.history.len(), MAX_HISTORY_ENTRIES);
    assert_eq!((record.history[0].generation, record.history[1].generation), (1, 2));
}
