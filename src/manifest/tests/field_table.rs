//! The behavior that each `FieldSpec` row provides without further code.

use super::*;
use crate::manifest::field_type::FieldType;
use crate::manifest::fields::{ManifestKind, iter_policy_bindings};
use crate::model::RolloutPolicy;

fn render_spec(manifest_text: &str) -> Value {
    json!(render_json(&parse_manifests(manifest_text).unwrap(), true))["services"][0]["spec"].take()
}

#[test]
fn reads_and_renders_every_bound_policy_field() {
    for (name, binding) in iter_policy_bindings() {
        let field = ManifestKind::Service.get_spec_type().find_field(name).unwrap();
        let sample_value = match field.field_type {
            FieldType::Integer(_) => json!(77),
            FieldType::Boolean => json!(true),
            FieldType::List(_) => json!(["item"]),
            _ => panic!("add a sample value for the type of {name}"),
        };
        assert_ne!((binding.get_value)(&RolloutPolicy::default()), sample_value, "{name}");
        let manifest_text = build_service("web", &format!("{name}: {sample_value}"));
        assert_eq!((binding.get_value)(&parse_spec(&manifest_text).policy), sample_value, "{name}");
        assert_eq!(render_spec(&manifest_text)[name], sample_value, "{name}");
    }
}

#[test]
fn renders_default_policy_values_only_if_they_have_an_effect() {
    let list_policy_values = |extra_fields| -> Value {
        let spec = render_spec(&build_service("web", extra_fields));
        iter_policy_bindings()
            .filter_map(|(name, _)| Some((name, spec.get(name)?.clone())))
            .collect()
    };
    assert_eq!(
        list_policy_values("spotFallback: false\nrollbackOnAlarms: []"),
        json!({"minReadySeconds": 30, "progressDeadlineSeconds": 600})
    );
    assert_eq!(list_policy_values("rollbackOnAlarms: [errors]")["bakeSeconds"], 300);
}

#[test]
fn allows_restricted_field_under_other_scheduler_only_if_false_or_null() {
    parse_spec(&build_native_service("spotFallback: false\nminDrainSeconds: null"));
    assert_rejected(&build_native_service("minDrainSeconds: 0"), "`scheduler: native`");
    assert_rejected(&build_service("web", "vpcLatticeConfigurations: []"), "`scheduler: direct`");
}
