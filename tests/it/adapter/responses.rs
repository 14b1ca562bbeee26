//! Responses that moto cannot produce, in the formats that AWS documents.

use std::sync::Arc;

use ecs_roll::model::api::*;
use ecs_roll::model::*;
use itertools::Itertools;
use serde_json::{Value, json};

use super::{build_run_task, send_request, send_to_stub};
use crate::stub_server::{StubResponse, StubServer};

async fn parse_response<R: Request>(request: R, response: StubResponse) -> R::Output {
    send_to_stub(request, response).await.0.unwrap()
}

async fn parse_task(mut raw_task: Value) -> Arc<Task> {
    raw_task["taskArn"] = "arn:aws:ecs:us-east-1:1:task/prod/a".into();
    let response = json!({"tasks": [raw_task], "failures": [{"arn": "b", "reason": "MISSING"}]});
    let request = DescribeTasks { cluster: "prod".into(), tasks: vec!["a".into(), "b".into()] };
    parse_response(request, StubResponse::from_json(response))
        .await
        .into_iter()
        .exactly_one()
        .unwrap()
}

fn build_time(seconds: u64) -> Time {
    Time::from_micros(seconds * 1_000_000)
}

#[tokio::test]
async fn parses_all_fields_of_fargate_task() {
    let details = json!([
        {"name": "subnetId", "value": "subnet-1"},
        {"name": "ipv6Address", "value": "2001:db8::1"},
        {"name": "privateIPv4Address", "value": "10.0.0.7"},
    ]);
    let task = parse_task(json!({
        "version": 4, "taskDefinitionArn": "web:1", "group": "g", "startedBy": "s",
        "lastStatus": "RUNNING", "desiredStatus": "RUNNING", "cpu": "512",
        "launchType": "FARGATE", "capacityProviderName": "FARGATE_SPOT",
        "availabilityZone": "us-east-1a", "createdAt": 100.5, "startedAt": 120,
        "attachments": [
            {"type": "ServiceConnect", "details": []},
            {"type": "ElasticNetworkInterface", "details": details},
        ],
        "containers": [
            {"name": "app", "image": "web:7", "imageDigest": "sha256:1", "healthStatus": "HEALTHY"},
            {"name": "init", "healthStatus": "UNKNOWN", "exitCode": 0, "reason": "done"},
        ],
        "unknownField": [{}],
    }))
    .await;
    let app_container = Container {
        name: "app".into(),
        image: "web:7".into(),
        digest: Some("sha256:1".into()),
        health: ContainerHealth::Healthy,
        ..Container::default()
    };
    let (exit_code, reason) = (Some(0), Some("done".into()));
    let init_container =
        Container { name: "init".into(), exit_code, reason, ..Container::default() };
    let expected_task = Task {
        id: "a".into(),
        version: 4,
        definition: "web:1".into(),
        group: "g".into(),
        started_by: "s".into(),
        status: TaskStatus::Running,
        stop: None,
        capacity: Capacity::Provider("FARGATE_SPOT".into()),
        cpu_units: 512,
        zone: Some("us-east-1a".into()),
        subnet: Some("subnet-1".into()),
        ip: Some("10.0.0.7".into()),
        container_instance: None,
        containers: vec![app_container, init_container],
        created_at: Some(Time::from_micros(100_500_000)),
        started_at: Some(build_time(120)),
    };
    assert_eq!(*task, expected_task);
}

#[tokio::test]
async fn parses_spot_interruption_as_stop_of_running_task() {
    let reason = "Your Spot Task was interrupted.";
    let task = parse_task(json!({
        "lastStatus": "RUNNING", "desiredStatus": "STOPPED",
        "stopCode": "SpotInterruption", "stoppedReason": reason,
    }))
    .await;
    assert_eq!(task.status, TaskStatus::Running);
    assert_eq!(task.stop, Some(TaskStop { cause: StopCause::Interrupted, reason: reason.into() }));
}

#[tokio::test]
async fn maps_unknown_and_transitional_task_statuses() {
    use TaskStatus::*;
    let states = [
        ("WARMING", Pending),
        ("ACTIVATING", Pending),
        ("DEACTIVATING", Stopping),
        ("DELETED", Stopped),
    ];
    for (state, status) in states {
        let containers = json!([{"healthStatus": "UNKNOWN_STATUS"}]);
        let task = parse_task(json!({"lastStatus": state, "containers": containers})).await;
        assert_eq!((task.status, task.stop.is_some()), (status, status > Running));
        assert_eq!(task.containers[0].health, ContainerHealth::Unknown);
    }
}

#[tokio::test]
async fn prefers_ipv4_tcp_port_binding() {
    let bindings = json!([
        {"bindIP": "::", "containerPort": 80, "hostPort": 32001, "protocol": "tcp"},
        {"bindIP": "0.0.0.0", "containerPort": 80, "hostPort": 32002, "protocol": "udp"},
        {"bindIP": "0.0.0.0", "containerPort": 80, "hostPort": 32003, "protocol": "tcp"},
        {"containerPortRange": "9000-9010", "hostPortRange": "33000-33010"},
    ]);
    let task = parse_task(json!({"containers": [{"networkBindings": bindings}]})).await;
    assert_eq!(task.containers[0].bindings, [PortBinding { container_port: 80, host_port: 32003 }]);
}

#[tokio::test]
async fn parses_run_task_response_with_tasks_and_failures() {
    let response = json!({
        "tasks": [{"taskArn": "task/prod/a", "lastStatus": "STOPPED", "desiredStatus": "STOPPED"}],
        "failures": [
            {"reason": "You’ve reached the limit on the number of vCPUs you can run concurrently"},
            {"arn": null, "reason": "ATTRIBUTE", "detail": "ecs.capability.gpu"},
        ],
    });
    let RunTaskOutput { tasks, failures } =
        parse_response(build_run_task(), StubResponse::from_json(response)).await;
    assert_eq!((tasks[0].id.as_str(), tasks[0].status), ("a", TaskStatus::Stopped));
    let causes = failures.iter().map(|failure| failure.cause).collect_vec();
    assert_eq!(causes, [RunTaskFailureCause::VcpuQuota, RunTaskFailureCause::ConstraintMismatch]);
    assert_eq!(failures[1].reason, "ATTRIBUTE: ecs.capability.gpu");
}

#[tokio::test]
async fn preserves_next_token_of_empty_page() {
    let request =
        ListTasks { cluster: "prod".into(), filter: TaskFilter::DesiredRunning, page_token: None };
    let page = parse_response(
        request,
        StubResponse::from_json(json!({"taskArns": [], "nextToken": "p2"})),
    )
    .await;
    assert_eq!(page, Page { items: vec![], next_token: Some("p2".into()) });
}

#[tokio::test]
async fn parses_task_definition_with_tags_and_unknown_fields_without_read_only_fields() {
    let tags = json!([{"key": "team", "value": "shop"}]);
    let response = json!({"tags": tags, "taskDefinition": {
        "taskDefinitionArn": "web:3", "revision": 3, "status": "INACTIVE", "registeredAt": 1.5,
        "compatibilities": ["EC2"], "family": "web", "unknownField": true,
    }});
    let (registered_definition, received_request) = send_to_stub(
        DescribeTaskDefinition { name: "web:3".into() },
        StubResponse::from_json(response),
    )
    .await;
    let fields = json!({"family": "web", "unknownField": true, "tags": tags});
    let definition = TaskDefinition(Document::from_value(fields));
    assert_eq!(
        registered_definition.unwrap(),
        RegisteredTaskDefinition { arn: "web:3".into(), is_active: false, definition }
    );
    assert_eq!(received_request.parse_json()["include"], json!(["TAGS"]));
}

#[tokio::test]
async fn merges_primary_deployment_fields_into_service_document() {
    let response = json!({"services": [{
        "serviceName": "web", "status": "ACTIVE", "desiredCount": 3, "unknownField": 1,
        "deployments": [
            {"id": "old", "status": "ACTIVE", "volumeConfigurations": [{"name": "old"}]},
            {"id": "new", "status": "PRIMARY", "rolloutState": "FAILED", "failedTasks": 3,
             "serviceConnectConfiguration": {"enabled": true}},
        ],
        "events": [{"createdAt": 1, "message": "first"}, {"createdAt": 2, "message": "second"}],
    }]});
    let request = DescribeServices { cluster: "prod".into(), names: vec!["web".into()] };
    let service = parse_response(request, StubResponse::from_json(response)).await.remove(0);
    let primary_deployment = service.get_primary_deployment().unwrap();
    assert_eq!(
        (&*primary_deployment.id, primary_deployment.state, primary_deployment.failed_task_count),
        ("new", Some(DeploymentState::Failed), 3)
    );
    assert_eq!(
        service.events[0],
        ServiceEvent { created_at: build_time(2), message: "second".into() }
    );
    let expected_document = json!({
        "serviceName": "web", "status": "ACTIVE", "desiredCount": 3, "unknownField": 1,
        "serviceConnectConfiguration": {"enabled": true},
    });
    assert_eq!(Value::Object(service.document.0), expected_document);
}

#[tokio::test]
async fn parses_type_zone_and_trunking_of_draining_container_instance() {
    let response = json!({"containerInstances": [{
        "containerInstanceArn": "h", "ec2InstanceId": "i-1", "status": "DRAINING",
        "runningTasksCount": 2, "pendingTasksCount": 1,
        "attributes": [
            {"name": "ecs.instance-type", "value": "c5.large"},
            {"name": "ecs.availability-zone", "value": "us-east-1b"},
            {"name": "ecs.awsvpc-trunk-id", "value": "trunk"},
        ],
    }]});
    let request = DescribeContainerInstances {
        cluster: "prod".into(),
        container_instances: vec!["h".into()],
    };
    let expected_instance = ContainerInstance {
        arn: "h".into(),
        instance_id: "i-1".into(),
        is_draining: true,
        instance_type: Some("c5.large".into()),
        zone: Some("us-east-1b".into()),
        has_eni_trunking: true,
        task_count: 3,
    };
    assert_eq!(
        parse_response(request, StubResponse::from_json(response)).await,
        [expected_instance]
    );
}

#[tokio::test]
async fn maps_each_target_health_state_and_reason() {
    use TargetHealth::*;
    let cases = [
        ("initial", "Elb.RegistrationInProgress", Some(Initial)),
        ("healthy", "", Some(Healthy)),
        ("unhealthy", "Target.Timeout", Some(Unhealthy("Target.Timeout: details".into()))),
        ("unhealthy.draining", "Target.FailedHealthChecks", Some(Draining)),
        ("draining", "Target.DeregistrationInProgress", Some(Draining)),
        ("unused", "Target.NotRegistered", None),
        ("unused", "Target.NotInUse", Some(NotInUse("details".into()))),
        ("unused", "Target.IpUnusable", Some(Unhealthy("Target.IpUnusable: details".into()))),
        ("unused", "Target.InvalidState", Some(Unhealthy("Target.InvalidState: details".into()))),
        ("unavailable", "Target.HealthCheckDisabled", Some(Unchecked)),
        ("unavailable", "Elb.InternalError", Some(Initial)),
        ("unknown_state", "Target.UnknownReason", Some(Initial)),
    ];
    for (state, reason, health) in cases {
        let result_xml = format!(
            "<TargetHealthDescriptions><member><Target><Id>i-1</Id><Port>80</Port></Target>\
             <TargetHealth><State>{state}</State><Reason>{reason}</Reason>\
             <Description>details</Description></TargetHealth></member></TargetHealthDescriptions>"
        );
        let response = StubResponse::from_xml("DescribeTargetHealth", &result_xml);
        let targets = parse_response(DescribeTargetHealth { group: "web".into() }, response).await;
        let expected_target = health.map(|health| (Target { id: "i-1".into(), port: 80 }, health));
        assert_eq!(targets, Vec::from_iter(expected_target), "{state} {reason}");
    }
}

#[tokio::test]
async fn maps_non_terminal_cloud_map_operation_to_pending() {
    let failed_status =
        OperationStatus::Failed { code: "THROTTLED_REQUEST".into(), message: "m".into() };
    let pending_status = OperationStatus::Pending;
    for (status, expected_status) in
        [("SUBMITTED", pending_status.clone()), ("NEW", pending_status), ("FAIL", failed_status)]
    {
        let operation =
            json!({"Status": status, "ErrorCode": "THROTTLED_REQUEST", "ErrorMessage": "m"});
        let response = StubResponse::from_json(json!({"Operation": operation}));
        assert_eq!(
            parse_response(GetOperation { operation: "op".into() }, response).await,
            expected_status
        );
    }
}

#[tokio::test]
async fn omits_quota_without_applied_value() {
    let request = ListServiceQuotas { service: "fargate".into(), code: None, page_token: None };
    let quotas = json!({"Quotas": [
        {"QuotaCode": "L-1", "Value": 4000.0},
        {"QuotaCode": "L-2"},
        {"QuotaCode": "L-3", "Value": 0.0, "ErrorReason": {"ErrorCode": "DEPENDENCY_SERVICE_ERROR"}},
    ]});
    assert_eq!(
        parse_response(request.clone(), StubResponse::from_json(quotas)).await.items,
        [("L-1".to_owned(), 4000.0)]
    );
    assert_eq!(
        parse_response(request, StubResponse::from_json_error(400, "NoSuchResourceException", ""))
            .await
            .items,
        []
    );
}

#[tokio::test]
async fn marks_publish_failure_retryable_unless_sender_fault() {
    let failure_cases =
        [("InternalError", false), ("KMSThrottling", true), ("InvalidParameter", true)];
    let failures = failure_cases.map(|(code, is_sender_fault)| {
        format!("<member><Id>1</Id><Code>{code}</Code><SenderFault>{is_sender_fault}</SenderFault></member>")
    });
    let response =
        StubResponse::from_xml("PublishBatch", &format!("<Failed>{}</Failed>", failures.concat()));
    let messages = vec![SnsMessage { id: "1".into(), group: "g".into(), body: "{}".into() }];
    let failures =
        parse_response(PublishBatch { topic: "releases".into(), messages }, response).await;
    assert_eq!(
        failures.iter().map(|failure| failure.is_retryable).collect_vec(),
        [true, true, false]
    );
}

#[tokio::test]
async fn parses_caller_and_throttling_from_cloudtrail_events() {
    let records = [
        json!({"errorCode": "Client.RequestLimitExceeded",
               "userIdentity": {"arn": "role", "invokedBy": "ecs.amazonaws.com"}}),
        json!({"errorCode": "InvalidParameterException", "errorMessage": "(ErrorCode: Throttling)",
               "userIdentity": {"arn": "ci"}}),
        json!({"errorCode": "AccessDenied"}),
    ];
    let events = records.map(|record| {
        json!({"EventTime": 5, "EventSource": "s", "EventName": "RunTask", "Username": "user",
               "CloudTrailEvent": record.to_string()})
    });
    let request = LookupEvents { source: "s".into(), since: build_time(1), page_token: None };
    let events =
        parse_response(request, StubResponse::from_json(json!({"Events": events}))).await.items;
    let parsed_events =
        events.iter().map(|event| (event.caller.as_str(), event.is_throttled)).collect_vec();
    assert_eq!(parsed_events, [("ecs.amazonaws.com", true), ("ci", true), ("user", false)]);
}

#[tokio::test]
async fn reads_last_log_events_after_empty_page() {
    let pages = [
        json!({"events": [], "nextBackwardToken": "b/1"}),
        json!({"events": [{"timestamp": 2000, "message": "panic"}], "nextBackwardToken": "b/2"}),
    ];
    let server = StubServer::with_responses(pages.map(StubResponse::from_json));
    let request = GetLogEvents { group: "g".into(), stream: "s".into(), count: 5 };
    let events = send_request(&server.create_client(), request).await.unwrap();
    assert_eq!(
        events.iter().map(|event| (event.timestamp, &*event.message)).collect_vec(),
        [(build_time(2), "panic")]
    );
    assert_eq!(server.list_requests()[1].parse_json()["nextToken"], "b/1");
}
