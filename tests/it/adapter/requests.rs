//! The HTTP requests that the adapter sends.

use std::time::{Duration, UNIX_EPOCH};

use aws_sigv4::sign::v4::{calculate_signature, generate_signing_key};
use ecs_roll::model::api::*;
use ecs_roll::model::{AwsVpcConfiguration, Call, Capacity, Document, ServiceKey, Time};
use itertools::Itertools;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{build_register_task_definition, build_run_task, send_to_stub};
use crate::moto::REGION;
use crate::stub_server::{RecordedRequest, StubResponse, StubServer};

async fn capture_request(request: impl Request) -> RecordedRequest {
    send_to_stub(request, StubResponse::Disconnect).await.1
}

/// Recomputes the SigV4 signature of `received_request` and compares it with the one in its headers.
fn assert_signed(received_request: &RecordedRequest) {
    let authorization = &received_request.headers["authorization"];
    let get_component =
        |name: &str| authorization.split(name).nth(1).unwrap().split(',').next().unwrap();
    let (header_names, date) =
        (get_component("SignedHeaders="), &received_request.headers["x-amz-date"]);
    assert!(header_names.contains("content-length"));
    let headers = header_names
        .split(';')
        .map(|name| format!("{name}:{}\n", received_request.headers[name]))
        .join("");
    let compute_hash = |content: &str| hex::encode(Sha256::digest(content));
    let canonical_request =
        format!("POST\n/\n\n{headers}\n{header_names}\n{}", compute_hash(&received_request.body));
    let string_to_sign = format!(
        "AWS4-HMAC-SHA256\n{date}\n{}\n{}",
        get_component("=test/"),
        compute_hash(&canonical_request)
    );
    let time = date.parse::<jiff::Timestamp>().unwrap().as_second().unsigned_abs();
    let time = UNIX_EPOCH + Duration::from_secs(time);
    let key = generate_signing_key("test", time, REGION, "ecs");
    assert_eq!(get_component("Signature="), calculate_signature(key, string_to_sign.as_bytes()));
}

#[tokio::test]
async fn sends_and_signs_task_definition_unmodified() {
    let definition = json!({
        "family": "web",
        "unknownField": {"depth": [1, 2.5, null]},
        "containerDefinitions": [{"environment": [{"name": "A", "value": "naïve \"✓\"\n"}]}],
    });
    let received_request =
        capture_request(build_register_task_definition(definition.clone())).await;
    assert_eq!(received_request.parse_json(), definition);
    assert_signed(&received_request);
}

#[tokio::test]
async fn sends_run_task_with_token_one_provider_and_extra_fields() {
    let other_fields = Document::from_value(json!({"assignPublicIp": "ENABLED"}));
    let received_request = capture_request(RunTask {
        capacity: Capacity::Provider("FARGATE_SPOT".into()),
        network: Some(AwsVpcConfiguration {
            subnets: vec!["subnet-1".into()],
            security_groups: vec![],
            other_fields,
        }),
        command: Some(("app".into(), vec!["migrate".into()])),
        extra_fields: Document::from_value(json!({"platformVersion": "1.4.0"})),
        ..build_run_task()
    })
    .await;
    let expected_body = json!({
        "cluster": "prod",
        "taskDefinition": "web:1",
        "count": 2,
        "clientToken": "token-1",
        "startedBy": "ecs-roll/web",
        "group": "ecs-roll:web:abc",
        "capacityProviderStrategy": [{"capacityProvider": "FARGATE_SPOT", "weight": 1}],
        "networkConfiguration": {
            "awsvpcConfiguration": {"subnets": ["subnet-1"], "assignPublicIp": "ENABLED"},
        },
        "overrides": {"containerOverrides": [{"name": "app", "command": ["migrate"]}]},
        "platformVersion": "1.4.0",
    });
    assert_eq!(received_request.parse_json(), expected_body);
    assert_signed(&received_request);
    assert_eq!(capture_request(build_run_task()).await.parse_json()["launchType"], "FARGATE");
}

#[tokio::test]
async fn sends_only_specified_service_fields() {
    let key = ServiceKey::new("prod", "web");
    let fields = Document::from_value(json!({"loadBalancers": []}));
    let update_request = UpdateService { key: key.clone(), fields: fields.clone() };
    let expected_body = json!({"cluster": "prod", "service": "web", "loadBalancers": []});
    assert_eq!(capture_request(update_request).await.parse_json(), expected_body);
    let expected_body =
        json!({"cluster": "prod", "serviceName": "web", "clientToken": "t", "loadBalancers": []});
    assert_eq!(
        capture_request(CreateService { key, token: "t".into(), fields }).await.parse_json(),
        expected_body
    );
}

#[tokio::test]
async fn sends_started_by_without_other_filters() {
    let filter = TaskFilter::StartedBy("ecs-roll/web".into());
    let received_request = capture_request(ListTasks {
        cluster: "prod".into(),
        filter,
        page_token: Some("p2".into()),
    })
    .await;
    let expected_body = json!({"cluster": "prod", "startedBy": "ecs-roll/web", "maxResults": 100, "nextToken": "p2"});
    assert_eq!(received_request.parse_json(), expected_body);
}

#[tokio::test]
async fn truncates_long_stop_reason() {
    let stop_task = StopTask { cluster: "prod".into(), task: "a".into(), reason: "é".repeat(400) };
    assert_eq!(capture_request(stop_task).await.parse_json()["reason"], "é".repeat(255));
}

#[tokio::test]
async fn requests_consistent_reads_of_state_table() {
    let get_item = GetItem { key: ItemKey { cluster: "prod".into(), id: "a".into() } };
    assert_eq!(capture_request(get_item).await.parse_json()["ConsistentRead"], true);
    let query = Query { cluster: "prod".into(), prefix: String::new(), page_token: None };
    assert_eq!(capture_request(query).await.parse_json()["ConsistentRead"], true);
}

#[tokio::test]
async fn publishes_in_topic_region_and_sends_group_ids_only_to_fifo_topic() {
    let build_request = |topic: &str| PublishBatch {
        topic: format!("arn:aws:sns:eu-west-1:1:{topic}"),
        messages: vec![SnsMessage { id: "m1".into(), group: "g1".into(), body: "{}".into() }],
    };
    let (standard_request, fifo_request) = (
        capture_request(build_request("releases")).await,
        capture_request(build_request("releases.fifo")).await,
    );
    assert!(standard_request.headers["authorization"].contains("/eu-west-1/sns/"));
    assert!(
        !standard_request.body.contains("MessageGroupId")
            && !standard_request.body.contains("Deduplication")
    );
    assert!(
        fifo_request.body.contains("MessageGroupId=g1")
            && fifo_request.body.contains("DeduplicationId=m1")
    );
}

#[tokio::test]
async fn sends_no_request_for_empty_input_list() {
    let (cluster, streams) = ("prod", StreamFilter::Names(vec![]));
    let calls: [Call; _] = [
        DescribeClusters { names: vec![] }.into_call(),
        DescribeTasks { cluster: cluster.into(), tasks: vec![] }.into_call(),
        DescribeServices { cluster: cluster.into(), names: vec![] }.into_call(),
        DescribeContainerInstances { cluster: cluster.into(), container_instances: vec![] }
            .into_call(),
        DescribeSubnets { ids: vec![] }.into_call(),
        DescribeSecurityGroups { ids: vec![] }.into_call(),
        DescribeInstances { ids: vec![] }.into_call(),
        DescribeInstanceTypes { types: vec![] }.into_call(),
        DescribeTargetGroups { filter: TargetGroupFilter::Arns(vec![]), page_token: None }
            .into_call(),
        RegisterTargets { group: "web".into(), targets: vec![] }.into_call(),
        DeregisterTargets { group: "web".into(), targets: vec![] }.into_call(),
        DescribeAlarms { names: vec![] }.into_call(),
        PublishBatch { topic: "releases".into(), messages: vec![] }.into_call(),
        FilterLogEvents { group: "g".into(), streams, since: Time::EPOCH, page_token: None }
            .into_call(),
    ];
    let server = StubServer::with_responses([]);
    for call in calls {
        server.create_client().send_call(call).await.unwrap();
    }
    assert!(server.list_requests().is_empty());
}
