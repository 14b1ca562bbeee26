//! Reads and validates the rollout settings of a spec.

use super::create_service::find_container;
use crate::manifest::fields::iter_policy_bindings;
use crate::manifest::format;
use crate::manifest::section::{Section, to_string_or_empty};
use crate::model::{
    CanaryStep, CountOrPercent, PreDeploy, RollingUpdate, RolloutPolicy, TaskDefinition,
};

pub const ROLLING_UPDATE_PATH: &str = "strategy.rollingUpdate";
const CANARY_STEPS_PATH: &str = "strategy.canary.steps";

/// RunTask's limit on the size of `overrides`, minus the JSON that encloses the command.
const MAX_COMMAND_CHARS: usize = 7800;

/// Leaves `depends_on` empty: `resolve_dependencies` sets it after all services are read.
pub fn read_policy(spec: &mut Section, definition: Option<&TaskDefinition>) -> RolloutPolicy {
    let rolling_update = read_rolling_update(spec);
    let mut policy = RolloutPolicy {
        rolling_update,
        canary: read_canary_steps(spec, rolling_update.unwrap_or_default().max_surge),
        pre_deploy: read_pre_deploy_tasks(spec, definition),
        ..RolloutPolicy::default()
    };
    for (field_name, binding) in iter_policy_bindings() {
        if !spec.get(field_name).is_null()
            && (binding.set_value)(&mut policy, spec.get(field_name)).is_err()
        {
            spec.reject_field(
                field_name,
                "has an unsupported value",
                "run `ecs-roll schema` to list the supported values",
            );
        }
    }
    if policy.progress_deadline_seconds <= policy.min_ready_seconds
        && !spec.is_field_invalid("minReadySeconds")
    {
        let message = format!(
            "is {}, but must be greater than `minReadySeconds`, which is {}",
            policy.progress_deadline_seconds, policy.min_ready_seconds
        );
        spec.reject_field(
            "progressDeadlineSeconds",
            &message,
            "increase `progressDeadlineSeconds`, or decrease `minReadySeconds`",
        );
    }
    spec.check_max_length(100, "rollbackOnAlarms");
    spec.reject_duplicates("rollbackOnAlarms", to_string_or_empty);
    policy
}

fn read_rolling_update(spec: &mut Section) -> Option<RollingUpdate> {
    let settings = spec.get(ROLLING_UPDATE_PATH).as_object()?;
    let parse_setting = |field| format::parse_count_or_percent(settings.get(field)?.as_str()?);
    let default_rolling_update = RollingUpdate::default();
    let max_surge = parse_setting("maxSurge").unwrap_or(default_rolling_update.max_surge);
    let max_unavailable =
        parse_setting("maxUnavailable").unwrap_or(default_rolling_update.max_unavailable);
    if let CountOrPercent::Percent(percent @ 101..) = max_unavailable {
        spec.reject_field(
            &format!("{ROLLING_UPDATE_PATH}.maxUnavailable"),
            &format!("is {percent}%, which is more than 100%"),
            "use 100% to allow all tasks to stop at the same time",
        );
    }
    let replicas = spec.get_u32("replicas").filter(|&replicas| replicas > 0).unwrap_or(100);
    if max_surge.resolve_rounding_up(replicas) == 0
        && max_unavailable.resolve_rounding_down(replicas) == 0
    {
        let message =
            "allows no task to start or stop: `maxSurge` and `maxUnavailable` both resolve to 0";
        spec.reject_field(
            ROLLING_UPDATE_PATH,
            message,
            "increase `maxSurge` or `maxUnavailable`; a percentage for `maxUnavailable` rounds down",
        );
    }
    Some(RollingUpdate { max_surge, max_unavailable })
}

fn read_canary_steps(spec: &mut Section, max_surge: CountOrPercent) -> Vec<CanaryStep> {
    let mut steps = Vec::new();
    let mut previous_weight = 0;
    for index in 0..spec.get_list(CANARY_STEPS_PATH).len() {
        let step_path = format!("{CANARY_STEPS_PATH}[{index}]");
        match (spec.get_u32(&format!("{step_path}.setWeight")), spec.get(&step_path).get("pause")) {
            (None, Some(pause)) => steps.push(CanaryStep::Pause(
                pause["duration"].as_str().and_then(format::parse_duration),
            )),
            (Some(weight), None) => {
                if weight < previous_weight {
                    let hint =
                        "no task is stopped during a canary, so `setWeight` must not decrease";
                    spec.reject_field(
                        &step_path,
                        &format!("decreases `setWeight` from {previous_weight} to {weight}"),
                        hint,
                    );
                }
                if is_above_max_surge(weight, max_surge, spec.get_u32("replicas")) {
                    let hint = "canary tasks run in addition to all old tasks; increase `maxSurge`, or decrease `setWeight`";
                    let max_surge_text = match max_surge {
                        CountOrPercent::Count(surge_count) => surge_count.to_string(),
                        CountOrPercent::Percent(percent) => format!("{percent}%"),
                    };
                    let message = format!(
                        "has `setWeight` {weight}, which requires more tasks than `maxSurge` {max_surge_text} allows"
                    );
                    spec.reject_field(&step_path, &message, hint);
                }
                previous_weight = weight;
                steps.push(CanaryStep::SetWeight(weight));
            }
            _ => spec.reject_field(
                &step_path,
                "must be either `setWeight` or `pause`",
                "such as `setWeight: 10`, `pause: {duration: 5m}` or `pause: {}`",
            ),
        }
    }
    steps
}

fn is_above_max_surge(weight: u32, max_surge: CountOrPercent, replicas: Option<u32>) -> bool {
    match (replicas, max_surge) {
        (Some(replicas), _) => {
            CountOrPercent::Percent(weight).resolve_rounding_up(replicas)
                > max_surge.resolve_rounding_up(replicas)
        }
        (None, CountOrPercent::Percent(percent)) => weight > percent,
        (None, CountOrPercent::Count(surge_count)) => surge_count == 0,
    }
}

fn read_pre_deploy_tasks(
    spec: &mut Section,
    definition: Option<&TaskDefinition>,
) -> Vec<PreDeploy> {
    spec.reject_duplicates("preDeploy", |task| to_string_or_empty(&task["name"]));
    let mut tasks = Vec::new();
    for (index, task) in spec.get_list("preDeploy").to_vec().iter().enumerate() {
        let command_path = format!("preDeploy[{index}].command");
        let command: Vec<_> = spec.get_list(&command_path).iter().map(to_string_or_empty).collect();
        if command.is_empty() {
            spec.reject_field(
                &command_path,
                "is empty",
                "specify the program and its arguments, such as [bin/migrate]",
            );
        }
        let byte_count = task["command"].to_string().len();
        if byte_count > MAX_COMMAND_CHARS {
            spec.reject_field(
                &command_path,
                &format!("is {byte_count} bytes of JSON, above the limit of {MAX_COMMAND_CHARS} for a RunTask command override"),
                "move the script into the container image",
            );
        }
        let container = definition.and_then(|definition| match task["container"].as_str() {
            Some(container_name) => find_container(
                spec,
                &format!("preDeploy[{index}].container"),
                definition,
                container_name,
            )
            .map(|_| container_name.into()),
            None => definition
                .to_summary()
                .find_main_container()
                .map(|container| container.name.clone()),
        });
        tasks.push(PreDeploy {
            name: to_string_or_empty(&task["name"]),
            container: container.unwrap_or_default(),
            command,
        });
    }
    tasks
}
