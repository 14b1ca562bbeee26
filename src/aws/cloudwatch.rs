//! Amazon CloudWatch.

use aws_sdk_cloudwatch::types::{AlarmType, Dimension, MetricAlarm, StateValue, Statistic};

use super::convert::{require_member, to_date_time, to_time};
use super::error::SendResult;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{DescribeAlarms, GetMetricStatistics};
use crate::model::{Alarm, ServiceKey, seconds};

/// The default page size, 50, is less than `DescribeAlarms::MAX_BATCH_SIZE`.
const ALARMS_PER_PAGE: i32 = 100;
/// CloudWatch publishes usage metrics with a delay of a few minutes.
const USAGE_WINDOW_SECONDS: u32 = 5 * 60;

/// Converts the fields that the SDK's three alarm types have in common without a shared trait.
macro_rules! convert_alarm {
    ($alarm:expr) => {{
        let reason = $alarm.state_reason().unwrap_or_default();
        let changed_at = $alarm.state_transitioned_timestamp().or($alarm.state_updated_timestamp());
        Alarm {
            name: $alarm.alarm_name().unwrap_or_default().to_owned(),
            is_firing: $alarm.state_value() == Some(&StateValue::Alarm),
            state_changed_at: changed_at.map(to_time),
            reason: reason.to_owned(),
            // With `TreatMissingData: notBreaching` the state is OK, and only the reason differs.
            has_no_data: $alarm.state_value() == Some(&StateValue::InsufficientData)
                || reason.contains("no datapoints were received"),
            ..Alarm::default()
        }
    }};
}

impl SendRequest for DescribeAlarms {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        // With empty `names`, CloudWatch would describe every alarm.
        if self.names.is_empty() {
            return Ok(Vec::new());
        }
        let request = clients
            .get_cloudwatch()
            .describe_alarms()
            .set_alarm_names(Some(self.names.clone()))
            .alarm_types(AlarmType::MetricAlarm)
            .alarm_types(AlarmType::CompositeAlarm)
            .alarm_types(AlarmType::LogAlarm)
            .max_records(ALARMS_PER_PAGE);
        // One page is expected, but an alarm on an unread page would be reported as deleted.
        let (mut pages, mut alarms) = (request.into_paginator().send(), Vec::new());
        while let Some(page) = pages.try_next().await? {
            let has_alarm_list = page.metric_alarms.is_some()
                || page.composite_alarms.is_some()
                || page.log_alarms.is_some();
            require_member(has_alarm_list.then_some(()), "MetricAlarms")?;
            alarms.extend(page.metric_alarms().iter().map(|alarm| Alarm {
                ecs_services: find_ecs_services(alarm),
                ..convert_alarm!(alarm)
            }));
            alarms.extend(page.composite_alarms().iter().map(|alarm| Alarm {
                children: parse_children(alarm.alarm_rule().unwrap_or_default()),
                ..convert_alarm!(alarm)
            }));
            alarms.extend(page.log_alarms().iter().map(|alarm| convert_alarm!(alarm)));
        }
        Ok(alarms)
    }
}

/// Returns the services whose metrics `alarm` reads, directly or in a metric math expression.
fn find_ecs_services(alarm: &MetricAlarm) -> Vec<ServiceKey> {
    let query_metrics = alarm.metrics().iter().filter_map(|query| query.metric_stat()?.metric());
    query_metrics
        .map(|metric| (metric.namespace(), metric.dimensions()))
        .chain([(alarm.namespace(), alarm.dimensions())])
        .filter(|(namespace, _)| matches!(namespace, Some("AWS/ECS" | "ECS/ContainerInsights")))
        .filter_map(|(_, dimensions)| {
            let get_dimension_value =
                |name| dimensions.iter().find(|dimension| dimension.name() == Some(name))?.value();
            Some(ServiceKey::new(
                get_dimension_value("ClusterName")?,
                get_dimension_value("ServiceName")?,
            ))
        })
        .collect()
}

/// Returns the alarm names in a composite `rule` of `ALARM(…)` terms joined by `AND` and `OR`.
/// Returns no names for any other rule, which can be true while no child is in the ALARM state.
fn parse_children(rule: &str) -> Vec<String> {
    let has_only_operators = |rule_fragment: &str| {
        rule_fragment
            .split([' ', '\n', '\t', '(', ')'])
            .all(|token| matches!(token, "" | "AND" | "OR"))
    };
    let mut terms = rule.split("ALARM(");
    let prefix = terms.next().filter(|prefix| has_only_operators(prefix));
    let child_names = terms.map(|term| {
        let (name, suffix) = match term.trim_start().strip_prefix('"') {
            Some(quoted_term) => quoted_term.split_once('"')?,
            None => term.split_once(')')?,
        };
        let name = name.split_once(":alarm:").map_or(name, |(_, name)| name);
        has_only_operators(suffix).then(|| name.trim().to_owned())
    });
    prefix.and(child_names.collect()).unwrap_or_default()
}

impl SendRequest for GetMetricStatistics {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let usage_class = if self.is_spot { "Standard/Spot" } else { "Standard/OnDemand" };
        let dimensions = [
            ("Service", "Fargate"),
            ("Type", "Resource"),
            ("Resource", "vCPU"),
            ("Class", usage_class),
        ]
        .map(|(name, value)| Dimension::builder().name(name).value(value).build());
        let response = clients
            .get_cloudwatch()
            .get_metric_statistics()
            .namespace("AWS/Usage")
            .metric_name("ResourceCount")
            .set_dimensions(Some(dimensions.into()))
            .start_time(to_date_time(self.now - seconds(USAGE_WINDOW_SECONDS)))
            .end_time(to_date_time(self.now))
            .period(60)
            .statistics(Statistic::Maximum)
            .send()
            .await?;
        let datapoints = require_member(response.datapoints, "Datapoints")?;
        // CloudWatch does not sort `Datapoints`.
        let latest_datapoint =
            datapoints.iter().max_by_key(|datapoint| datapoint.timestamp().map(to_time));
        Ok(latest_datapoint.and_then(|datapoint| datapoint.maximum))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_children_of_rule_that_requires_child_in_alarm_state() {
        let arn = "arn:aws:cloudwatch:us-east-1:123456789012:alarm:c";
        let rule = format!(r#"(ALARM("a (p99)") OR ALARM(b)) AND ALARM("{arn}")"#);
        assert_eq!(parse_children(&rule), ["a (p99)", "b", "c"]);
    }

    #[test]
    fn returns_no_children_for_rule_that_can_be_true_without_child_in_alarm_state() {
        for rule in
            ["NOT ALARM(a)", "ALARM(a) OR INSUFFICIENT_DATA(a)", "ALARM(a) OR NOT ALARM(b)", "TRUE"]
        {
            assert_eq!(parse_children(rule), [""; 0], "{rule}");
        }
    }
}
