//! The field table: one `FieldSpec` for each field of ecs-roll's manifests.
//!
//! A row with a `bind_policy!` needs no other code to be read, validated, rendered and included in
//! the JSON Schema.

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::json;
use strum::IntoEnumIterator;

use super::ecs_fields;
use super::field_type::{FieldSpec, FieldType, PolicyBinding};
use super::format;
use crate::model::{AccountSpec, Limit, LimitKind, RolloutPolicy, Scheduler};

pub const API_VERSION: &str = "ecs-roll/v1";

const SCHEDULER_HELP: &str = "\
direct: ecs-roll launches the tasks in exact waves; `ecs-roll controller` or the next apply replaces stopped tasks
native: ECS's service scheduler launches and replaces the tasks; use it for existing services, Service Connect and autoscaling";

/// Binds a row to the field `$field` of `RolloutPolicy`.
macro_rules! bind_policy {
    ($field:ident) => {
        PolicyBinding {
            set_value: |policy, value| {
                Deserialize::deserialize(value).map(|parsed_value| policy.$field = parsed_value)
            },
            get_value: |policy| json!(policy.$field),
        }
    };
}

#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::VariantNames,
)]
#[strum(ascii_case_insensitive)]
pub enum ManifestKind {
    Service,
    Account,
    Defaults,
}

impl ManifestKind {
    /// The type of the whole document, with `spec` skipped.
    pub fn build_envelope_type(self) -> FieldType {
        let name_field = FieldSpec::new("name", FieldType::Formatted(&format::NAME));
        let labels_field = FieldSpec::new("labels", build_labels_type())
            .with_help("Matched by -l and by the selectors of Defaults");
        let build_metadata = |fields| FieldSpec::new("metadata", FieldType::Struct(fields));
        let mut fields = list_header_fields();
        match self {
            ManifestKind::Service => {
                let name_field = name_field
                    .into_required()
                    .with_help("The service's name, unique in its cluster");
                fields.push(
                    build_metadata(vec![name_field, labels_field])
                        .into_required()
                        .with_help("The service's name and labels, as in `metadata: {name: web}`"),
                );
            }
            ManifestKind::Account => fields.push(build_metadata(vec![name_field])),
            ManifestKind::Defaults => fields.extend([
                build_metadata(vec![name_field, labels_field]),
                FieldSpec::new("selector", FieldType::Skipped)
                    .with_help("The labels of the services that the defaults apply to"),
            ]),
        }
        fields.push(FieldSpec::new("spec", FieldType::Skipped).into_required());
        FieldType::Struct(fields)
    }

    pub fn get_spec_type(self) -> &'static FieldType {
        match self {
            ManifestKind::Service | ManifestKind::Defaults => &SERVICE_SPEC,
            ManifestKind::Account => &ACCOUNT_SPEC,
        }
    }
}

/// The fields that identify the schema and the kind of a document.
pub fn list_header_fields() -> Vec<FieldSpec> {
    let kinds = <ManifestKind as strum::VariantNames>::VARIANTS;
    vec![
        FieldSpec::new("$schema", FieldType::Skipped),
        FieldSpec::new("apiVersion", FieldType::Enum(&[API_VERSION]))
            .into_required()
            .with_help("Always ecs-roll/v1"),
        FieldSpec::new("kind", FieldType::Enum(kinds))
            .into_required()
            .with_help("Service, Account or Defaults"),
    ]
}

/// Whether `name` is a field of any manifest or task definition.
pub fn is_field_name(name: &str) -> bool {
    ecs_fields::TASK_DEFINITION.has_nested_field(name)
        || ManifestKind::iter().any(|kind| {
            kind.build_envelope_type().has_nested_field(name)
                || kind.get_spec_type().has_nested_field(name)
        })
}

pub fn build_labels_type() -> FieldType {
    FieldType::Map(Box::new(FieldType::String))
}

/// The name and the binding of each row that has a `PolicyBinding`.
pub fn iter_policy_bindings() -> impl Iterator<Item = (&'static str, PolicyBinding)> {
    SERVICE_SPEC.get_fields().iter().filter_map(|field| Some((field.name.as_str(), field.binding?)))
}

static SERVICE_SPEC: LazyLock<FieldType> = LazyLock::new(|| {
    let mut fields = vec![
        FieldSpec::new("scheduler", FieldType::Enum(&["direct", "native"]))
            .into_required()
            .with_help(SCHEDULER_HELP),
        FieldSpec::new("cluster", FieldType::Formatted(&format::CLUSTER))
            .into_required()
            .with_help("The name of the ECS cluster"),
        FieldSpec::new("replicas", FieldType::COUNT)
            .with_help("The desired number of tasks")
            .with_default("the live count, or 1 for a new service"),
        FieldSpec::new("taskDefinition", FieldType::Skipped).into_required().with_help(
            "The path of a task definition, relative to this file, or the same document inline",
        ),
    ];
    fields.extend(ecs_fields::list_service_fields());
    fields.extend(list_policy_fields());
    FieldType::Struct(fields)
});

fn list_policy_fields() -> Vec<FieldSpec> {
    let default_policy = RolloutPolicy::default();
    let alarm_names_type = FieldType::new_list(FieldType::Formatted(&format::ALARM));
    vec![
        FieldSpec::new("spotFallback", FieldType::Boolean)
            .with_help("Launch on-demand tasks while Fargate Spot has no capacity")
            .with_scheduler(
                Scheduler::Direct,
                "ECS does not fall back from Spot; use `scheduler: direct`",
            )
            .with_binding(bind_policy!(spot_fallback)),
        FieldSpec::new("strategy", build_strategy_type()),
        FieldSpec::new("minReadySeconds", FieldType::COUNT)
            .with_help("Seconds that a task must be healthy before it counts as available")
            .with_default(default_policy.min_ready_seconds)
            .with_binding(bind_policy!(min_ready_seconds)),
        FieldSpec::new("minDrainSeconds", FieldType::COUNT)
            .with_help("The lower bound of the deregistration delay, in seconds")
            .with_default("20, or 120 with an NLB")
            .with_scheduler(Scheduler::Direct, "ECS uses the target group's deregistration delay")
            .with_binding(bind_policy!(min_drain_seconds)),
        FieldSpec::new("progressDeadlineSeconds", FieldType::COUNT)
            .with_help("Seconds without progress after which the rollout fails")
            .with_default(default_policy.progress_deadline_seconds)
            .with_binding(bind_policy!(progress_deadline_seconds)),
        FieldSpec::new("rollbackOnAlarms", alarm_names_type)
            .with_help("CloudWatch alarms that trigger a rollback")
            .with_binding(bind_policy!(rollback_on_alarms)),
        FieldSpec::new("bakeSeconds", FieldType::COUNT)
            .with_help("Seconds to monitor the alarms after the last task is ready")
            .with_default(default_policy.bake_seconds)
            .with_binding(bind_policy!(bake_seconds)),
        FieldSpec::new("dependsOn", FieldType::new_list(FieldType::Formatted(&format::SERVICE)))
            .with_help("Services whose new revision must be available before this rollout starts"),
        FieldSpec::new("preDeploy", FieldType::new_list(build_pre_deploy_type())).with_help(
            "One-off tasks of a new revision that must succeed before any task is replaced",
        ),
    ]
}

fn build_pre_deploy_type() -> FieldType {
    FieldType::Struct(vec![
        FieldSpec::new("name", FieldType::Formatted(&format::NAME)).into_required(),
        FieldSpec::new("container", FieldType::String)
            .with_default("the first essential container"),
        FieldSpec::new("command", FieldType::new_list(FieldType::String)).into_required(),
    ])
}

fn build_strategy_type() -> FieldType {
    let rolling_update_type = FieldType::Struct(vec![
        FieldSpec::new("maxSurge", FieldType::Quantity(&format::COUNT_OR_PERCENT))
            .with_help("The maximum number of tasks above `replicas`, rounded up")
            .with_default("100%"),
        FieldSpec::new("maxUnavailable", FieldType::Quantity(&format::COUNT_OR_PERCENT))
            .with_help("The maximum number of unavailable tasks, rounded down")
            .with_default(0),
    ]);
    let duration_field = FieldSpec::new("duration", FieldType::Quantity(&format::DURATION));
    let step_type = FieldType::Struct(vec![
        FieldSpec::new("setWeight", FieldType::Integer(1..=100))
            .with_help("Run this percentage of `replicas` in addition to the old tasks"),
        FieldSpec::new("pause", FieldType::Struct(vec![duration_field]))
            .with_help("Pause for `duration` or, as `pause: {}`, until `ecs-roll promote`"),
    ]);
    let steps_field = FieldSpec::new("steps", FieldType::new_list(step_type)).into_required();
    FieldType::Struct(vec![
        FieldSpec::new("rollingUpdate", rolling_update_type),
        FieldSpec::new("canary", FieldType::Struct(vec![steps_field]))
            .with_help("Steps that run before the rolling update")
            .with_scheduler(
                Scheduler::Direct,
                "use an ECS deployment strategy: \
                 `deploymentConfiguration: {strategy: CANARY}`, LINEAR or BLUE_GREEN",
            ),
    ])
}

static ACCOUNT_SPEC: LazyLock<FieldType> = LazyLock::new(|| {
    let topic = FieldType::Struct(vec![
        FieldSpec::new("topicArn", FieldType::Formatted(&format::ARN)).into_required(),
    ]);
    FieldType::Struct(vec![
        FieldSpec::new("id", FieldType::Formatted(&format::ACCOUNT_ID))
            .with_help("Commands fail if the credentials belong to a different account"),
        FieldSpec::new("region", FieldType::Formatted(&format::REGION)),
        FieldSpec::new("share", FieldType::Formatted(&format::SHARE))
            .with_help("The percentage of each API rate limit that ecs-roll may use")
            .with_default(format!("{}%", AccountSpec::default().rate_share_percent)),
        FieldSpec::new(
            "limits",
            FieldType::Struct(Limit::iter().filter_map(build_limit_field).collect()),
        )
        .with_help(
            "Overrides of rate limits and quotas, by the names that `ecs-roll limits` prints",
        ),
        FieldSpec::new("notifications", FieldType::new_list(topic))
            .with_help("SNS topics that receive rollout notifications"),
    ])
});

fn build_limit_field(limit: Limit) -> Option<FieldSpec> {
    let limit_spec = limit.get_spec();
    let field_type = match limit_spec.kind {
        LimitKind::Rate { .. } => FieldType::Struct(vec![
            FieldSpec::new("burst", FieldType::Number)
                .into_required()
                .with_help("The capacity of the token bucket"),
            FieldSpec::new("rate", FieldType::Number)
                .into_required()
                .with_help("The refill rate, in tokens per second"),
        ]),
        LimitKind::Fixed(_) | LimitKind::Adjustable(_) => FieldType::COUNT,
        LimitKind::Measured => return None,
    };
    Some(FieldSpec::new(limit_spec.name, field_type).with_help(limit_spec.description))
}
