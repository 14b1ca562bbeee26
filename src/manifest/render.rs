//! Renders loaded manifests, with their defaults merged and their placeholders replaced.

use itertools::Itertools;
use jiff::SignedDuration;
use serde::Serialize;
use serde_json::{Value, json};

use super::fields::{ManifestKind, iter_policy_bindings};
use super::load::Manifests;
use super::writer::{DocumentWriter, OrderedDocument};
use crate::model::{
    AccountSpec, CanaryStep, CountOrPercent, RollingUpdate, RolloutPolicy, ServiceKey, ServiceSpec,
};

/// Renders YAML documents. If `should_show_values` is set, loading them yields the same specs.
pub fn render_yaml(manifests: &Manifests, should_show_values: bool) -> String {
    let rendered_manifests = render_manifests(
        manifests,
        DocumentWriter {
            hides_secrets: !should_show_values,
            escapes_placeholders: true,
            ..DocumentWriter::default()
        },
    );
    rendered_manifests
        .account
        .iter()
        .chain(&rendered_manifests.services)
        .map(OrderedDocument::to_yaml)
        .join("---\n")
}

/// Renders `{"account": …, "services": […]}`. Strings are unescaped, as they are sent to ECS.
pub fn render_json(manifests: &Manifests, should_show_values: bool) -> impl Serialize + use<> {
    render_manifests(
        manifests,
        DocumentWriter { hides_secrets: !should_show_values, ..DocumentWriter::default() },
    )
}

#[derive(Serialize)]
struct RenderedManifests {
    account: Option<OrderedDocument>,
    services: Vec<OrderedDocument>,
}

fn render_manifests(manifests: &Manifests, mut writer: DocumentWriter) -> RenderedManifests {
    let custom_account =
        Some(&manifests.account).filter(|account| **account != AccountSpec::default());
    let account = custom_account.map(|spec| {
        writer.write_manifest(ManifestKind::Account, &Value::Null, &render_account(spec))
    });
    let services = manifests.services.iter().map(|spec| {
        let labels = Some(&spec.labels).filter(|labels| !labels.is_empty());
        writer.write_manifest(
            ManifestKind::Service,
            &json!({"name": spec.key.name, "labels": labels}),
            &render_service(spec),
        )
    });
    RenderedManifests { account, services: services.collect() }
}

fn render_account(spec: &AccountSpec) -> Value {
    json!({
        "id": spec.id,
        "region": spec.region,
        "share": render_count_or_percent(CountOrPercent::Percent(spec.rate_share_percent)),
        "limits": Some(&spec.limits).filter(|limits| !limits.is_empty()),
        "notifications": render_list(&spec.topic_arns, |topic| json!({"topicArn": topic})),
    })
}

fn render_service(spec: &ServiceSpec) -> Value {
    let policy = &spec.policy;
    let mut document = json!({
        "scheduler": spec.scheduler,
        "cluster": spec.key.cluster,
        "replicas": spec.replicas,
        "taskDefinition": spec.task_definition,
        "strategy": render_strategy(policy),
        "dependsOn": render_list(&policy.depends_on, ServiceKey::to_string),
        "preDeploy": render_list(&policy.pre_deploy, Clone::clone),
    });
    let default_policy = RolloutPolicy::default();
    for (name, binding) in iter_policy_bindings() {
        let policy_value = (binding.get_value)(policy);
        // `bakeSeconds` has no effect without alarms.
        let is_unused = policy_value == false
            || policy_value == json!([])
            || (name == "bakeSeconds" && policy.rollback_on_alarms.is_empty());
        if !is_unused || policy_value != (binding.get_value)(&default_policy) {
            document[name] = policy_value;
        }
    }
    for (field, field_value) in spec.fields.to_document().0 {
        document[field] = field_value;
    }
    document
}

fn render_strategy(policy: &RolloutPolicy) -> Option<Value> {
    let rolling_update = policy.rolling_update.map(|RollingUpdate { max_surge, max_unavailable }| {
        json!({"maxSurge": render_count_or_percent(max_surge), "maxUnavailable": render_count_or_percent(max_unavailable)})
    });
    let canary =
        render_list(&policy.canary, render_canary_step).map(|steps| json!({"steps": steps}));
    (rolling_update.is_some() || canary.is_some())
        .then(|| json!({"rollingUpdate": rolling_update, "canary": canary}))
}

fn render_canary_step(step: &CanaryStep) -> Value {
    match step {
        CanaryStep::SetWeight(weight) => json!({"setWeight": weight}),
        CanaryStep::Pause(duration) => {
            let duration = duration.and_then(|duration| SignedDuration::try_from(duration).ok());
            json!({"pause": {"duration": duration.map(|duration| format!("{duration:#}"))}})
        }
    }
}

fn render_count_or_percent(count_or_percent: CountOrPercent) -> Value {
    match count_or_percent {
        CountOrPercent::Count(count) => count.into(),
        CountOrPercent::Percent(percent) => format!("{percent}%").into(),
    }
}

/// Returns `None` if `items` is empty, so that the field is omitted.
fn render_list<T, U>(items: &[T], render_item: impl Fn(&T) -> U) -> Option<Vec<U>> {
    (!items.is_empty()).then(|| items.iter().map(render_item).collect())
}
