//! CloudWatch responses that moto cannot produce. They are encoded in CBOR.

use aws_smithy_cbor::Encoder;
use ecs_roll::model::api::{DescribeAlarms, GetMetricStatistics};
use ecs_roll::model::{ApiErrorKind, Request, ServiceKey, Time};
use serde_json::{Value, json};

use super::send_request;
use crate::stub_server::{StubResponse, StubServer};

fn encode_value(encoder: &mut Encoder, value: &Value) {
    match value {
        Value::Object(members) => {
            encoder.map(members.len());
            members.iter().for_each(|(name, member)| encode_value(encoder.str(name), member));
        }
        Value::Array(elements) => {
            encoder.array(elements.len());
            elements.iter().for_each(|element| encode_value(encoder, element));
        }
        string_value => drop(encoder.str(string_value.as_str().unwrap())),
    }
}

fn start_server(body: Value) -> StubServer {
    let mut encoder = Encoder::new(Vec::new());
    encode_value(&mut encoder, &body);
    StubServer::with_responses([StubResponse::Cbor(encoder.into_writer())])
}

#[tokio::test]
async fn requests_and_reads_log_composite_and_metric_math_alarms() {
    let dimensions =
        json!([{"Name": "ClusterName", "Value": "prod"}, {"Name": "ServiceName", "Value": "web"}]);
    let metric =
        json!({"Namespace": "AWS/ECS", "MetricName": "CPUUtilization", "Dimensions": dimensions});
    let reason = "Threshold Crossed: no datapoints were received for 1 period";
    let server = start_server(json!({
        "MetricAlarms": [{
            "AlarmName": "math", "StateValue": "OK", "StateReason": reason,
            "Metrics": [{"Id": "m", "MetricStat": {"Metric": metric}}],
        }],
        "CompositeAlarms": [{"AlarmName": "any", "StateValue": "OK", "AlarmRule": "ALARM(math) OR ALARM(log)"}],
        "LogAlarms": [{"AlarmName": "log", "StateValue": "ALARM"}],
    }));
    let names = ["math", "any", "log"].map(String::from).into();
    let [math_alarm, composite_alarm, log_alarm] =
        send_request(&server.create_client(), DescribeAlarms { names })
            .await
            .unwrap()
            .try_into()
            .unwrap();
    assert!(server.list_requests()[0].body.contains("LogAlarm"));
    assert_eq!(
        (math_alarm.ecs_services, math_alarm.has_no_data),
        (vec![ServiceKey::new("prod", "web")], true)
    );
    assert_eq!(composite_alarm.children, ["math", "log"]);
    assert_eq!((log_alarm.name.as_str(), log_alarm.is_firing), ("log", true));
}

#[tokio::test]
async fn treats_empty_response_as_unavailable() {
    let calls = [
        DescribeAlarms { names: vec!["a".into()] }.into_call(),
        GetMetricStatistics { is_spot: false, now: Time::EPOCH }.into_call(),
    ];
    for call in calls {
        let error = start_server(json!({})).create_client().send_call(call).await.unwrap_err();
        assert_eq!(error.kind, ApiErrorKind::Unavailable);
    }
}
