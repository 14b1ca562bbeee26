//! Pins the documented spelling of enum variants, many of which occur in no recorded fixture.

use serde_json::json;

use super::logs::OneOffOutcomeV1;
use super::outcome::OutcomeV1;
use super::plan::ActionV1;
use super::status::{PhaseV1, WaitReasonV1};
use crate::commands::{Action, OneOffOutcome, ServiceOutcome};
use crate::model::{ApiOperation, Diagnostic, Limit, Phase, ServiceKey, Time, WaitReason, seconds};
use crate::model::{FailedContainer, RolloutFailure, RolloutOutcome};

#[test]
fn serializes_every_wait_reason_as_documented() {
    use WaitReason::*;
    let (since, until) = (Time::EPOCH, Time::EPOCH + seconds(61));
    let (since_text, until_text) = ("1970-01-01T00:00:00Z", "1970-01-01T00:01:01Z");
    let cases = [
        (
            RateLimit { limit: Limit::FargateLaunch, until },
            json!({"for": "budget", "limit": "fargate.launch", "until": until_text}),
        ),
        (
            Backoff { api: ApiOperation::RunTask, error: "throttled".into() },
            json!({"for": "backoff", "api": "RunTask", "error": "throttled"}),
        ),
        (
            Quota { limit: Limit::FargateVcpus, scope: "prod".into(), used_units: 5, quota: 6 },
            json!({"for": "quota", "limit": "fargate.vcpus", "scope": "prod", "used": 5, "quota": 6}),
        ),
        (Capacity { reason: "full".into() }, json!({"for": "capacity", "reason": "full"})),
        (
            CrashLoop { reason: "exited".into(), until },
            json!({"for": "crashLoop", "reason": "exited", "until": until_text}),
        ),
        (Inventory, json!({"for": "inventory"})),
        (Owner { process: "p1".into() }, json!({"for": "owner", "process": "p1"})),
        (NoOwner, json!({"for": "nobody"})),
        (StateTable, json!({"for": "stateTable"})),
        (UnrecordedTasks { tasks: 2 }, json!({"for": "unrecordedTasks", "tasks": 2})),
        (Launches { tasks: 2 }, json!({"for": "launches", "tasks": 2})),
        (Starting { tasks: 2 }, json!({"for": "starting", "tasks": 2})),
        (HealthChecks { tasks: 2 }, json!({"for": "healthChecks", "tasks": 2})),
        (Registration { tasks: 2 }, json!({"for": "registration", "tasks": 2})),
        (MinReady { tasks: 2, until }, json!({"for": "minReady", "tasks": 2, "until": until_text})),
        (
            Draining { tasks: 2, since, until },
            json!({"for": "draining", "tasks": 2, "since": since_text, "until": until_text}),
        ),
        (Stopping { tasks: 2 }, json!({"for": "stopping", "tasks": 2})),
        (
            Dependency { service: ServiceKey::new("prod", "api") },
            json!({"for": "dependency", "service": {"cluster": "prod", "name": "api"}}),
        ),
        (PreDeploy { name: "migrate".into() }, json!({"for": "preDeploy", "name": "migrate"})),
        (Canary { weight: 10, until: None }, json!({"for": "canary", "weight": 10, "until": null})),
        (Paused, json!({"for": "paused"})),
        (Bake { until }, json!({"for": "bake", "until": until_text})),
        (Scheduler { event: None }, json!({"for": "scheduler", "event": null})),
    ];
    for (wait_reason, expected) in cases {
        assert_eq!(json!(WaitReasonV1::from(&wait_reason)), expected);
    }
}

#[test]
fn serializes_every_phase_as_documented() {
    use Phase::*;
    let phases =
        [Rolling, Paused, Serving, RollingBack, Stable, Healing, Failed, Deleting, Deleted];
    let expected = "rolling paused serving rollingBack stable healing failed deleting deleted";
    assert_eq!(json!(phases.map(PhaseV1::from)), json!(Vec::from_iter(expected.split(' '))));
}

#[test]
fn serializes_every_plan_action_as_documented() {
    use Action::*;
    let actions = [Create, Update, Scale, Configure, Resume, Repair, Delete, NoChange];
    let expected = "create update scale configure resume repair delete nothing";
    assert_eq!(json!(actions.map(ActionV1::from)), json!(Vec::from_iter(expected.split(' '))));
}

#[test]
fn serializes_every_service_outcome_as_documented() {
    use ServiceOutcome::*;
    let dependency = ServiceKey::new("prod", "api");
    let dependency_json = json!({"cluster": "prod", "name": "api"});
    let minimal_failure = RolloutFailure::from(Diagnostic::new("crashed"));
    let full_failure = RolloutFailure {
        diagnostic: Diagnostic::from_invalid_input("crashed").with_hint("retry"),
        failed_container: Some(FailedContainer {
            task: "0f3c".into(),
            container: "app".into(),
            definition: "web:2".into(),
        }),
        failed_dependency: Some(dependency.clone()),
    };
    let cases = [
        (Unchanged, json!({"result": "unchanged"})),
        (Serving, json!({"result": "serving"})),
        (Accepted, json!({"result": "accepted"})),
        (TimedOut, json!({"result": "timedOut"})),
        (Interrupted, json!({"result": "interrupted"})),
        (Blocked { dependency }, json!({"result": "heldBack", "dependency": dependency_json})),
        (Finished(RolloutOutcome::Succeeded), json!({"result": "succeeded"})),
        (
            Finished(RolloutOutcome::Superseded { superseded_by: "ci".into() }),
            json!({"result": "superseded", "by": "ci"}),
        ),
        (
            Finished(RolloutOutcome::RolledBack { failure: minimal_failure, to_revision: 1 }),
            json!({
                "result": "rolledBack",
                "failure": {"message": "crashed", "kind": "other"},
                "toRevision": 1,
            }),
        ),
        (
            Finished(RolloutOutcome::Failed { failure: full_failure }),
            json!({"result": "failed", "failure": {
                "message": "crashed",
                "hint": "retry",
                "kind": "invalidInput",
                "culprit": {"task": "0f3c", "container": "app", "definition": "web:2"},
                "heldBackBy": dependency_json,
            }}),
        ),
    ];
    for (outcome, expected) in cases {
        assert_eq!(json!(OutcomeV1::from(&outcome)), expected);
    }
}

#[test]
fn serializes_interrupted_one_off_task_as_documented() {
    let outcome = OneOffOutcome::Interrupted { task: None };
    let expected = json!({"result": "interrupted", "task": null});
    assert_eq!(json!(OneOffOutcomeV1::from(&outcome)), expected);
}
