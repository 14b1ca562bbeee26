use std::collections::BTreeSet;

use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::*;
use crate::model::{
    AccountSpec, ApiOperation, Document, PreDeploy, RolloutPolicy, Scheduler, ServiceKey,
    ServiceSpec, TaskDefinition,
};

const TARGET_GROUP_ARN: &str =
    "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/web/1";
const CLOUD_MAP_SERVICE_ARN: &str =
    "arn:aws:servicediscovery:eu-west-1:111122223333:service/srv-web";

fn build_service(
    name: &str,
    scheduler: Scheduler,
    definition: Value,
    fields: Value,
) -> ServiceSpec {
    let mut definition = Document::from_value(definition);
    definition.insert("family".into(), name.into());
    ServiceSpec {
        key: ServiceKey::new("prod", name),
        labels: Default::default(),
        scheduler,
        replicas: None,
        task_definition: TaskDefinition(definition),
        fields: serde_json::from_value(fields).unwrap(),
        policy: RolloutPolicy::default(),
    }
}

fn build_worker(scheduler: Scheduler) -> ServiceSpec {
    let definition = json!({"networkMode": "awsvpc", "containerDefinitions": [{"image": "nginx"}]});
    build_service(
        "worker",
        scheduler,
        definition,
        json!({"launchType": "FARGATE", "loadBalancers": []}),
    )
}

/// Builds two services and an account that together use every feature that affects the policy.
fn build_full_manifests() -> (Vec<ServiceSpec>, AccountSpec) {
    let definition = json!({
        "networkMode": "awsvpc",
        "taskRoleArn": "web-task",
        "executionRoleArn": "arn:aws:iam::111122223333:role/ecs/pull",
        "tags": [{"key": "team", "value": "shop"}],
        "containerDefinitions": [{
            "image": "111122223333.dkr.ecr.eu-west-1.amazonaws.com/shop/web:7",
            "logConfiguration": {"logDriver": "awslogs", "options": {"awslogs-group": "MARKER"}},
        }, {
            "image": "444455556666.dkr.ecr.eu-west-1.amazonaws.com/vendor/agent:1",
        }],
    });
    let fields = json!({
        "launchType": "FARGATE",
        "propagateTags": "TASK_DEFINITION",
        "loadBalancers": [{"targetGroupArn": TARGET_GROUP_ARN}],
        "serviceRegistries": [{"registryArn": CLOUD_MAP_SERVICE_ARN}],
    });
    let mut web_service = build_service("web", Scheduler::Direct, definition, fields);
    web_service.policy.rollback_on_alarms = vec!["web-5xx".into()];
    let fields = json!({
        "capacityProviderStrategy": [{"capacityProvider": "hosts"}],
        "tags": [{"key": "team", "value": "search"}],
        "volumeConfigurations": [{"managedEBSVolume": {"roleArn": "volumes"}}],
        "serviceConnectConfiguration": {"logConfiguration": {"options": {"roleArn": "MARKER"}}},
    });
    let account = AccountSpec {
        id: Some("111122223333".into()),
        region: Some("eu-west-1".into()),
        topic_arns: vec!["arn:aws:sns:eu-west-1:111122223333:releases".into()],
        ..AccountSpec::default()
    };
    (vec![web_service, build_service("search", Scheduler::Native, json!({}), fields)], account)
}

fn collect_actions(policy: &Value) -> BTreeSet<String> {
    let statements = policy["Statement"].as_array().unwrap().iter();
    let actions = statements.flat_map(|statement| statement["Action"].as_array().unwrap());
    actions.map(|action| action.as_str().unwrap().to_owned()).collect()
}

fn collect_pipeline_actions(service: ServiceSpec) -> BTreeSet<String> {
    collect_actions(&build_iam_policy(&[service], &AccountSpec::default(), IamRole::Pipeline))
}

#[test]
fn restricts_pipeline_to_resources_in_manifests() {
    let (services, account) = build_full_manifests();
    let policy = build_iam_policy(&services, &account, IamRole::Pipeline);
    let policy_json = serde_json::to_string_pretty(&policy).unwrap();
    assert!(!policy_json.contains("MARKER"));
    assert_eq!(check_iam_policy_size(&policy), None);
    insta::assert_snapshot!(policy_json);
}

#[test]
fn grants_operator_every_operation_without_wildcard_actions() {
    let (services, account) = build_full_manifests();
    let allowed_actions =
        collect_actions(&build_iam_policy(&services, &account, IamRole::Operator));
    assert_eq!(
        ApiOperation::iter()
            .find(|operation| !allowed_actions.contains(operation.get_iam_action())),
        None
    );
    assert!(allowed_actions.iter().all(|action| !action.contains('*')));
}

#[test]
fn omits_actions_that_minimal_service_does_not_use() {
    let allowed_actions = collect_pipeline_actions(build_worker(Scheduler::Direct));
    let services: BTreeSet<_> =
        allowed_actions.iter().filter_map(|action| action.split(':').next()).collect();
    assert_eq!(services, ["cloudwatch", "dynamodb", "ec2", "ecs", "servicequotas", "sts"].into());
    for action in ["ecs:UpdateService", "ecs:TagResource", "ecs:ListContainerInstances"] {
        assert!(!allowed_actions.contains(action), "{action}");
    }
}

#[test]
fn grants_native_service_run_task_only_for_pre_deploy_and_never_stop_task() {
    let mut service = build_worker(Scheduler::Native);
    assert!(!collect_pipeline_actions(service.clone()).contains("ecs:RunTask"));
    let migration = PreDeploy { name: "migrate".into(), container: "app".into(), command: vec![] };
    service.policy.pre_deploy.push(migration);
    let allowed_actions = collect_pipeline_actions(service);
    assert!(allowed_actions.contains("ecs:RunTask") && !allowed_actions.contains("ecs:StopTask"));
}

#[test]
fn grants_fargate_and_instance_actions_when_capacity_is_unspecified() {
    let allowed_actions =
        collect_pipeline_actions(build_service("web", Scheduler::Direct, json!({}), json!({})));
    assert!(allowed_actions.contains("ecs:ListContainerInstances"));
    assert!(allowed_actions.contains("cloudwatch:GetMetricStatistics"));
}

#[test]
fn uses_partition_of_region_in_arns() {
    let account = AccountSpec { region: Some("us-gov-west-1".into()), ..AccountSpec::default() };
    let policy = build_iam_policy(&[build_worker(Scheduler::Direct)], &account, IamRole::Pipeline)
        .to_string();
    assert!(policy.contains("arn:aws-us-gov:ecs:us-gov-west-1:*:cluster/prod"));
    assert!(!policy.contains("arn:aws:"));
}

#[test]
fn warns_when_policy_exceeds_size_limit() {
    let services = (0..100)
        .map(|index| build_service(&format!("s{index}"), Scheduler::Direct, json!({}), json!({})));
    let policy =
        build_iam_policy(&services.collect::<Vec<_>>(), &AccountSpec::default(), IamRole::Pipeline);
    assert!(check_iam_policy_size(&policy).is_some());
}

#[test]
fn grants_reader_no_write_actions() {
    let (services, account) = build_full_manifests();
    let allowed_actions = collect_actions(&build_iam_policy(&services, &account, IamRole::Reader));
    let read_prefixes = [":Describe", ":Get", ":List", ":Query"];
    assert_eq!(
        allowed_actions
            .iter()
            .find(|action| !read_prefixes.iter().any(|prefix| action.contains(prefix))),
        None
    );
    assert!(
        allowed_actions.contains("ecs:DescribeTasks")
            && !allowed_actions.contains("logs:GetLogEvents")
    );
}

#[test]
fn matches_controller_actions_in_cloudformation_template() {
    let template_lines = include_str!("../../deploy/controller.yaml").lines();
    let list_entries = template_lines.filter_map(|line| line.trim().strip_prefix("- "));
    let template_actions =
        list_entries.filter(|list_entry| list_entry.contains(':') && !list_entry.contains(' '));
    let (services, account) = build_full_manifests();
    let required_actions =
        collect_actions(&build_iam_policy(&services, &account, IamRole::Controller));
    assert_eq!(template_actions.map(String::from).collect::<BTreeSet<_>>(), required_actions);
}
