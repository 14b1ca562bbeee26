//! Compatibility of the item bodies and the fingerprint with earlier and later versions.

use serde_json::{Value, json};

use super::fingerprint_v1::encode_spec;
use super::{CoordinationItem, Heartbeat, ItemBody};
use crate::model::{
    ApiOperation, Document, Limit, Phase, RolloutOutcome, RolloutPolicy, RolloutTrigger, Scheduler,
    ServiceKey, ServiceSpec, ServiceStatus, TaskCounts, TaskDefinition, Time, WaitReason,
};
use crate::rollout::test_records::{build_record, build_request};
use crate::rollout::{Claim, RolloutEvent, RolloutRequest, ServiceRecord, apply_event};

fn encode_to_value(body: &impl ItemBody) -> Value {
    serde_json::from_str(&body.encode_body()).unwrap()
}

fn decode_from_value<T: ItemBody>(value: &Value) -> T {
    T::decode_body(&value.to_string()).unwrap()
}

/// Adds the field `future` at each of `pointers`, applies `event`, and returns the pointers of the
/// objects that still have the field.
fn list_preserved_objects<'a>(pointers: &[&'a str], event: RolloutEvent) -> Vec<&'a str> {
    let mut body = encode_to_value(&build_record(Scheduler::Direct));
    for pointer in pointers {
        body.pointer_mut(pointer).unwrap()["future"] = json!({"nested": [1, 2.5]});
    }
    let record: ServiceRecord = decode_from_value(&body);
    let updated_json = encode_to_value(&apply_event(&record, event, Time::EPOCH).unwrap().unwrap());
    let is_preserved = |pointer: &&str| {
        updated_json.pointer(pointer).unwrap()["future"] == json!({"nested": [1, 2.5]})
    };
    pointers.iter().copied().filter(is_preserved).collect()
}

#[test]
fn preserves_unknown_record_fields_on_update() {
    let pointers = [
        "",
        "/revisions/0",
        "/revisions/1/fields",
        "/stable",
        "/stable/policy",
        "/current",
        "/current/goal",
        "/current/goal/policy",
        "/past/0",
    ];
    assert_eq!(list_preserved_objects(&pointers, RolloutEvent::Paused), pointers);
    let success_event = RolloutEvent::from_outcome(RolloutOutcome::Succeeded);
    assert_eq!(list_preserved_objects(&pointers, success_event), pointers);
}

#[test]
fn new_generation_inherits_unknown_desired_state_fields_unless_applied_from_manifest() {
    let pointers = ["", "/revisions/1", "/current/goal", "/current"];
    for (trigger, expected_count) in [(RolloutTrigger::Scale, 3), (RolloutTrigger::Apply, 2)] {
        let mut request = RolloutRequest { trigger, ..build_request(Scheduler::Direct, "r2") };
        request.metadata.token = "next".into();
        let event = RolloutEvent::Requested(Box::new(request));
        assert_eq!(list_preserved_objects(&pointers, event), pointers[..expected_count]);
    }
}

#[test]
fn preserves_unknown_claim_fields() {
    let mut body = encode_to_value(&Claim::default());
    body["future"] = json!([1]);
    assert_eq!(encode_to_value(&decode_from_value::<Claim>(&body)), body);
}

fn build_heartbeat(wait_reasons: impl IntoIterator<Item = WaitReason>) -> CoordinationItem {
    let build_status = |wait_reason| ServiceStatus {
        key: ServiceKey::new("prod", "web"),
        scheduler: Scheduler::Direct,
        generation: 1,
        revision: 1,
        phase: Phase::Rolling,
        replicas: 4,
        tasks: TaskCounts::default(),
        wait_reason: Some(wait_reason),
    };
    CoordinationItem::Heartbeat(Heartbeat {
        process: "apply-1".into(),
        is_controller: false,
        max_format: 1,
        written_at: Time::EPOCH,
        active_services: wait_reasons.into_iter().map(build_status).collect(),
    })
}

#[test]
fn decodes_heartbeat_without_its_undecodable_statuses() {
    let mut body = encode_to_value(&build_heartbeat([WaitReason::Inventory, WaitReason::Paused]));
    body["heartbeat"]["busy"][0]["waiting"] = json!({"for": "futureReason"});
    assert_eq!(decode_from_value::<CoordinationItem>(&body), build_heartbeat([WaitReason::Paused]));

    body["heartbeat"]["busy"] = json!("not a list");
    assert_eq!(decode_from_value::<CoordinationItem>(&body), build_heartbeat([]));
}

#[test]
fn writes_statuses_that_oldest_version_cannot_decode_under_separate_key() {
    let build_backoff = |api| WaitReason::Backoff { api, error: "throttled".into() };
    let build_rate_limit = |limit| WaitReason::RateLimit { limit, until: Time::EPOCH };
    let heartbeat = build_heartbeat([
        build_backoff(ApiOperation::RunTask),
        build_rate_limit(Limit::FargateLaunch),
        build_backoff(ApiOperation::DescribeScalableTargets),
        build_rate_limit(Limit::ScalableTargetRead),
        WaitReason::UnrecordedTasks { tasks: 1 },
    ]);
    let body = encode_to_value(&heartbeat);
    let count_statuses = |key: &str| body["heartbeat"][key].as_array().unwrap().len();
    assert_eq!((count_statuses("busy"), count_statuses("statuses")), (2, 3));
    assert_eq!(decode_from_value::<CoordinationItem>(&body), heartbeat);
}

#[test]
fn fingerprint_input_has_fixed_field_names_and_order() {
    let fields = json!({
        "enableExecuteCommand": true,
        "healthCheckGracePeriodSeconds": 5,
        "serviceRegistries": [{"containerPort": 2, "containerName": "app", "port": 1, "registryArn": "r"}],
        "loadBalancers": [{"a": 1, "containerPort": 80, "containerName": "app", "targetGroupArn": "t"}],
        "networkConfiguration": {"awsvpcConfiguration": {"a": 1, "securityGroups": ["g"], "subnets": ["s"]}},
        "capacityProviderStrategy": [{"capacityProvider": "p"}],
        "launchType": "EC2",
    });
    let spec = ServiceSpec {
        key: ServiceKey::new("prod", "web"),
        labels: [("team".into(), "shop".into())].into(),
        scheduler: Scheduler::Direct,
        replicas: None,
        task_definition: TaskDefinition(Document::from_value(json!({"family": "web"}))),
        fields: serde_json::from_value(fields).unwrap(),
        policy: RolloutPolicy::default(),
    };
    let expected = concat!(
        r#"{"key":{"cluster":"prod","name":"web"},"labels":{"team":"shop"},"scheduler":"direct","#,
        r#""replicas":null,"task_definition":{"family":"web"},"fields":{"launchType":"EC2","#,
        r#""capacityProviderStrategy":[{"capacityProvider":"p","weight":0,"base":0}],"#,
        r#""networkConfiguration":{"awsvpcConfiguration":"#,
        r#"{"subnets":["s"],"securityGroups":["g"],"a":1}},"#,
        r#""loadBalancers":[{"targetGroupArn":"t","containerName":"app","containerPort":80,"a":1}],"#,
        r#""serviceRegistries":[{"registryArn":"r","port":1,"containerName":"app","containerPort":2}],"#,
        r#""healthCheckGracePeriodSeconds":5,"enableExecuteCommand":true},"#,
        r#""policy":{"rollingUpdate":null,"canary":[],"minReadySeconds":30,"minDrainSeconds":null,"#,
        r#""progressDeadlineSeconds":600,"spotFallback":false,"rollbackOnAlarms":[],"#,
        r#""bakeSeconds":300,"dependsOn":[],"preDeploy":[]}}"#,
    );
    assert_eq!(encode_spec(&spec), expected);
}
