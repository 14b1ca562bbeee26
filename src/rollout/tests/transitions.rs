//! Applies every event to a record in every state.

use serde_json::json;
use strum::IntoEnumIterator;

use super::support::{
    NOW, apply_changes, build_digests, build_failure, build_requested_event, build_success_event,
};
use crate::model::{
    CanaryStep, Digests, RolloutFailure, RolloutOutcome, RolloutTrigger, Scheduler, ServiceFields,
    ServiceKey, seconds,
};
use crate::rollout::event::RolloutEventDiscriminants as EventKind;
use crate::rollout::test_records::{
    build_metadata, build_record, build_request, build_revision, edit_record,
};
use crate::rollout::{
    DependencyRef, DeploymentRef, ManifestOrigin, RecordData, RejectionReason, RolloutEvent,
    RolloutRequest, RolloutState, ServiceRecord, SyncEntry, SyncHistory, SyncedManifest,
    apply_event, apply_events,
};

/// The columns of the transition table.
#[derive(Clone, Copy, Debug, strum::EnumIter)]
enum InitialState {
    Progressing,
    Paused,
    RollingBack,
    Succeeded,
    Failed,
    RolledBack,
    Superseded,
    Deleting,
    Deleted,
    DeletionFailed,
}

/// One row of the transition table.
struct Transition {
    event: RolloutEvent,
    /// One character per `InitialState`, in order, ignoring spaces. See `parse_expected_result`.
    expected_results: &'static str,
    /// Converts the initial record to the expected one, for the states in which it changes.
    apply_expected_change: Box<dyn Fn(&mut RecordData)>,
}

impl Transition {
    fn new(
        expected_results: &'static str,
        event: RolloutEvent,
        apply_expected_change: impl Fn(&mut RecordData) + 'static,
    ) -> Transition {
        Transition {
            event,
            expected_results,
            apply_expected_change: Box::new(apply_expected_change),
        }
    }
}

/// `Ok(true)` if the record changes, `Ok(false)` if it does not, and `Err` if the event is rejected.
fn parse_expected_result(symbol: char, state: InitialState) -> Result<bool, RejectionReason> {
    match (symbol, state) {
        ('C', _) => Ok(true),
        ('-', _) => Ok(false),
        ('I', _) => Err(RejectionReason::InvalidTransition),
        ('R', _) => Err(RejectionReason::ReleaseInProgress),
        ('D', InitialState::Deleting) => Err(RejectionReason::DeletionInProgress),
        ('D', InitialState::Deleted) => Err(RejectionReason::Deleted),
        ('D', InitialState::DeletionFailed) => Err(RejectionReason::DeletionFailed),
        _ => panic!("invalid symbol {symbol} for {state:?}"),
    }
}

fn build_dependency(generation: u64) -> DependencyRef {
    DependencyRef { service: ServiceKey::new("prod", "api"), generation }
}

fn build_fields_with_log_options() -> ServiceFields {
    let configuration = json!({"logConfiguration": {"options": {"splunk-token": "secret"}}});
    serde_json::from_value(json!({"serviceConnectConfiguration": configuration})).unwrap()
}

fn build_rolled_back_outcome() -> RolloutOutcome {
    RolloutOutcome::RolledBack { failure: build_failure(), to_revision: 1 }
}

/// A release of `r2` with a canary, a dependency, an ignored alarm and log options, in `state`.
fn build_initial_record(state: InitialState) -> ServiceRecord {
    let progressing_record = edit_record(&build_record(Scheduler::Direct), |record_data| {
        record_data.current_rollout.desired_state.policy.canary =
            vec![CanaryStep::SetWeight(25), CanaryStep::Pause(None)];
        record_data.current_rollout.pending_dependencies = vec![build_dependency(1)];
        record_data.current_rollout.ignored_alarms =
            vec!["errors".to_owned(), "latency".to_owned()];
        record_data.revisions[1].fields = build_fields_with_log_options();
    });
    let rollback_event = RolloutEvent::RollbackStarted(build_failure());
    let failure_event =
        RolloutEvent::from_outcome(RolloutOutcome::Failed { failure: build_failure() });
    let delete_event = RolloutEvent::DeleteRequested(build_metadata("first-delete"));
    let events = match state {
        InitialState::Progressing => return progressing_record,
        InitialState::Paused => vec![RolloutEvent::Paused],
        InitialState::RollingBack => vec![rollback_event],
        InitialState::Succeeded => vec![build_success_event()],
        InitialState::Failed => vec![failure_event],
        InitialState::RolledBack => {
            vec![rollback_event, RolloutEvent::from_outcome(build_rolled_back_outcome())]
        }
        InitialState::Superseded => {
            vec![RolloutEvent::from_outcome(RolloutOutcome::Superseded {
                superseded_by: "ECS".to_owned(),
            })]
        }
        InitialState::Deleting => vec![delete_event],
        InitialState::Deleted => vec![delete_event, build_success_event()],
        InitialState::DeletionFailed => vec![delete_event, failure_event],
    };
    apply_changes(&progressing_record, events)
}

/// The transition table. The `match` is exhaustive, so a new event does not compile without a row.
///
/// The column groups are: unfinished (3 states), finished (4), and deletion (3).
fn list_transitions(event_kind: EventKind) -> Vec<Transition> {
    let transition = match event_kind {
        EventKind::Requested => {
            return vec![
                build_request_transition("CCC CCCC CCC", RolloutTrigger::Apply),
                build_request_transition("CCC CCCC DDD", RolloutTrigger::Undo),
                build_request_transition("RRC CCCC DDD", RolloutTrigger::Restart),
                build_request_transition("CCC CCCC DDD", RolloutTrigger::Scale),
                build_request_transition("III IIII III", RolloutTrigger::Delete),
            ];
        }
        EventKind::Finished => {
            let failed_outcome = RolloutOutcome::Failed { failure: build_failure() };
            let superseded_outcome = RolloutOutcome::Superseded { superseded_by: "ECS".to_owned() };
            return vec![
                build_finish_transition("CCI ---- C--", RolloutOutcome::Succeeded),
                build_finish_transition("CCC ---- C--", failed_outcome),
                build_finish_transition("IIC ---- I--", build_rolled_back_outcome()),
                build_finish_transition("CCC ---- C--", superseded_outcome),
            ];
        }
        EventKind::DeleteRequested => Transition::new(
            "CCC CCCC --C",
            RolloutEvent::DeleteRequested(build_metadata("delete")),
            |record_data| {
                record_data.stable_state = None;
                record_data.revisions[1].fields.hash_log_options();
                start_expected_generation(record_data, "delete", RolloutTrigger::Delete);
                record_data.current_rollout.desired_state.replicas = Some(0);
            },
        ),
        EventKind::Scaled => {
            Transition::new("CCC IIII DDD", RolloutEvent::Scaled { replicas: 6 }, |record_data| {
                record_data.stable_state.as_mut().unwrap().replicas = Some(6);
                record_data.current_rollout.desired_state.replicas = Some(6);
                record_data.current_rollout.previous_replicas = Some(6);
            })
        }
        EventKind::Paused => Transition::new("C-- ---- DDD", RolloutEvent::Paused, |record_data| {
            record_data.current_rollout.is_paused = true;
        }),
        EventKind::Resumed => {
            Transition::new("-C- ---- --D", RolloutEvent::Resumed, |record_data| {
                record_data.current_rollout.is_paused = false;
            })
        }
        EventKind::Promoted => Transition::new(
            "CC- ---- DDD",
            RolloutEvent::Promoted { step_index: Some(1) },
            |record_data| {
                (
                    record_data.current_rollout.is_paused,
                    record_data.current_rollout.canary_step_index,
                ) = (false, 2)
            },
        ),
        EventKind::Aborted => Transition::new(
            "CC- ---- DDD",
            RolloutEvent::Aborted { requested_by: "user".to_owned() },
            |record_data| start_expected_rollback(record_data, RolloutFailure::from_abort("user")),
        ),
        EventKind::DependenciesChanged => Transition::new(
            "CCC CCCC ---",
            RolloutEvent::DependenciesChanged(vec![build_dependency(2)]),
            |record_data| record_data.current_rollout.pending_dependencies[0].generation = 2,
        ),
        EventKind::LabelsChanged => Transition::new(
            "CCC CCCC CCC",
            RolloutEvent::LabelsChanged([("team".into(), "shop".into())].into()),
            |record_data| record_data.labels = [("team".into(), "shop".into())].into(),
        ),
        EventKind::ManifestSynced => {
            let origin = ManifestOrigin { manifest_hash: "hash".into(), defaults: Vec::new() };
            let manifest = SyncedManifest { fingerprint: "f1".into(), origin: origin.clone() };
            Transition::new(
                "CCC CCCC CCC",
                RolloutEvent::ManifestSynced(manifest),
                move |record_data| {
                    let entries = vec![SyncEntry { fingerprint: "f1".into(), applied_at: NOW }];
                    record_data.synced_fingerprint = Some("f1".into());
                    record_data.sync_history =
                        Some(SyncHistory { origin: origin.clone(), entries });
                },
            )
        }
        EventKind::LogOptionsStored => {
            let options_id =
                build_fields_with_log_options().get_log_options().unwrap().compute_id();
            let definitions =
                [(options_id.clone(), "web:logs".into()), ("unused".into(), "web:0".into())];
            let event = RolloutEvent::LogOptionsStored(definitions.into());
            Transition::new("CCC CCCC CCC", event, move |record_data| {
                record_data.log_option_definitions.insert(options_id.clone(), "web:logs".into());
                record_data.revisions[1].fields.hash_log_options();
            })
        }
        EventKind::DependenciesMet => {
            Transition::new("CCC CCCC ---", RolloutEvent::DependenciesMet, |record_data| {
                record_data.current_rollout.pending_dependencies.clear();
            })
        }
        EventKind::PreDeploySucceeded => Transition::new(
            "CCC CCCC CCC",
            RolloutEvent::PreDeploySucceeded { revision: "r2".into(), name: "migrate".into() },
            |record_data| {
                record_data.revisions[1].completed_pre_deploy_names = vec!["migrate".into()]
            },
        ),
        EventKind::TimerStarted => {
            Transition::new("CC- ---- C--", RolloutEvent::TimerStarted, |record_data| {
                record_data.current_rollout.timer_started_at = Some(NOW);
            })
        }
        EventKind::StepCompleted => Transition::new(
            "CC- ---- C--",
            RolloutEvent::StepCompleted { step_index: 0 },
            |record_data| {
                record_data.current_rollout.canary_step_index = 1;
            },
        ),
        EventKind::BecameAvailable => {
            Transition::new("CC- ---- C--", RolloutEvent::BecameAvailable, |record_data| {
                record_data.current_rollout.has_been_available = true;
            })
        }
        EventKind::AlarmsRecovered => Transition::new(
            "CCC CCCC ---",
            RolloutEvent::AlarmsRecovered(vec!["errors".into()]),
            |record_data| record_data.current_rollout.ignored_alarms = vec!["latency".into()],
        ),
        EventKind::DigestsResolved => Transition::new(
            "CCC CCCC CCC",
            RolloutEvent::DigestsResolved { revision: "r2".into(), digests: build_digests("a") },
            |record_data| record_data.revisions[1].digests = build_digests("a"),
        ),
        EventKind::DefinitionPinned => Transition::new(
            "CCC CCCC CCC",
            RolloutEvent::DefinitionPinned {
                revision: "r2".into(),
                digests: Digests::new(),
                definition: "web:pinned".into(),
            },
            |record_data| record_data.revisions[1].pinned_definition = Some("web:pinned".into()),
        ),
        EventKind::DefinitionReplaced => Transition::new(
            "CCC CCCC CCC",
            RolloutEvent::DefinitionReplaced {
                inactive_arn: "web:r1".into(),
                replacement: "web:copy".into(),
            },
            |record_data| record_data.revisions[0].definition = "web:copy".into(),
        ),
        EventKind::DeploymentLinked => Transition::new(
            "CCC ---- C--",
            RolloutEvent::DeploymentLinked(DeploymentRef::Linked("ecs-svc/1".into())),
            |record_data| {
                record_data.current_rollout.deployment =
                    Some(DeploymentRef::Linked("ecs-svc/1".into()))
            },
        ),
        EventKind::RevisionsRecovered => Transition::new(
            "CCC CCCC CCC",
            RolloutEvent::RevisionsRecovered {
                revisions: vec![(build_revision("recovered"), 5)],
                stable_running_count: 4,
            },
            |record_data| {
                record_data.revisions.insert(1, build_revision("recovered"));
                record_data.revisions[1].number = 3;
                if record_data.current_rollout.trigger != RolloutTrigger::Delete {
                    let stable_state = record_data
                        .stable_state
                        .insert(record_data.current_rollout.desired_state.clone());
                    (stable_state.revision, stable_state.replicas) = ("recovered".into(), Some(5));
                }
            },
        ),
        EventKind::MarkedStable => {
            Transition::new("CC- ---- ---", RolloutEvent::MarkedStable, |record_data| {
                record_data.stable_state = Some(record_data.current_rollout.desired_state.clone());
            })
        }
        EventKind::RollbackStarted => Transition::new(
            "CC- ---- C--",
            RolloutEvent::RollbackStarted(build_failure()),
            |record_data| {
                start_expected_rollback(record_data, build_failure());
            },
        ),
    };
    vec![transition]
}

fn build_request_transition(expected_results: &'static str, trigger: RolloutTrigger) -> Transition {
    let request = RolloutRequest { trigger, ..build_request(Scheduler::Direct, "r3") };
    Transition::new(expected_results, build_requested_event(request), move |record_data| {
        record_data.revisions.push(build_revision("r3"));
        record_data.revisions[2].number = 3;
        start_expected_generation(record_data, "apply-r3", trigger);
        let desired_state = &mut record_data.current_rollout.desired_state;
        (desired_state.revision, desired_state.replicas) = ("r3".into(), Some(4));
        desired_state.policy.canary.clear();
    })
}

fn build_finish_transition(expected_results: &'static str, outcome: RolloutOutcome) -> Transition {
    let event = RolloutEvent::Finished { outcome: outcome.clone(), notes: vec!["note".into()] };
    Transition::new(expected_results, event, move |record_data| {
        if outcome == RolloutOutcome::Succeeded
            && record_data.current_rollout.trigger != RolloutTrigger::Delete
        {
            record_data.stable_state = Some(record_data.current_rollout.desired_state.clone());
            record_data.current_rollout.has_been_available = true;
        }
        record_data.current_rollout.state =
            RolloutState::Finished { outcome: outcome.clone(), timestamp: NOW };
        (record_data.current_rollout.is_paused, record_data.current_rollout.notes) =
            (false, vec!["note".into()]);
    })
}

/// Archives the current rollout, and starts another one with the same desired state.
fn start_expected_generation(record_data: &mut RecordData, token: &str, trigger: RolloutTrigger) {
    let previous_rollout = record_data.current_rollout.clone();
    let mut history_entry = record_data.history[0].clone();
    history_entry.generation = previous_rollout.generation;
    history_entry.request_token = previous_rollout.request_token;
    history_entry.trigger = previous_rollout.trigger;
    history_entry.revision = previous_rollout.desired_state.revision.clone();
    history_entry.replicas = previous_rollout.desired_state.replicas;
    history_entry.previous_replicas = previous_rollout.previous_replicas;
    (history_entry.outcome, history_entry.finished_at) = match previous_rollout.state {
        RolloutState::Finished { outcome, timestamp } => (outcome, timestamp),
        _ => (
            RolloutOutcome::Superseded { superseded_by: "user".into() },
            build_metadata(token).requested_at,
        ),
    };
    record_data.history.push(history_entry);

    record_data.current_rollout = build_record(Scheduler::Direct).into_data().current_rollout;
    record_data.current_rollout.generation = previous_rollout.generation + 1;
    record_data.current_rollout.request_token = token.into();
    record_data.current_rollout.trigger = trigger;
    record_data.current_rollout.desired_state = previous_rollout.desired_state;
    record_data.current_rollout.previous_replicas =
        record_data.stable_state.as_ref().and_then(|stable_state| stable_state.replicas);
}

fn start_expected_rollback(record_data: &mut RecordData, failure: RolloutFailure) {
    record_data.current_rollout.state = RolloutState::RollingBack(failure);
    (record_data.current_rollout.is_paused, record_data.current_rollout.has_launched_tasks) =
        (false, true);
}

#[test]
fn applies_every_event_in_every_state_exactly_once() {
    for event_kind in EventKind::iter() {
        for Transition { event, expected_results, apply_expected_change } in
            list_transitions(event_kind)
        {
            assert_eq!(EventKind::from(&event), event_kind);
            let symbols = expected_results.replace(' ', "");
            assert_eq!(symbols.len(), InitialState::iter().count(), "{event_kind:?}");
            for (state, symbol) in InitialState::iter().zip(symbols.chars()) {
                let record = build_initial_record(state);
                let expected = parse_expected_result(symbol, state).map(|is_changed| {
                    is_changed.then(|| edit_record(&record, &apply_expected_change))
                });
                let apply_result =
                    apply_event(&record, event.clone(), NOW).map_err(|error| error.reason);
                assert_eq!(apply_result, expected, "{event:?} in state {state:?}");
                if let Ok(Some(updated_record)) = apply_result {
                    let retry_result =
                        apply_event(&updated_record, event.clone(), NOW + seconds(1));
                    assert_eq!(retry_result, Ok(None), "retry of {event:?} in state {state:?}");
                }
            }
        }
    }
}

#[test]
fn rejects_all_events_if_one_is_rejected() {
    let record = build_initial_record(InitialState::Progressing);
    let events = [build_success_event(), RolloutEvent::Scaled { replicas: 6 }];
    let error = apply_events(&record, events, NOW).unwrap_err();
    assert_eq!(error.reason, RejectionReason::InvalidTransition);
}

#[test]
fn rollback_clears_timer_availability_and_deployment() {
    let events = [
        RolloutEvent::DeploymentLinked(DeploymentRef::Linked("ecs-svc/1".into())),
        RolloutEvent::BecameAvailable,
        RolloutEvent::TimerStarted,
        RolloutEvent::RollbackStarted(build_failure()),
    ];
    let record = apply_changes(&build_record(Scheduler::Native), events);
    assert_eq!(
        (record.current_rollout.timer_started_at, &record.current_rollout.deployment),
        (None, &None)
    );
    assert!(!record.current_rollout.has_been_available);
    assert_eq!(record.get_desired_state(), record.stable_state.as_ref());
}

#[test]
fn retried_promotion_does_not_skip_next_pause() {
    let record = edit_record(&build_record(Scheduler::Direct), |record_data| {
        record_data.current_rollout.desired_state.policy.canary =
            vec![CanaryStep::Pause(Some(seconds(60))); 2];
    });
    let promote_event = RolloutEvent::Promoted { step_index: Some(0) };
    let record = apply_changes(&record, [RolloutEvent::TimerStarted, promote_event.clone()]);
    assert_eq!(
        (record.current_rollout.canary_step_index, record.current_rollout.timer_started_at),
        (1, None)
    );
    assert_eq!(apply_event(&record, promote_event, NOW), Ok(None));
}

#[test]
fn native_rollout_cannot_be_scaled_in_place_or_paused_after_deployment_starts() {
    let get_rejection = |record: &ServiceRecord, event| {
        apply_event(record, event, NOW).err().map(|error| error.reason)
    };
    let record = build_record(Scheduler::Native);
    let scale_event = RolloutEvent::Scaled { replicas: 6 };
    assert_eq!(get_rejection(&record, scale_event), Some(RejectionReason::InvalidTransition));
    assert_eq!(get_rejection(&record, RolloutEvent::Paused), None);

    let link_event = RolloutEvent::DeploymentLinked(DeploymentRef::Linked("ecs-svc/1".into()));
    let record = apply_changes(&record, [link_event]);
    let rejection = get_rejection(&record, RolloutEvent::Paused);
    assert_eq!(rejection, Some(RejectionReason::DeploymentStarted));
}

#[test]
fn pins_native_definition_only_for_current_digests_before_deployment_starts() {
    let build_pinned_event = |digest| RolloutEvent::DefinitionPinned {
        revision: "r2".into(),
        digests: build_digests(digest),
        definition: "web:pinned".into(),
    };
    let digests_event =
        RolloutEvent::DigestsResolved { revision: "r2".into(), digests: build_digests("a") };
    let record = apply_changes(&build_record(Scheduler::Native), [digests_event]);
    assert_eq!(apply_event(&record, build_pinned_event("b"), NOW), Ok(None));

    let pinned_record = apply_changes(&record, [build_pinned_event("a")]);
    let revision = pinned_record.get_desired_revision().unwrap();
    assert_eq!(revision.definition.as_str(), "web:pinned");
    assert_eq!(revision.get_original_definition().as_str(), "web:r2");

    let link_event = RolloutEvent::DeploymentLinked(DeploymentRef::Linked("ecs-svc/1".into()));
    let linked_record = apply_changes(&record, [link_event]);
    assert_eq!(apply_event(&linked_record, build_pinned_event("a"), NOW), Ok(None));
}
