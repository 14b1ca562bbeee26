//! The `ApiErrorKind` and the message that the adapter returns for each AWS error response.

use ecs_roll::aws::AwsClient;
use ecs_roll::model::ApiErrorKind::{self, *};
use ecs_roll::model::api::*;
use ecs_roll::model::{ApiError, Call, CloudMapInstance, Document, Request, ServiceKey, Target};
use serde_json::json;

use super::{build_register_task_definition, build_run_task, send_request};
use crate::moto::REGION;
use crate::stub_server::{StubResponse, StubServer};

async fn get_error(call: Call, response: StubResponse) -> ApiError {
    let server = StubServer::with_handler(move |_| response.clone());
    let error = server.create_client().send_call(call.clone()).await.unwrap_err();
    assert_eq!(error.api, call.get_operation());
    let expected_request_count = if error.kind == Credentials { 2 } else { 1 };
    assert_eq!(server.list_requests().len(), expected_request_count, "request count for {error}");
    error
}

async fn assert_error_kind(
    expected_kind: ApiErrorKind,
    cases: impl IntoIterator<Item = (Call, StubResponse)>,
) {
    for (call, response) in cases {
        let error = get_error(call, response).await;
        assert_eq!(error.kind, expected_kind, "{error}");
    }
}

fn build_error_response(code: &str, message: &str) -> StubResponse {
    StubResponse::from_json_error(400, code, message)
}

fn build_invalid_parameter_response(message: &str) -> StubResponse {
    build_error_response("InvalidParameterException", message)
}

fn build_run_task_call() -> Call {
    build_run_task().into_call()
}

fn build_create_service_call() -> Call {
    let key = ServiceKey::new("prod", "web");
    CreateService { key, token: "t".into(), fields: Document::default() }.into_call()
}

fn build_update_service_call() -> Call {
    UpdateService { key: ServiceKey::new("prod", "web"), fields: Document::default() }.into_call()
}

fn build_register_targets_call() -> Call {
    let targets = vec![Target { id: "10.0.0.1".into(), port: 80 }];
    RegisterTargets { group: "web".into(), targets }.into_call()
}

fn build_register_instance_call() -> Call {
    let instance = CloudMapInstance { id: "a".into(), attributes: Default::default() };
    RegisterInstance { service_arn: "srv-1".into(), instance, token: "t".into() }.into_call()
}

fn build_deregister_instance_call() -> Call {
    DeregisterInstance { service_arn: "srv-1".into(), instance_id: "a".into() }.into_call()
}

fn build_get_item_call() -> Call {
    GetItem { key: ItemKey { cluster: "prod".into(), id: "a".into() } }.into_call()
}

fn build_publish_call() -> Call {
    let messages = vec![SnsMessage { id: "1".into(), group: "g".into(), body: "{}".into() }];
    PublishBatch { topic: "arn:aws:sns:us-east-1:1:t".into(), messages }.into_call()
}

fn build_describe_tasks_call() -> Call {
    DescribeTasks { cluster: "prod".into(), tasks: vec!["a".into()] }.into_call()
}

#[tokio::test]
async fn classifies_throttling_of_each_service_without_sdk_retry() {
    let quotas_request = ListServiceQuotas { service: "ecs".into(), code: None, page_token: None };
    let cases = [
        (build_run_task_call(), build_error_response("ThrottlingException", "Rate exceeded")),
        (
            DescribeAddresses.into_call(),
            StubResponse::from_ec2_error(503, "RequestLimitExceeded", ""),
        ),
        (
            build_register_targets_call(),
            StubResponse::from_xml_error(400, "Throttling", "Rate exceeded"),
        ),
        (
            build_register_targets_call(),
            StubResponse::from_xml_error(400, "ThrottlingException", "Rate exceeded"),
        ),
        (build_register_instance_call(), build_error_response("RequestLimitExceeded", "")),
        (
            build_get_item_call(),
            build_error_response(
                "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException",
                "",
            ),
        ),
        (
            build_get_item_call(),
            build_error_response("RequestLimitExceeded", "Throughput exceeds the current limit"),
        ),
        (
            CreateTable.into_call(),
            build_error_response("LimitExceededException", "Too many operations"),
        ),
        (quotas_request.into_call(), build_error_response("TooManyRequestsException", "")),
        (build_publish_call(), StubResponse::from_xml_error(400, "KMSThrottling", "")),
        (build_run_task_call(), StubResponse::Http(429, "slow down".into())),
    ];
    assert_error_kind(Throttled, cases).await;
}

#[tokio::test]
async fn classifies_throttling_wrapped_in_invalid_parameter_exception() {
    let subnet_message = "Error retrieving subnet information for [subnet-1]: Rate exceeded \
                   (ErrorCode: Throttling)";
    let security_group_message = "Error retrieving security group information for [sg-1]: Request limit exceeded. \
                  (ErrorCode: RequestLimitExceeded)";
    let calls = [build_run_task_call(), build_create_service_call(), build_update_service_call()]
        .into_iter();
    let cases = calls.flat_map(|call| {
        [subnet_message, security_group_message]
            .map(|message| (call.clone(), build_invalid_parameter_response(message)))
    });
    assert_error_kind(Throttled, cases).await;
}

#[tokio::test]
async fn classifies_other_client_errors_as_invalid() {
    let subnet_message = "Error retrieving subnet information for [subnet-1]: The subnet ID 'subnet-1' does \
                  not exist (ErrorCode: InvalidSubnetID.NotFound)";
    let cases = [
        (build_run_task_call(), build_invalid_parameter_response(subnet_message)),
        (
            build_run_task_call(),
            build_error_response("ClientException", "ECS was unable to assume the role 'x'"),
        ),
        (build_run_task_call(), build_error_response("SomethingNewException", "")),
        (
            build_register_task_definition(json!({})).into_call(),
            build_error_response("ClientException", "Bad name 'Rate exceeded'"),
        ),
        (build_update_service_call(), build_error_response("NamespaceNotFoundException", "")),
        (
            build_register_targets_call(),
            StubResponse::from_xml_error(400, "InvalidTarget", "not in a running state"),
        ),
    ];
    assert_error_kind(Invalid, cases).await;
}

#[tokio::test]
async fn classifies_exhausted_quota_and_cluster_without_instances() {
    let cases = [
        (
            build_run_task_call(),
            build_error_response("ClientException", "Tasks provisioning capacity limit exceeded."),
        ),
        (build_register_targets_call(), StubResponse::from_xml_error(400, "TooManyTargets", "")),
        (build_register_instance_call(), build_error_response("ResourceLimitExceeded", "")),
    ];
    assert_error_kind(QuotaReached, cases).await;
    let response =
        build_invalid_parameter_response("No Container Instances were found in your cluster.");
    assert_error_kind(NoCapacity, [(build_run_task_call(), response)]).await;
}

#[tokio::test]
async fn classifies_concurrent_modification_as_conflict() {
    let message = "Too many concurrent attempts to create a new revision of the specified family.";
    let cases = [
        (
            build_register_task_definition(json!({})).into_call(),
            build_error_response("ClientException", message),
        ),
        (
            build_create_service_call(),
            build_invalid_parameter_response("Creation of service was not idempotent."),
        ),
        (
            build_create_service_call(),
            build_invalid_parameter_response("Unable to Start a service that is still Draining."),
        ),
    ];
    assert_error_kind(Conflict, cases).await;
}

#[tokio::test]
async fn returns_task_ids_of_reused_idempotency_token() {
    let arns = ["arn:aws:ecs:us-east-1:1:task/prod/a", "arn:aws:ecs:us-east-1:1:task/b"];
    let response = json!({"__type": "ConflictException", "resourceIds": arns}).to_string();
    assert_error_kind(
        TokenInUse(vec!["a".into(), "b".into()]),
        [(build_run_task_call(), StubResponse::Http(400, response))],
    )
    .await;
}

#[tokio::test]
async fn returns_operation_id_of_duplicate_request() {
    let response =
        json!({"__type": "DuplicateRequest", "DuplicateOperationId": "op-1"}).to_string();
    let calls = [build_register_instance_call(), build_deregister_instance_call()];
    assert_error_kind(
        OperationInProgress(Some("op-1".into())),
        calls.map(|call| (call, StubResponse::Http(409, response.clone()))),
    )
    .await;
    assert_error_kind(
        OperationInProgress(None),
        [(build_deregister_instance_call(), build_error_response("ResourceInUse", ""))],
    )
    .await;
}

#[tokio::test]
async fn classifies_missing_resources_as_not_found() {
    let stop_task = StopTask { cluster: "prod".into(), task: "a".into(), reason: String::new() };
    let definition = DescribeTaskDefinition { name: "web".into() };
    let cases = [
        (
            stop_task.into_call(),
            build_invalid_parameter_response("The referenced task was not found."),
        ),
        (
            definition.into_call(),
            build_error_response("ClientException", "Unable to describe task definition."),
        ),
        (
            build_run_task_call(),
            build_error_response("ClientException", "TaskDefinition not found."),
        ),
        (
            build_run_task_call(),
            build_error_response("ClusterNotFoundException", "Cluster not found."),
        ),
        (
            build_update_service_call(),
            build_error_response("ServiceNotActiveException", "Service was not ACTIVE."),
        ),
        (
            build_deregister_instance_call(),
            StubResponse::from_json_error(404, "InstanceNotFound", ""),
        ),
    ];
    assert_error_kind(NotFound, cases).await;
}

#[tokio::test]
async fn classifies_access_denial_of_each_service() {
    let cases = [
        (build_run_task_call(), build_error_response("AccessDeniedException", "")),
        (
            build_run_task_call(),
            build_error_response(
                "ClientException",
                "User: x is not authorized to perform: iam:PassRole",
            ),
        ),
        (
            DescribeAddresses.into_call(),
            StubResponse::from_ec2_error(403, "UnauthorizedOperation", ""),
        ),
        (build_register_targets_call(), StubResponse::from_xml_error(403, "AccessDenied", "")),
        (build_publish_call(), StubResponse::from_xml_error(403, "AuthorizationError", "")),
    ];
    assert_error_kind(Denied, cases).await;
}

#[tokio::test]
async fn returns_credentials_error_after_second_rejection() {
    let cases = [
        (
            build_run_task_call(),
            build_error_response("ExpiredTokenException", "The security token is expired"),
        ),
        (DescribeAddresses.into_call(), StubResponse::from_ec2_error(400, "RequestExpired", "")),
        (
            GetCallerIdentity.into_call(),
            StubResponse::from_xml_error(403, "InvalidClientTokenId", ""),
        ),
    ];
    assert_error_kind(Credentials, cases).await;
}

#[tokio::test]
async fn resends_identical_run_task_after_expired_session_token() {
    let expired_response =
        build_error_response("ExpiredTokenException", "The security token is expired");
    let server = StubServer::with_responses([
        expired_response,
        StubResponse::from_json(json!({"tasks": []})),
    ]);
    send_request(&server.create_client(), build_run_task()).await.unwrap();
    let [first_request, second_request] = server.list_requests().try_into().unwrap();
    assert_eq!(first_request.body, second_request.body);
}

#[tokio::test]
async fn classifies_unknown_outcome_as_unavailable_without_response_body() {
    let responses = [
        StubResponse::from_json_error(500, "ServerException", "Service Unavailable"),
        StubResponse::Http(502, "<html>MARKER</html>".into()),
        StubResponse::Http(200, r#"{"tasks": [{"taskArn": "MARKER"#.into()),
        StubResponse::Http(200, r#"{"tasks": "MARKER"}"#.into()),
        StubResponse::from_json(json!({"tasks": [{"group": "MARKER"}]})),
        StubResponse::Truncated(r#"{"tasks": [], "x": "MARKER"}"#.into()),
        StubResponse::Disconnect,
        StubResponse::NoResponse,
    ];
    for response in responses {
        let error = get_error(build_run_task_call(), response).await;
        assert_eq!(error.kind, Unavailable, "{error}");
        assert!(!format!("{error:?}").contains("MARKER"), "{error}");
    }
}

#[tokio::test]
async fn rejects_empty_or_incomplete_response_instead_of_reporting_no_tasks() {
    let list_tasks =
        ListTasks { cluster: "prod".into(), filter: TaskFilter::DesiredRunning, page_token: None };
    let describe_services = DescribeServices { cluster: "prod".into(), names: vec!["web".into()] };
    let describe_health = DescribeTargetHealth { group: "web".into() };
    let calls = [
        build_run_task_call(),
        build_describe_tasks_call(),
        list_tasks.into_call(),
        describe_services.into_call(),
        describe_health.into_call(),
    ];
    assert_error_kind(
        Unavailable,
        calls.map(|call| (call, StubResponse::Http(200, String::new()))),
    )
    .await;
    let incomplete_body = json!({"tasks": [], "failures": [{"arn": "a", "reason": "INTERNAL"}]});
    assert_error_kind(
        Unavailable,
        [(build_describe_tasks_call(), StubResponse::from_json(incomplete_body))],
    )
    .await;
}

#[tokio::test]
async fn rejects_empty_response_instead_of_returning_empty_page() {
    let cluster = || "prod".into();
    let calls = [
        ListClusters { page_token: None }.into_call(),
        ListServices { cluster: cluster(), page_token: None }.into_call(),
        ListContainerInstances { cluster: cluster(), only_draining: true, page_token: None }
            .into_call(),
        Query { cluster: cluster(), prefix: "bulletin#".into(), page_token: None }.into_call(),
    ];
    assert_error_kind(
        Unavailable,
        calls.map(|call| (call, StubResponse::Http(200, String::new()))),
    )
    .await;
}

#[tokio::test]
async fn redacts_request_secrets_from_error_message() {
    let definition = json!({"containerDefinitions": [{
        "name": "app",
        "environment": [
            {"name": "URL", "value": "postgres://u:hunter2@db"},
            {"name": "PEM", "value": "first line\nsecond \"líne\""},
            {"name": "ON", "value": "a"},
            {"name": "EMPTY", "value": ""},
        ],
        "logConfiguration": {"options": {"splunk-token": "t0ken-123"}},
    }]});
    let message = r#"Invalid: URL=postgres://u:hunter2@db, 'first line\nsecond \"líne\"', second "líne", ON=a, xt0ken-123x"#;
    let error = get_error(
        build_register_task_definition(definition).into_call(),
        build_error_response("ClientException", message),
    )
    .await;
    assert_eq!(error.message, "ClientException: Invalid: URL=***, '***', ***, ON=***, x***x");
}

#[tokio::test]
async fn omits_session_token_from_signature_error() {
    let message = "The signature does not match.\n\nThe Canonical String for this request should have \
                been\n'POST\nx-amz-security-token:MARKER'";
    let error = get_error(
        build_run_task_call(),
        build_error_response("InvalidSignatureException", message),
    )
    .await;
    assert_eq!(error.message, "InvalidSignatureException: The signature does not match.");
}

#[tokio::test]
async fn classifies_endpoint_without_scheme_as_invalid_without_request_body() {
    let aws = AwsClient::from_local_endpoint("127.0.0.1", REGION);
    let image = DescribeImages {
        image: ecs_roll::model::EcrImage::parse(
            "123456789012.dkr.ecr.us-east-1.amazonaws.com/MARKER:1",
        )
        .unwrap(),
    };
    let definition = build_register_task_definition(json!({"family": "MARKER"}));
    for call in [image.into_call(), definition.into_call(), DescribeAddresses.into_call()] {
        let error = aws.send_call(call).await.unwrap_err();
        assert!(error.kind == Invalid && !error.message.contains("MARKER"), "{error:?}");
    }
}
