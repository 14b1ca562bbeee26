//! ecspresso's template calls, placeholders in keys, and the `$literal` escape.

use proptest::prelude::*;

use super::*;
use crate::ecs_schema::build_ecs_service;

const CALLS: [&str; 17] = [
    "{{ tfstate `hunter2.main.address` }}",
    "postgres://app@{{tfstate \"hunter2\"}}/shop",
    "{{- must_env `hunter2` -}}",
    "{{ env `hunter2` }}",
    "{{ env \"hunter2\" `default` }}",
    "{{ `hunter2` | env }}",
    "{{ env \"hunter2\" | json_escape }}",
    "{{ \"hunter2\" | ssm }}",
    "{{ or (env `hunter2`) \"b\" }}",
    "{{ printf \"}}%s\" (ssm \"/hunter2\" 1) }}",
    "{{ tfstatef \"hunter2[%d]\" 1 }}",
    "{{ network_tfstate `hunter2` }}",
    "{{ secretsmanager_arn $hunter2 }}",
    "{{ cfn_output (print \"hunter2\") `b` }}",
    "{{\n  cfn_export .hunter2\n}}",
    "{{.Name}} {{ must_env `hunter2` }}",
    "C:\\{{ must_env `hunter2` }}",
];

/// A service with `value` as an environment value and `key` as the key of a label.
fn build_template_service(value: &str, key: &str) -> String {
    build_service_with_container(&format!(
        "environment: [{{name: A, value: {}}}], dockerLabels: {{a: b, {}: c}}",
        json!(value),
        json!(key)
    ))
}

fn assert_text(spec: &ServiceSpec, expected: &str) {
    assert_eq!(get_first_container(spec)["environment"][0]["value"], expected);
    assert_eq!(get_first_container(spec)["dockerLabels"], json!({"a": "b", expected: "c"}));
}

#[test]
fn rejects_ecspresso_call_in_value_key_and_file_without_printing_it() {
    for call in CALLS {
        let definition = json!({"family": "web", "containerDefinitions": [{"name": "app", "image": "web", "command": [call]}]});
        let directory = TestDirectory::from_files(&[
            ("web.yaml", &build_service_with_definition("web", "web.json", "")),
            ("web.json", &definition.to_string()),
        ]);
        for load_result in [
            parse_manifests(&build_template_service(call, "b")),
            parse_manifests(&build_template_service("b", call)),
            directory.load_manifests(),
        ] {
            assert!(!format!("{load_result:?}").contains("hunter2"), "{call}: {load_result:?}");
            assert_error(load_result, "calls an ecspresso template function");
        }
    }
}

#[test]
fn keeps_other_template_text() {
    for text in [
        "{{.ImageName}}/{{.Name}}",
        "{{ env \"HOME\" }}",
        "{{ env \"A\" | replaceAll `a` `b` }}",
        "{{ key \"tfstate\" }} {{ key `must_env x` }}",
        "{{ .tfstate 1 }} {{ $ssm := 1 }} {{ .Values.env `a` }}",
        "{{ ssm }} {{ ssm | upper }} {{ssm:/a/b}} {{resolve:ssm:/a}}",
        "{{/* must_env `A` */}}",
        "{{ a }} tfstate `a` }}",
        "$literal{{ .Name }} \\{{ a }} $literal",
    ] {
        assert_text(&parse_spec(&build_template_service(text, text)), text);
    }
}

#[test]
fn removes_one_marker_before_rejected_syntax() {
    let escaped_text = "$literal{{ ssm `a` }} $literal$literal{{ env `b` }}";
    assert_text(
        &parse_spec(&build_template_service(escaped_text, escaped_text)),
        "{{ ssm `a` }} $literal{{ env `b` }}",
    );
    assert_text(
        &parse_spec(&build_template_service("$${{ env.A }}", "$literal${{ env.A }}")),
        "${{ env.A }}",
    );
    assert_rejected(
        &build_template_service("a", "web.${{ values.a }}"),
        "a placeholder in a key is not replaced",
    );
}

proptest! {
    #![proptest_config(fuzz::build_proptest_config())]

    #[test]
    fn round_trips_any_template_text_through_render_and_export(
        text in r#"(\{\{ ssm `a` \}\}|\$\{\{ env\.A|\{\{|\}\}|\{|\$|\$literal| must_env | env |`|"|\|){1,10}"#,
    ) {
        let mut manifests = parse_manifests(&build_template_service("a", "b")).unwrap();
        let definition = &mut manifests.services[0].task_definition;
        let app = &mut definition.0.get_mut("containerDefinitions").unwrap()[0];
        app["environment"][0]["value"] = json!(text);
        app["dockerLabels"] = json!({"a": "b", &text: "c"});
        writing::assert_export_round_trip(&build_ecs_service(json!({})), definition);
        assert_text(&parse_spec(&render_yaml(&manifests, true)), &text);
    }
}
