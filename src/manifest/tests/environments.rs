//! Placeholders, values files and `Defaults`.

use super::*;

fn load_with_values(
    manifest_text: &str,
    values_texts: &[&str],
    env: &[(&str, &str)],
) -> Result<Manifests, Errors> {
    let file_names = ["first.yaml", "second.json"];
    let directory = TestDirectory::from_files(&[("web.yaml", manifest_text)]);
    file_names
        .iter()
        .zip(values_texts)
        .for_each(|(name, values_text)| directory.write_file(name, values_text));
    let env =
        Env::Variables(env.iter().map(|&(name, value)| (name.into(), value.into())).collect());
    load_manifests(&LoadOptions {
        env,
        ..directory.build_options(&[""], &file_names[..values_texts.len()])
    })
}

#[test]
fn substitutes_value_verbatim_without_recursive_expansion() {
    let special_characters = "say \"hi\"\n]}, b: ${{ env.OTHER }} $${{";
    let manifest_text = build_service_with_container(
        "command: ['${{ env.A }}', '<${{values.a}}>', '${{ values.a }}', '$${{ env.A }}']",
    );
    let spec = unwrap_single_spec(load_with_values(
        &manifest_text,
        &[&json!({"a": special_characters}).to_string()],
        &[("A", special_characters)],
    ));
    assert_eq!(
        get_first_container(&spec)["command"],
        json!([
            special_characters,
            format!("<{special_characters}>"),
            special_characters,
            "${{ env.A }}"
        ])
    );
}

#[test]
fn preserves_value_type_when_placeholder_is_entire_scalar() {
    let terraform_outputs = json!({
        "count": {"sensitive": false, "type": "number", "value": 7},
        "alarms": {"sensitive": true, "type": ["list", "string"], "value": ["a", "b"]},
    });
    let manifest_text = build_service(
        "web",
        "replicas: ${{ values.count }}\nrollbackOnAlarms: ${{ values.alarms }}",
    );
    let manifest_text =
        manifest_text.replace("web:1", "'${{ values.alarms[1] }}:${{ values.app.tag }}'");
    let spec = unwrap_single_spec(load_with_values(
        &manifest_text,
        &["count: 1\napp: {tag: 1.10}", &terraform_outputs.to_string()],
        &[],
    ));
    assert_eq!((spec.replicas, &get_first_container(&spec)["image"]), (Some(7), &json!("b:1.10")));
    assert_eq!(spec.policy.rollback_on_alarms, ["a", "b"]);
}

#[test]
fn reports_unresolvable_placeholder_at_its_line() {
    for (placeholder, expected) in [
        ("${{ env.N }}", "web.yaml:8:3: `env.N` is not set"),
        ("${{ values.cont }}", "did you mean `count`?"),
        ("${{ values.count }}", "web.yaml:8:3: `spec.replicas` must be an integer"),
        ("1${{ values.count }}", "cannot be part of a string"),
        ("${{ secrets.N }}", "must name `env.NAME` or `values.NAME`"),
        ("${{ env.N", "no closing"),
    ] {
        assert_error(
            load_with_values(
                &build_service("web", &format!("replicas: {placeholder}")),
                &["count: [1]"],
                &[],
            ),
            expected,
        );
    }
    assert_rejected(&build_service("web", "dependsOn: [${{ env.A }}]"), "quote each placeholder");
}

#[test]
fn suppresses_placeholder_errors_when_values_file_is_invalid() {
    let manifest_text = build_service("web", "replicas: ${{ values.count }}");
    assert_error(load_with_values(&manifest_text, &["count: [1"], &[]), "first.yaml:");
    assert_error(load_with_values(&manifest_text, &["count=1"], &[]), "must be a map");
}

#[test]
fn rejects_env_placeholder_when_environment_is_disabled() {
    let directory = TestDirectory::from_files(&[(
        "web.yaml",
        &build_service("web", "replicas: ${{ env.PATH }}"),
    )]);
    assert_error(
        load_manifests(&LoadOptions { env: Env::Disabled, ..directory.build_options(&[""], &[]) }),
        "the controller does not read",
    );
}

#[test]
fn prefers_service_over_selected_defaults_over_global_defaults() {
    let global_defaults = build_manifest(
        "Defaults",
        "metadata: {labels: {app: shop}}\nspec: {replicas: 1, bakeSeconds: 1, minReadySeconds: 1, minDrainSeconds: 1}",
    );
    let unmatched_defaults =
        build_manifest("Defaults", "selector: {team: b}\nspec: {bakeSeconds: 9}");
    let service_text =
        build_service("web, labels: {team: a}", "replicas: 3\nminDrainSeconds: null");
    for selected_defaults in [
        "selector: {team: a}\nspec: {replicas: 2, minReadySeconds: 2}",
        "spec: {selector: {matchLabels: {team: a}}, replicas: 2, minReadySeconds: 2}",
    ] {
        let spec = parse_spec(
            &[
                &*build_manifest("Defaults", selected_defaults),
                &global_defaults,
                &unmatched_defaults,
                &service_text,
            ]
            .concat(),
        );
        let policy = spec.policy;
        assert_eq!((spec.replicas, policy.min_ready_seconds, policy.bake_seconds), (Some(3), 2, 1));
        assert_eq!(
            (policy.min_drain_seconds, json!(spec.labels)),
            (None, json!({"app": "shop", "team": "a"}))
        );
    }
}

#[test]
fn capacity_provider_strategy_removes_default_launch_type() {
    let service_text =
        build_service("web", "capacityProviderStrategy: [{capacityProvider: pool, weight: 1}]");
    let fields =
        parse_spec(&(build_manifest("Defaults", "spec: {launchType: EC2}") + &service_text)).fields;
    assert_eq!((fields.launch_type, fields.get_capacity_provider_strategy().len()), (None, 1));
}

#[test]
fn merges_inline_default_under_file_and_replaces_default_file() {
    let load_task_role = |definition: &str| {
        let defaults =
            build_manifest("Defaults", &format!("spec: {{taskDefinition: {definition}}}"));
        let directory = TestDirectory::from_files(&[
            ("base/defaults.yaml", &defaults),
            ("base/task.yaml", "taskRoleArn: admin"),
            ("web/web.yaml", &build_service_with_definition("web", "task.yaml", "")),
            ("web/task.yaml", DEFINITION),
        ]);
        unwrap_single_spec(directory.load_manifests())
            .task_definition
            .0
            .get_string("taskRoleArn")
            .map(str::to_owned)
    };
    assert_eq!(load_task_role("{taskRoleArn: shared}").as_deref(), Some("shared"));
    assert_eq!(load_task_role("task.yaml"), None);
}

#[test]
fn reports_error_in_defaults_once_even_if_no_service_matches() {
    let services = format!("{}---\n{}", build_service("a", ""), build_service("b", ""));
    for body in ["spec: {replicas: many}", "spec: {replicas: many}\nselector: {no: match}"] {
        assert_rejected(
            &(build_manifest("Defaults", body) + &services),
            "-:3:8: `spec.replicas` must be",
        );
    }
}
