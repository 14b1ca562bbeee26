//! Validates the fields of a spec that depend on its scheduler.

use super::fargate::is_on_fargate;
use super::policy::ROLLING_UPDATE_PATH;
use crate::manifest::ecs_fields::USE_NATIVE_HINT;
use crate::manifest::field_type::FieldType;
use crate::manifest::fields::ManifestKind;
use crate::manifest::section::Section;
use crate::model::{RolloutPolicy, Scheduler, ServiceFields};

pub fn check_scheduler_support(
    spec: &mut Section,
    scheduler: Scheduler,
    fields: &ServiceFields,
    policy: &RolloutPolicy,
) {
    check_restrictions(spec, scheduler, ManifestKind::Service.get_spec_type(), "");
    match scheduler {
        Scheduler::Direct => check_direct(spec, fields),
        Scheduler::Native => {
            check_native(spec, fields);
            check_overlapping_settings(spec, policy);
        }
    }
}

/// Enforces each `SchedulerRestriction` in `struct_type` and its nested structs. `path_prefix` is the
/// path of the struct followed by a dot, or empty for `spec` itself.
fn check_restrictions(
    spec: &mut Section,
    scheduler: Scheduler,
    struct_type: &FieldType,
    path_prefix: &str,
) {
    for field in struct_type.get_fields() {
        if field.restriction.is_none() && field.field_type.get_fields().is_empty() {
            continue;
        }
        let path = format!("{path_prefix}{}", field.name);
        let field_value = spec.get(&path);
        if field_value.is_null() || field_value == false {
            continue;
        }
        match field.restriction.filter(|restriction| restriction.scheduler != scheduler) {
            Some(restriction) => {
                let description = format!("is not supported by `scheduler: {scheduler}`");
                spec.reject_field(&path, &description, restriction.hint);
            }
            None => check_restrictions(spec, scheduler, &field.field_type, &format!("{path}.")),
        }
    }
}

fn check_direct(spec: &mut Section, fields: &ServiceFields) {
    let description = "is not supported by `scheduler: direct`";
    if spec.get("propagateTags") == "SERVICE" {
        let hint = "`scheduler: direct` creates no ECS service, and applies `tags` to the tasks";
        spec.reject_field("propagateTags", "cannot be SERVICE under `scheduler: direct`", hint);
    }
    for (index, load_balancer) in fields.get_load_balancers().iter().enumerate() {
        for field in load_balancer.other_fields.keys() {
            spec.reject_field(
                &format!("loadBalancers[{index}].{field}"),
                description,
                USE_NATIVE_HINT,
            );
        }
    }
}

/// Checks the numeric limits that `FieldType::Integer` cannot express.
fn check_native_ranges(spec: &mut Section) {
    for (field, minimum) in
        [("canaryConfiguration.canaryPercent", 0.1), ("linearConfiguration.stepPercent", 3.0)]
    {
        let path = format!("deploymentConfiguration.{field}");
        if let Some(percent) = spec.get(&path).as_f64()
            && !(minimum..=100.0).contains(&percent)
        {
            spec.reject_field(
                &path,
                &format!("is {percent}"),
                &format!("ECS allows {minimum} to 100"),
            );
        }
    }
    for index in 0..spec.get_list("monitoring.metricConfigurations").len() {
        let path = format!("monitoring.metricConfigurations[{index}].resolutionSeconds");
        if let Some(seconds) = spec.get(&path).as_i64()
            && !matches!(seconds, 20 | 60)
        {
            spec.reject_field(&path, &format!("is {seconds}"), "ECS allows 20 or 60");
        }
    }
}

fn check_native(spec: &mut Section, fields: &ServiceFields) {
    check_native_ranges(spec);
    if spec.get("deploymentController.type").as_str().is_some_and(|controller| controller != "ECS")
    {
        let hint = "for blue/green, set `deploymentConfiguration.strategy`";
        spec.reject_field("deploymentController.type", "must be ECS", hint);
    }
    if spec.get("schedulingStrategy") == "DAEMON" {
        if spec.has_value("replicas") {
            spec.reject_field(
                "replicas",
                "cannot be set for a daemon",
                "remove `replicas`; ECS runs one daemon task on each container instance",
            );
        }
        if is_on_fargate(fields) {
            spec.reject_field(
                "schedulingStrategy",
                "cannot be DAEMON on Fargate",
                "run the container as a sidecar",
            );
        }
    }
}

/// Rejects a `deploymentConfiguration` setting that ecs-roll would also derive from `policy`.
fn check_overlapping_settings(spec: &mut Section, policy: &RolloutPolicy) {
    let has_rolling_update = policy.rolling_update.is_some();
    let is_rolling_strategy = spec.get("deploymentConfiguration.strategy") == "ROLLING";
    for (is_set, policy_path, ecs_path) in [
        (has_rolling_update, ROLLING_UPDATE_PATH, "maximumPercent"),
        (has_rolling_update, ROLLING_UPDATE_PATH, "minimumHealthyPercent"),
        (has_rolling_update && !is_rolling_strategy, ROLLING_UPDATE_PATH, "strategy"),
        (!policy.rollback_on_alarms.is_empty(), "rollbackOnAlarms", "alarms"),
    ] {
        let ecs_path = format!("deploymentConfiguration.{ecs_path}");
        if is_set && spec.has_value(&ecs_path) {
            spec.reject_field(
                &ecs_path,
                &format!("overlaps `{policy_path}`"),
                &format!("remove `{ecs_path}` or `{policy_path}`"),
            );
        }
    }
}
