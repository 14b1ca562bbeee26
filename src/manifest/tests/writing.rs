//! Tests of `render_yaml`, `render_json`, `export_service` and `generate_schema`.

use super::*;
use crate::ecs_schema::{
    build_ecs_service, compute_field_drift, extract_live_fields, hash_definition,
};
use crate::model::{EcsService, TaskDefinition};

fn build_manifests_with_secrets() -> Manifests {
    let fields = "environment: [{name: KEY, value: 'hunter2 $${{ env.A }}'}], \
                  logConfiguration: {logDriver: splunk, options: {name: hunter2}}";
    let service_connect = "  serviceConnectConfiguration: {enabled: true, logConfiguration: {logDriver: splunk, options: {a: hunter2}}}";
    parse_manifests(
        &(build_service_with_container(fields).replace("direct", "native") + service_connect),
    )
    .unwrap()
}

#[test]
fn redacts_values_by_default_and_rejects_redacted_output_as_input() {
    let manifests = build_manifests_with_secrets();
    let render_as_json =
        |should_show_values| json!(render_json(&manifests, should_show_values)).to_string();
    for redacted_output in [render_yaml(&manifests, false), render_as_json(false)] {
        assert!(
            redacted_output.contains("KEY") && !redacted_output.contains("hunter2"),
            "{redacted_output}"
        );
    }
    assert!(render_as_json(true).contains("\"hunter2 ${{ env.A }}\""));
    assert!(
        parse_manifests(&render_yaml(&manifests, false))
            .unwrap_err()
            .to_string()
            .contains("--show-values")
    );
}

#[test]
fn round_trips_rendered_manifests() {
    let load_path =
        |path| load_manifests(&build_options(get_project_directory(), &[path], &[])).unwrap();
    for manifests in [
        build_manifests_with_secrets(),
        load_path("manifests"),
        load_path("examples/account.yaml"),
        load_path("examples/alarms.yaml"),
    ] {
        assert_render_round_trip(manifests);
    }
}

#[test]
fn renders_values_without_ci_commands() {
    for environment_value in
        ["a\n::error::b", "a\n  ::add-mask::b\n", "a ##[error]b", "##vso[task.a]"]
    {
        let fields = format!("environment: [{{name: A, value: {}}}]", json!(environment_value));
        let manifests = parse_manifests(&build_service_with_container(&fields)).unwrap();
        for line in render_yaml(&manifests, true).lines() {
            let is_command = line.trim_start().starts_with("::")
                || line.contains("##[")
                || line.contains("##vso[");
            assert!(!is_command, "{line}");
        }
        assert_render_round_trip(manifests);
    }
}

/// Exports `live_service`, and asserts that the files load with no drift and the same definition hash.
pub fn assert_export_round_trip(
    live_service: &EcsService,
    definition: &TaskDefinition,
) -> ExportedService {
    let exported_service = export_service(live_service, &"prod".into(), definition);
    let files: Vec<_> =
        exported_service.files.iter().map(|file| (&*file.name, &*file.text)).collect();
    let spec = unwrap_single_spec(TestDirectory::from_files(&files).load_manifests());
    assert_eq!(compute_field_drift(&extract_live_fields(live_service), &spec.fields), []);
    assert_eq!(hash_definition(&spec.task_definition), hash_definition(definition));
    assert_eq!((spec.replicas, spec.policy), (None, Default::default()));
    exported_service
}

#[test]
fn exports_minimal_files_that_load_without_drift() {
    let live_service = build_ecs_service(json!({
        "serviceArn": "arn", "serviceName": "web", "status": "ACTIVE", "desiredCount": 9, "runningCount": 9,
        "capacityProviderStrategy": [{"capacityProvider": "FARGATE", "weight": 1, "base": 0}],
        "platformVersion": "LATEST", "platformFamily": "Linux", "schedulingStrategy": "REPLICA",
        "roleArn": "arn:aws:iam::1:role/aws-service-role/ecs.amazonaws.com/AWSServiceRoleForECS",
        "deploymentConfiguration": {
            "maximumPercent": 200, "minimumHealthyPercent": 50, "strategy": "ROLLING", "bakeTimeInMinutes": 0,
            "deploymentCircuitBreaker": {"enable": true, "rollback": false, "resetOnHealthyTask": true},
            "alarms": {"alarmNames": [], "enable": false, "rollback": false},
        },
        "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["b", "a"], "securityGroups": [], "assignPublicIp": "DISABLED"}},
        "loadBalancers": [{"targetGroupArn": "arn:tg", "containerName": "web", "containerPort": 80}],
        "serviceRegistries": [], "placementStrategy": [], "healthCheckGracePeriodSeconds": 0,
        "deploymentController": {"type": "ECS"}, "propagateTags": "NONE", "enableExecuteCommand": false,
        "availabilityZoneRebalancing": "ENABLED",
        "tags": [{"key": "aws:cloudformation:stack-name", "value": "s"}, {"key": "note", "value": "${{ a }}"}],
    }));
    let definition = json!({
        "family": "web", "revision": 7, "networkMode": "awsvpc", "cpu": "256", "memory": "512", "volumes": [],
        "containerDefinitions": [
            {
                "name": "web", "image": "web:1", "cpu": 0, "essential": true, "mountPoints": [],
                "portMappings": [{"containerPort": 80, "hostPort": 80, "protocol": "tcp"}],
                "environment": [{"name": "TEMPLATE", "value": "${{ env.A }}"}, {"name": "EMPTY", "value": ""}],
            },
            {"name": "agent", "image": "agent:1", "essential": false},
        ],
    });
    let exported_service =
        assert_export_round_trip(&live_service, &serde_json::from_value(definition).unwrap());
    assert_eq!(exported_service.unknown_fields, [""; 0]);
    let format_file = |file: &ExportedFile| {
        format!("== {}, environment: {}\n{}", file.name, file.has_environment, file.text)
    };
    insta::assert_snapshot!(exported_service.files.iter().map(format_file).collect::<String>());
}

#[test]
fn reports_exported_fields_missing_from_ecs_model() {
    let live_service = build_ecs_service(
        json!({"warp": 9, "launchType": "ORBIT", "deploymentConfiguration": {"haste": true}}),
    );
    let definition = json!({"family": "web", "containerDefinitions": [{"name": "app", "image": "a", "gpuColour": "red"}]});
    assert_eq!(
        export_service(&live_service, &"prod".into(), &serde_json::from_value(definition).unwrap())
            .unknown_fields,
        [
            "warp",
            "launchType",
            "deploymentConfiguration.haste",
            "taskDefinition.containerDefinitions.gpuColour"
        ]
    );
}

#[test]
fn committed_schema_matches_generated_schema() {
    let committed_schema =
        fs::read_to_string(get_project_directory().join("schema/ecs-roll.schema.json")).unwrap();
    assert!(
        committed_schema.lines().eq(generate_schema().lines()),
        "run: cargo run -- schema > schema/ecs-roll.schema.json"
    );
}
