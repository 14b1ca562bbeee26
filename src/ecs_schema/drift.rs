//! Compares the fields of a live ECS service with those of a `native` manifest.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::canonical::get_item_key;
use super::diff::diff_fields;
use super::fields::{get_key_fields, is_free_form, is_service_field};
use super::model::ECS_MODEL;
use crate::model::{Document, EcsService, FieldChange, ServiceFields};

/// Extracts the CreateService fields from the DescribeServices document of `service`.
pub fn extract_live_fields(service: &EcsService) -> ServiceFields {
    let mut fields = service.document.0.clone();
    // ECS sets its service-linked role automatically, and rejects it as input for most services.
    let custom_role_arn =
        service.document.get_string("roleArn").filter(|arn| !arn.contains("/aws-service-role/"));
    fields.extend(custom_role_arn.map(|arn| ("role".to_owned(), arn.into())));
    fields.retain(|field, value| !value.is_null() && is_service_field(field));
    parse_service_fields(fields)
}

/// Applies `desired_fields` to `live_fields`. A field that `desired_fields` omits keeps its live
/// value.
///
/// UpdateService replaces each top-level field entirely, so its input must come from this result.
pub fn merge_fields(live_fields: &ServiceFields, desired_fields: &ServiceFields) -> ServiceFields {
    let mut merged_fields = live_fields.to_document().0;
    overlay_fields(&mut merged_fields, &desired_fields.to_document());
    parse_service_fields(merged_fields)
}

/// Lists the fields that `desired_fields` sets and whose value in `live_fields` differs.
pub fn compute_field_drift(
    live_fields: &ServiceFields,
    desired_fields: &ServiceFields,
) -> Vec<FieldChange> {
    diff_fields(live_fields, &merge_fields(live_fields, desired_fields))
}

/// Whether UpdateService can change `field`, which is a field name or a [`FieldChange`] path.
pub fn is_updatable(field: &str) -> bool {
    let top_level_field = field.split(['.', '[']).next().unwrap_or(field);
    ECS_MODEL.update_service_input_names.contains(&top_level_field)
}

/// A value that `ServiceFields` cannot represent, such as a new launch type, is kept unchanged in
/// `ServiceFields::other_fields`.
pub fn parse_service_fields(fields: Map<String, Value>) -> ServiceFields {
    let (typed_fields, untyped_fields): (Map<_, _>, Map<_, _>) = fields
        .into_iter()
        .partition(|(field, value)| ServiceFields::deserialize(json!({field: value})).is_ok());
    let mut fields = ServiceFields::deserialize(Value::Object(typed_fields)).unwrap_or_default();
    fields.other_fields =
        Document(fields.other_fields.0.into_iter().chain(untyped_fields).collect());
    fields
}

fn overlay_fields(live_fields: &mut Map<String, Value>, desired_fields: &Map<String, Value>) {
    for (field, desired_value) in desired_fields {
        overlay_value(field, live_fields.entry(field).or_insert(Value::Null), desired_value);
    }
}

fn overlay_value(field: &str, live_value: &mut Value, desired_value: &Value) {
    match (live_value, desired_value) {
        (Value::Object(live_value), Value::Object(desired_value)) if !is_free_form(field) => {
            overlay_fields(live_value, desired_value);
        }
        (Value::Array(live_value), Value::Array(desired_value))
            if !get_key_fields(field).is_empty() =>
        {
            overlay_items(field, live_value, desired_value);
        }
        (Value::String(live_value), Value::String(desired_value))
            if is_resolved_form(field, desired_value, live_value) => {}
        (live_value, desired_value) => *live_value = desired_value.clone(),
    }
}

fn overlay_items(list_name: &str, live_items: &mut Vec<Value>, desired_items: &[Value]) {
    let mut unmatched_items = std::mem::take(live_items);
    for desired_value in desired_items {
        let matching_index = unmatched_items.iter().position(|item| {
            get_item_key(list_name, item) == get_item_key(list_name, desired_value)
        });
        let mut item = matching_index.map_or(Value::Null, |index| unmatched_items.remove(index));
        overlay_value(list_name, &mut item, desired_value);
        live_items.push(item);
    }
    // Keeps the live tags that `desired_items` lacks, because other tools also tag services.
    if list_name == "tags" {
        live_items.append(&mut unmatched_items);
    }
}

/// Whether ECS reports the value `live_value` for `field` when its input was `desired_value`.
fn is_resolved_form(field: &str, desired_value: &str, live_value: &str) -> bool {
    match field {
        "platformVersion" => desired_value == "LATEST",
        "role" => live_value.ends_with(&format!("/{}", desired_value.trim_start_matches('/'))),
        // A namespace's ARN contains its ID but not its name, so the two cannot be compared.
        "namespace" => live_value.starts_with("arn:") && !desired_value.starts_with("arn:"),
        _ => false,
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::super::diff::tests::format_changes;
    use super::*;
    use crate::model::EcsServiceStatus;

    pub fn build_ecs_service(document: Value) -> EcsService {
        EcsService {
            name: "web".into(),
            status: EcsServiceStatus::Active,
            definition: "arn:aws:ecs:us-east-1:123456789012:task-definition/web:7".into(),
            desired_count: 9,
            deployments: Vec::new(),
            events: Vec::new(),
            document: Document::from_value(document),
        }
    }

    fn compute_drift(desired_fields: Value) -> Vec<String> {
        let live_fields = extract_live_fields(&build_ecs_service(json!({
            "serviceArn": "arn", "desiredCount": 9, "launchType": "FARGATE", "platformVersion": "1.4.0",
            "roleArn": "arn:aws:iam::123456789012:role/ecs", "enableExecuteCommand": true,
            "deploymentConfiguration": {"maximumPercent": 200, "minimumHealthyPercent": 50},
            "loadBalancers": [{"targetGroupArn": "tg", "containerName": "app", "containerPort": 80}],
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["a", "b"], "assignPublicIp": "ENABLED"}},
            "tags": [{"key": "team", "value": "shop"}, {"key": "cost", "value": "7"}],
        })));
        format_changes(compute_field_drift(
            &live_fields,
            &serde_json::from_value(desired_fields).unwrap(),
        ))
    }

    #[test]
    fn ignores_omitted_fields_and_values_resolved_by_ecs() {
        let desired_fields = json!({
            "platformVersion": "LATEST", "role": "ecs", "propagateTags": "NONE",
            "deploymentConfiguration": {"maximumPercent": 200},
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["b", "a"]}},
            "tags": [{"key": "team", "value": "shop"}],
        });
        assert_eq!(compute_drift(desired_fields), [""; 0]);
    }

    #[test]
    fn reports_explicit_default_and_empty_list_as_drift() {
        assert_eq!(
            compute_drift(json!({"enableExecuteCommand": false})),
            ["Changed enableExecuteCommand true -> false"]
        );
        assert!(
            compute_drift(json!({"loadBalancers": []}))[0].starts_with("Removed loadBalancers[tg]")
        );
    }

    #[test]
    fn keeps_all_fields_when_launch_type_is_unknown() {
        let live_fields = extract_live_fields(&build_ecs_service(
            json!({"launchType": "NEW", "healthCheckGracePeriodSeconds": 5}),
        ));
        assert_eq!(live_fields.health_check_grace_period_seconds, Some(5));
        assert_eq!(live_fields.other_fields.get_string("launchType"), Some("NEW"));
    }

    #[test]
    fn create_only_fields_are_not_updatable() {
        assert!(is_updatable("loadBalancers[tg].containerPort") && is_updatable("platformVersion"));
        assert!(
            !["launchType", "role", "schedulingStrategy", "tags.team"]
                .into_iter()
                .any(is_updatable)
        );
    }
}
