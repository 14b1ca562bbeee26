//! Validation of `Service` and `Account` specs.

use super::*;
use crate::model::{
    CanaryStep, CountOrPercent, Limit, LimitValue, PreDeploy, Rate, RollingUpdate, RolloutPolicy,
    seconds,
};

const NETWORK: &str = "networkConfiguration: {awsvpcConfiguration: {subnets: [a]}}";

fn build_awsvpc_service(size_fields: &str, extra_fields: &str) -> String {
    build_service("web", extra_fields)
        .replace("family: web", &format!("family: web, networkMode: awsvpc{size_fields}"))
}

#[test]
fn uses_default_policy_and_no_fields_for_minimal_spec() {
    let spec = parse_spec(&build_service("web", ""));
    assert_eq!(
        (spec.replicas, spec.policy, spec.fields),
        (None, RolloutPolicy::default(), Default::default())
    );
}

#[test]
fn reads_every_rollout_setting() {
    let spec = parse_spec(&build_service(
        "web",
        "strategy:\n  rollingUpdate: {maxSurge: 50%, maxUnavailable: 2}\n  \
         canary: {steps: [{setWeight: 10}, {pause: {duration: 1h30m}}, {pause: {duration: 45}}, {pause: {}}]}\n\
         minReadySeconds: 5\nminDrainSeconds: 0\nprogressDeadlineSeconds: 90\nspotFallback: true\n\
         rollbackOnAlarms: [web 5xx]\nbakeSeconds: 60\npreDeploy: [{name: migrate, command: [up, 1]}]",
    ));
    let pauses = [Some(seconds(5400)), Some(seconds(45)), None].map(CanaryStep::Pause);
    let expected = RolloutPolicy {
        rolling_update: Some(RollingUpdate {
            max_surge: CountOrPercent::Percent(50),
            max_unavailable: CountOrPercent::Count(2),
        }),
        canary: [CanaryStep::SetWeight(10)].into_iter().chain(pauses).collect(),
        min_ready_seconds: 5,
        min_drain_seconds: Some(0),
        progress_deadline_seconds: 90,
        spot_fallback: true,
        rollback_on_alarms: vec!["web 5xx".into()],
        bake_seconds: 60,
        depends_on: Vec::new(),
        pre_deploy: vec![PreDeploy {
            name: "migrate".into(),
            container: "app".into(),
            command: vec!["up".into(), "1".into()],
        }],
        unknown_fields: Default::default(),
    };
    assert_eq!(spec.policy, expected);
}

#[test]
fn reports_all_errors_with_line_and_hint() {
    let web_manifest = build_service(
        "web",
        "replica: 3\nminReadySeconds: soon\ndependsOn: [apii]\npreDeploy: [{name: a, container: db, command: [x]}]",
    );
    let api_manifest = build_service("api", "desiredCount: 2").replace("  scheduler: direct\n", "");
    insta::assert_snapshot!(
        parse_manifests(&format!("{web_manifest}---\n{api_manifest}")).unwrap_err()
    );
}

#[test]
fn rejects_invalid_header_name_field_and_cluster() {
    assert_rejected(
        &build_service("web", "").replace("ecs-roll/v1", "apps/v1"),
        "`apiVersion` must be ecs-roll/v1",
    );
    assert_rejected(
        &build_service("web", "").replace("Service", "Servce"),
        "did you mean `Service`?",
    );
    assert_rejected(&build_service("web", "").replace("kind: Service\n", ""), "`kind` is missing");
    assert_rejected(
        &build_service("web", "").replace("apiVersion: ecs-roll/v1\n", ""),
        "`apiVersion` is missing",
    );
    assert_rejected(&build_service("web", "serviceName: web"), "`metadata.name`");
    assert_rejected(
        &build_service("web", "").replace("prod", "arn:aws:ecs:us-east-1:1:cluster/prod"),
        "not its ARN",
    );
}

#[test]
fn direct_accepts_run_task_fields_and_rejects_native_only_fields() {
    let spec = parse_spec(&build_service(
        "web",
        "enableExecuteCommand: yes\ntags: [{key: a, value: 1}]\nhealthCheckGracePeriodSeconds: '9'",
    ));
    assert_eq!(
        json!(spec.fields.other_fields),
        json!({"enableExecuteCommand": true, "tags": [{"key": "a", "value": "1"}]})
    );
    assert_eq!(spec.fields.health_check_grace_period_seconds, Some(9));
    for field in [
        "serviceConnectConfiguration: {enabled: true}",
        "deploymentConfiguration: {maximumPercent: 150}",
        "schedulingStrategy: DAEMON",
        "propagateTags: SERVICE",
        "loadBalancers: [{loadBalancerName: old, containerName: app, containerPort: 80}]",
    ] {
        assert_rejected(&build_service("web", field), "`scheduler: direct`");
        parse_manifests(&build_native_service(field)).unwrap();
    }
}

#[test]
fn native_rejects_unsupported_and_overlapping_fields() {
    for (fields, expected) in [
        ("strategy: {canary: {steps: [{setWeight: 10}]}}", "an ECS deployment strategy"),
        ("spotFallback: true", "`spec.spotFallback` is not supported"),
        ("minDrainSeconds: 5", "`spec.minDrainSeconds` is not supported"),
        (
            "strategy: {rollingUpdate: {maxSurge: 1}}\ndeploymentConfiguration: {maximumPercent: 150}",
            "overlaps",
        ),
        (
            "strategy: {rollingUpdate: {maxSurge: 1}}\ndeploymentConfiguration: {strategy: LINEAR}",
            "overlaps",
        ),
        ("rollbackOnAlarms: [a]\ndeploymentConfiguration: {alarms: {enable: true}}", "overlaps"),
        ("deploymentController: {type: CODE_DEPLOY}", "must be ECS"),
        ("schedulingStrategy: DAEMON\nreplicas: 2", "cannot be set for a daemon"),
    ] {
        assert_rejected(&build_native_service(fields), expected);
    }
}

#[test]
fn rejects_incompatible_fields() {
    let format_providers = |providers: &str| format!("capacityProviderStrategy: [{providers}]");
    let format_load_balancer = |container_fields: &str| {
        format!("loadBalancers: [{{targetGroupArn: 'arn:tg', {container_fields}}}]")
    };
    let format_canary = |steps: &str| {
        format!("strategy: {{rollingUpdate: {{maxSurge: 25%}}, canary: {{steps: [{steps}]}}}}")
    };
    for (fields, expected) in [
        (NETWORK.into(), "requires `networkMode: awsvpc`"),
        (
            format!("launchType: EC2\n{}", format_providers("{capacityProvider: a, weight: 1}")),
            "together with `launchType`",
        ),
        (
            format_providers("{capacityProvider: a}, {capacityProvider: b}"),
            "no provider with a weight",
        ),
        (
            format_providers(
                "{capacityProvider: a, weight: 1, base: 1}, {capacityProvider: b, base: 1}",
            ),
            "more than one provider",
        ),
        ("launchType: EC2\nspotFallback: true".into(), "no Spot capacity"),
        (
            format_load_balancer("containerName: web, containerPort: 80"),
            "not a container of the task",
        ),
        (
            format_load_balancer("containerName: app, containerPort: 81"),
            "the container's `portMappings` have 80",
        ),
        (
            "serviceRegistries: [{registryArn: 'arn:r'}]".into(),
            "requires `containerName` and `containerPort`",
        ),
        ("strategy: {rollingUpdate: {maxSurge: 0%}}".into(), "both resolve to 0"),
        (
            "replicas: 5\nstrategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}}".into(),
            "both resolve to 0",
        ),
        (format_canary("{setWeight: 30}"), "more tasks than `maxSurge`"),
        (format_canary("{setWeight: 20}, {setWeight: 10}"), "decreases `setWeight` from 20 to 10"),
        (format_canary("{setWeight: 20, pause: {}}"), "either `setWeight` or `pause`"),
        (format_canary("{pause: {duration: -5m}}"), "must be a duration"),
        ("minReadySeconds: 600".into(), "`spec.progressDeadlineSeconds` is 600"),
        ("replicas: -1".into(), "must be an integer from 0"),
        ("replicas: ''".into(), "must be an integer from 0"),
        ("preDeploy: [{name: a, command: []}]".into(), "is empty"),
        ("rollbackOnAlarms: ['arn:aws:cloudwatch:alarm']".into(), "not its ARN"),
    ] {
        assert_rejected(&build_service("web", &fields), expected);
    }
    // Both round up to one task.
    parse_manifests(&build_service(
        "web",
        &format!("replicas: 3\n{}", format_canary("{setWeight: 30}")),
    ))
    .unwrap();
}

#[test]
fn checks_fargate_and_awsvpc_requirements() {
    let fargate_fields = format!("launchType: fargate\n{NETWORK}");
    let task_size = ", cpu: .25 vCPU, memory: 0.5 GB";
    parse_manifests(&build_awsvpc_service(task_size, &fargate_fields)).unwrap();
    assert_rejected(&build_awsvpc_service("", ""), "`spec.networkConfiguration` is required");
    parse_manifests(&build_awsvpc_service("", "").replace("direct", "native")).unwrap();
    assert_rejected(
        &build_awsvpc_service("", &fargate_fields),
        "requires the task's `cpu` and `memory`",
    );
    assert_rejected(
        &build_awsvpc_service(", cpu: 1024, memory: 512", &fargate_fields),
        "2 GB to 8 GB",
    );
    assert_rejected(
        &build_awsvpc_service(task_size, &fargate_fields).replace("networkMode: awsvpc, ", ""),
        "requires `networkMode: awsvpc`",
    );
    assert_rejected(
        &build_awsvpc_service(
            task_size,
            &format!("{fargate_fields}\nplacementStrategy: [{{type: random}}]"),
        ),
        "not supported on Fargate",
    );
    let excess_subnets = (0..17).map(|index| format!("s{index}")).collect::<Vec<_>>().join(", ");
    assert_rejected(
        &build_awsvpc_service("", &NETWORK.replace("[a]", &format!("[{excess_subnets}]"))),
        "at most 16",
    );
    assert_rejected(&build_awsvpc_service("", &NETWORK.replace("[a]", "['a,b']")), "one ID");
    assert_rejected(&build_awsvpc_service("", &NETWORK.replace("[a]", "[]")), "is empty");
}

#[test]
fn rejects_name_that_exceeds_started_by_limit() {
    parse_manifests(&build_service(&"a".repeat(115), "")).unwrap();
    assert_rejected(&build_service(&"a".repeat(116), ""), "at most 115 characters");
    assert_rejected(&build_service("web.v2", ""), "letters, digits, hyphens and underscores");
}

#[test]
fn reads_and_validates_account() {
    let build_manifests = |spec: &str| {
        build_manifest("Account", &format!("spec: {{{spec}}}")) + &build_service("web", "")
    };
    let account = parse_manifests(&build_manifests(
        "id: 012345678901, region: eu-west-1, share: 50%, notifications: [{topicArn: 'arn:t'}], \
         limits: {fargate.launch: {burst: 200, rate: 0.5}, fargate.vcpus: 4000}",
    ))
    .unwrap()
    .account;
    assert_eq!(
        (account.id.as_deref(), account.region.as_deref()),
        (Some("012345678901"), Some("eu-west-1"))
    );
    assert_eq!((account.rate_share_percent, account.topic_arns), (50, vec!["arn:t".to_owned()]));
    assert_eq!(
        account.limits[&Limit::FargateLaunch],
        LimitValue::Rate(Rate { burst: 200.0, rate: 0.5 })
    );
    assert_eq!(account.limits[&Limit::FargateVcpus], LimitValue::Quota(4000));

    assert_rejected(&build_manifests("id: ''"), "`spec.id` is empty");
    assert_rejected(&build_manifests("region: us-east1"), "must be a Region's code");
    parse_manifests(&build_manifests("region: us-gov-west-1")).unwrap();
    assert_rejected(&build_manifests("share: 0%"), "from 1% to 100%");
    assert_rejected(
        &build_manifests("limits: {fargate.lunch: 1}"),
        "did you mean `fargate.launch`?",
    );
    assert_rejected(
        &build_manifests("limits: {fargate.launch: {burst: 1, rate: 0}}"),
        "would block every call",
    );
    assert_rejected(
        &(build_manifest("Account", "spec: {}") + &build_manifests("")),
        "only one Account",
    );
}
