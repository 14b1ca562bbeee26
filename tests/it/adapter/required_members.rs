//! An HTTP 200 without the operation's required members has an unknown outcome.

use ecs_roll::model::api::*;
use ecs_roll::model::{
    ApiErrorKind, CloudMapInstance, Document, EcrImage, ServiceKey, Target, Time,
};
use serde_json::{Value, json};

use super::{build_register_task_definition, build_run_task};
use crate::stub_server::{StubResponse, StubServer};

/// A request, and the body of a minimal valid response. Lists in it are empty where AWS allows.
struct Case {
    call: Call,
    valid_body: String,
}

fn build_json_case(request: impl Request, body: Value) -> Case {
    Case { call: request.into_call(), valid_body: body.to_string() }
}

fn build_query_case<R: Request>(request: R, members: &str) -> Case {
    Case { call: request.into_call(), valid_body: format_query_body(R::OPERATION, members) }
}

fn build_ec2_case<R: Request>(request: R, members: &str) -> Case {
    Case { call: request.into_call(), valid_body: format_envelope(R::OPERATION, members) }
}

fn format_envelope(operation: ApiOperation, content: &str) -> String {
    let root = format!("{}Response", operation.get_name());
    format!("<?xml version=\"1.0\"?>\n<{root} xmlns=\"urn:test\">\n{content}\n</{root}>\n")
}

fn format_query_body(operation: ApiOperation, members: &str) -> String {
    format_envelope(operation, &format!("<{0}Result>{members}</{0}Result>", operation.get_name()))
}

fn build_publish_request(ids: &[&str]) -> PublishBatch {
    let messages =
        ids.iter().map(|&id| SnsMessage { id: id.into(), group: "g".into(), body: "{}".into() });
    PublishBatch { topic: "releases".into(), messages: messages.collect() }
}

#[rustfmt::skip]
fn build_cases() -> Vec<Case> {
    let (cluster, key) = (|| "prod".into(), || ServiceKey::new("prod", "web"));
    let (group, cloud_map_arn) = (|| "web".into(), || "srv-1".into());
    let targets = || vec![Target { id: "10.0.0.1".into(), port: 80 }];
    let instance = CloudMapInstance { id: "a".into(), attributes: Default::default() };
    let definition = || json!({"taskDefinition": {"taskDefinitionArn": "web:1"}});
    let service = || json!({"service": {"serviceName": "web"}});
    let failures = json!([{"arn": "a", "reason": "MISSING"}]);
    let item_key = || ItemKey { cluster: cluster(), id: "a".into() };
    let item = Item { key: item_key(), version: VersionToken(1), format: 1, body: "{}".into() };
    let capacity = || json!({"ConsumedCapacity": {"TableName": "ecs-roll"}});
    let image = EcrImage::parse("123456789012.dkr.ecr.us-east-1.amazonaws.com/web:1").unwrap();
    vec![
        build_json_case(ListClusters { page_token: None }, json!({"clusterArns": []})),
        build_json_case(DescribeClusters { names: vec![cluster()] }, json!({"clusters": [], "failures": failures})),
        build_json_case(build_run_task(), json!({"tasks": [], "failures": [{"reason": "AGENT"}]})),
        build_json_case(StopTask { cluster: cluster(), task: "a".into(), reason: "r".into() }, json!({"task": {"taskArn": "a"}})),
        build_json_case(ListTasks { cluster: cluster(), filter: TaskFilter::DesiredRunning, page_token: None }, json!({"taskArns": []})),
        build_json_case(DescribeTasks { cluster: cluster(), tasks: vec!["a".into()] }, json!({"tasks": [], "failures": failures})),
        build_json_case(ListContainerInstances { cluster: cluster(), only_draining: false, page_token: None }, json!({"containerInstanceArns": []})),
        build_json_case(DescribeContainerInstances { cluster: cluster(), container_instances: vec!["a".into()] }, json!({"containerInstances": [], "failures": failures})),
        build_json_case(build_register_task_definition(json!({"family": "web"})), definition()),
        build_json_case(DescribeTaskDefinition { name: "web".into() }, definition()),
        build_json_case(CreateService { key: key(), token: "t".into(), fields: Document::default() }, service()),
        build_json_case(UpdateService { key: key(), fields: Document::default() }, service()),
        build_json_case(DeleteService { key: key() }, service()),
        build_json_case(DescribeServices { cluster: cluster(), names: vec!["web".into()] }, json!({"services": [], "failures": failures})),
        build_json_case(ListServices { cluster: cluster(), page_token: None }, json!({"serviceArns": []})),

        build_ec2_case(DescribeSubnets { ids: vec!["subnet-1".into()] }, "<subnetSet/>"),
        build_ec2_case(DescribeSecurityGroups { ids: vec!["sg-1".into()] }, "<securityGroupInfo/>"),
        build_ec2_case(DescribeNetworkInterfaces { page_token: None }, "<networkInterfaceSet/>"),
        build_ec2_case(DescribeAddresses, "<addressesSet/>"),
        build_ec2_case(DescribeInstances { ids: vec!["i-1".into()] }, "<reservationSet/>"),
        build_ec2_case(DescribeInstanceTypes { types: vec!["c5.large".into()] }, "<instanceTypeSet/>"),

        build_query_case(DescribeTargetGroups { filter: TargetGroupFilter::LoadBalancer("lb".into()), page_token: None }, "<TargetGroups/>"),
        build_query_case(DescribeTargetGroupAttributes { group: group() }, "<Attributes/>"),
        build_query_case(DescribeLoadBalancerAttributes { load_balancer: "lb".into() }, "<Attributes/>"),
        build_query_case(DescribeTargetHealth { group: group() }, "<TargetHealthDescriptions/>"),
        build_query_case(RegisterTargets { group: group(), targets: targets() }, ""),
        build_query_case(DeregisterTargets { group: group(), targets: targets() }, ""),

        build_json_case(GetService { service_arn: cloud_map_arn() }, json!({"Service": {"Id": "srv-1"}})),
        build_json_case(ListInstances { service_arn: cloud_map_arn(), page_token: None }, json!({"Instances": []})),
        build_json_case(RegisterInstance { service_arn: cloud_map_arn(), instance, token: "t".into() }, json!({"OperationId": "op-1"})),
        build_json_case(DeregisterInstance { service_arn: cloud_map_arn(), instance_id: "a".into() }, json!({"OperationId": "op-1"})),
        build_json_case(GetOperation { operation: "op-1".into() }, json!({"Operation": {"Status": "SUCCESS"}})),

        build_json_case(CreateTable, json!({"TableDescription": {}})),
        build_json_case(UpdateContinuousBackups, json!({"ContinuousBackupsDescription": {"ContinuousBackupsStatus": "ENABLED"}})),
        build_json_case(GetItem { key: item_key() }, capacity()),
        build_json_case(PutItem { item, condition: WriteCondition::Absent }, capacity()),
        build_json_case(DeleteItem { key: item_key(), version: VersionToken(1) }, capacity()),
        build_json_case(Query { cluster: cluster(), prefix: "a".into(), page_token: None }, json!({"Items": []})),

        build_json_case(DescribeImages { image }, json!({"imageDetails": [{"imageDigest": "sha256:ab"}]})),
        build_json_case(DescribeScalableTargets { services: vec![key()], page_token: None }, json!({"ScalableTargets": []})),
        build_query_case(GetCallerIdentity, "<Account>1</Account><Arn>arn</Arn>"),
        build_query_case(build_publish_request(&["1"]), "<Failed/><Successful><member><Id>1</Id></member></Successful>"),
        build_json_case(ListServiceQuotas { service: "ecs".into(), code: None, page_token: None }, json!({"Quotas": []})),
        build_json_case(LookupEvents { source: "s".into(), since: Time::EPOCH, page_token: None }, json!({"Events": []})),
        build_json_case(DescribeLogGroups { prefix: "g".into(), page_token: None }, json!({"logGroups": []})),
        build_json_case(FilterLogEvents { group: "g".into(), streams: StreamFilter::Prefix("s".into()), since: Time::EPOCH, page_token: None }, json!({"events": []})),
        build_json_case(GetLogEvents { group: "g".into(), stream: "s".into(), count: 5 }, json!({"events": []})),
    ]
}

fn build_invalid_bodies(operation: ApiOperation) -> Vec<String> {
    let other_operation = if operation == ApiOperation::RegisterTargets {
        ApiOperation::DeregisterTargets
    } else {
        ApiOperation::RegisterTargets
    };
    let mut bodies = vec![
        String::new(),
        "{}".to_owned(),
        json!({"failures": []}).to_string(),
        json!({"task": {}, "service": {}, "taskDefinition": {}}).to_string(),
        // The response of DescribeCapacityProviders, which shares `failures` with other operations.
        json!({"capacityProviders": [], "failures": [{"reason": "MISSING"}]}).to_string(),
        "<!DOCTYPE html><html><body>Sign in to the proxy</body></html>".to_owned(),
        format!("<html>{}</html>", format_query_body(operation, "")),
        format!("<{}Response>", operation.get_name()),
        format_query_body(other_operation, ""),
    ];
    // These two operations have no output members, so the envelope alone is their valid response.
    if !matches!(operation, ApiOperation::RegisterTargets | ApiOperation::DeregisterTargets) {
        bodies.extend([format_envelope(operation, ""), format_query_body(operation, "")]);
    }
    bodies
}

#[tokio::test]
async fn accepts_http_200_only_with_required_members() {
    let mut mismatches = Vec::new();
    for Case { call, valid_body } in build_cases() {
        let mut expectations = vec![(valid_body, None)];
        let invalid_bodies = build_invalid_bodies(call.get_operation()).into_iter();
        expectations.extend(invalid_bodies.map(|body| (body, Some(ApiErrorKind::Unavailable))));
        let responses = expectations.iter().map(|(body, _)| StubResponse::Http(200, body.clone()));
        let server = StubServer::with_responses(responses);
        let aws = server.create_client();
        for (body, expected_kind) in &expectations {
            let result = aws.send_call(call.clone()).await;
            if result.as_ref().err().map(|error| &error.kind) != expected_kind.as_ref() {
                mismatches.push(format!("{} with body {body:?}: {result:?}", call.get_operation()));
            }
        }
        assert_eq!(
            server.list_requests().len(),
            expectations.len(),
            "request count of {}",
            call.get_operation()
        );
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[tokio::test]
async fn rejects_publish_response_that_omits_an_entry() {
    let members = "<Successful><member><Id>1</Id></member></Successful><Failed/>";
    let server = StubServer::with_responses([StubResponse::from_xml("PublishBatch", members)]);
    let call = build_publish_request(&["1", "2"]).into_call();
    let error = server.create_client().send_call(call).await.unwrap_err();
    assert_eq!(error.kind, ApiErrorKind::Unavailable);
    assert!(error.message.contains("entry 2"), "{error}");
}
