//! Default containers, and `Manifests::sources`.

use super::*;

const SECRET_A: &str = "secrets: [{name: A, valueFrom: a}]";

fn build_defaults(containers: &str) -> String {
    build_manifest(
        "Defaults",
        &format!("spec: {{taskDefinition: {{containerDefinitions: {containers}}}}}"),
    )
}

fn build_app_defaults(fields: &str) -> String {
    build_defaults(&format!("[{{name: app, {fields}}}]"))
}

fn get_source(load_result: Result<Manifests, Errors>) -> ServiceSource {
    let manifests = load_result.unwrap();
    assert!(manifests.sources.keys().eq(manifests.services.iter().map(|spec| &spec.key)));
    manifests.sources.into_values().next_back().unwrap()
}

#[test]
fn merges_default_container_and_its_variables_by_name() {
    let defaults = build_defaults(
        "[{name: sidecar, image: sidecar}, {name: app, user: a, command: [a], cpu: 1, \
         environment: [{name: A, value: default}, {name: B, value: default}], \
         secrets: [{name: S, valueFrom: default}, {name: Z, valueFrom: default}]}]",
    );
    let service_text = build_service_with_container(
        "command: [b], cpu: null, environment: [{name: Z, value: own}, {name: B}], \
         secrets: [{name: T, valueFrom: own}]",
    );
    assert_eq!(
        json!(parse_spec(&(defaults + &service_text)).task_definition)["containerDefinitions"],
        json!([{
            "name": "app", "image": "web:1", "user": "a", "command": ["b"],
            "environment": [{"name": "Z", "value": "own"}, {"name": "B"}, {"name": "A", "value": "default"}],
            "secrets": [{"name": "T", "valueFrom": "own"}, {"name": "S", "valueFrom": "default"}],
        }])
    );
}

#[test]
fn merges_across_layers_until_a_list_is_cancelled() {
    let second_secret_defaults = build_app_defaults("secrets: [{name: B, valueFrom: b}]");
    for (middle_defaults, container_fields, expected_names) in [
        (second_secret_defaults.clone(), "", &["B", "A"][..]),
        (build_defaults("[{name: other, image: other}]"), "", &["A"]),
        (second_secret_defaults.clone(), "secrets: []", &[]),
        (second_secret_defaults, "secrets: null", &[]),
        (build_app_defaults("secrets: []"), "secrets: [{name: C, valueFrom: c}]", &["C"]),
        (build_defaults("[]"), "", &[]),
        (build_manifest("Defaults", "spec: {taskDefinition: null}"), "", &[]),
    ] {
        let spec = parse_spec(
            &[
                build_app_defaults(SECRET_A),
                middle_defaults.clone(),
                build_service_with_container(container_fields),
            ]
            .concat(),
        );
        let secrets = get_first_container(&spec)["secrets"].as_array().into_iter().flatten();
        let names: Vec<_> = secrets.map(|secret| secret["name"].as_str().unwrap()).collect();
        assert_eq!(names, expected_names, "{middle_defaults}{container_fields}");
    }
}

#[test]
fn inherits_highest_precedence_default_list_when_service_lists_no_container() {
    let lower_precedence_defaults =
        build_defaults(&format!("[{{name: old, image: old}}, {{name: app, {SECRET_A}}}]"));
    let manifest_text = [
        lower_precedence_defaults,
        build_app_defaults("image: web:2"),
        build_service_with_definition("web", "{family: web}", ""),
    ];
    assert_eq!(
        json!(parse_spec(&manifest_text.concat()).task_definition)["containerDefinitions"],
        json!([{"name": "app", "image": "web:2", "secrets": [{"name": "A", "valueFrom": "a"}]}])
    );
}

#[test]
fn merges_inline_default_into_file_but_not_a_replaced_file() {
    let directory = TestDirectory::from_files(&[
        ("a.yaml", &build_app_defaults(SECRET_A)),
        ("b.yaml", &build_manifest("Defaults", "spec: {taskDefinition: base.json}")),
        ("base.json", "{containerDefinitions: [{name: app, user: root}]}"),
        ("web.yaml", &build_service_with_definition("web", "web.json", "")),
        ("web.json", DEFINITION),
    ]);
    let spec = unwrap_single_spec(directory.load_manifests());
    assert_eq!(get_first_container(&spec)["secrets"], json!([{"name": "A", "valueFrom": "a"}]));
    assert_eq!(get_first_container(&spec).get("user"), None);
}

#[test]
fn keeps_inline_task_fields_when_one_file_replaces_another() {
    let inline_defaults =
        build_manifest("Defaults", "spec: {taskDefinition: {taskRoleArn: shared}}");
    for inline_path in ["a.yaml", "c.yaml"] {
        let directory = TestDirectory::from_files(&[
            (inline_path, &inline_defaults),
            ("b.yaml", &build_manifest("Defaults", "spec: {taskDefinition: base.json}")),
            ("base.json", "{pidMode: task}"),
            ("web.yaml", &build_service_with_definition("web", "web.json", "")),
            ("web.json", DEFINITION),
        ]);
        let definition = unwrap_single_spec(directory.load_manifests()).task_definition.0;
        assert_eq!(
            (definition.get_string("taskRoleArn"), definition.get_string("pidMode")),
            (Some("shared"), None)
        );
        let source = get_source(load_manifests(&LoadOptions {
            needs_sources: true,
            ..directory.build_options(&[""], &[])
        }));
        assert_eq!(
            source.spec_by_replacement.unwrap().task_definition.0.get_string("taskRoleArn"),
            None
        );
    }
}

#[test]
fn drops_default_log_options_of_another_driver() {
    let defaults = build_app_defaults("logConfiguration: {logDriver: awslogs, options: {a: 1}}");
    for (driver, expected) in
        [("awslogs", json!({"a": "1", "b": "2"})), ("splunk", json!({"b": "2"}))]
    {
        let service_text = build_service_with_container(&format!(
            "logConfiguration: {{logDriver: {driver}, options: {{b: 2}}}}"
        ));
        assert_eq!(
            get_first_container(&parse_spec(&(defaults.clone() + &service_text)))["logConfiguration"]
                ["options"],
            expected
        );
    }
}

#[test]
fn keeps_serialized_spec_when_defaults_add_nothing() {
    let service_text = build_service_with_container(
        "environment: [{name: Z, value: 1}, {name: A, value: 2}], secrets: []",
    );
    let expected = parse_spec(&service_text);
    for defaults in [
        build_defaults("[{name: other, image: other}]"),
        build_app_defaults(&format!(
            "image: old, environment: [{{name: A, value: 3}}], {SECRET_A}"
        )),
    ] {
        let manifest_text = defaults + &service_text;
        assert_eq!(parse_spec(&manifest_text), expected);
        assert_eq!(get_source(parse_manifests(&manifest_text)).spec_by_replacement, None);
    }
}

#[test]
fn rejects_default_container_without_unique_name() {
    let service_text = build_service("web", "");
    assert_rejected(
        &(build_defaults("[{user: a}]") + &service_text),
        "`containerDefinitions[0]` has no `name`",
    );
    assert_rejected(
        &(build_defaults("[{name: app}, {name: app}]") + &service_text),
        "repeats the `name`",
    );
}

#[test]
fn computes_unmerged_spec_with_dependencies_and_image_flags() {
    let services =
        format!("{}---\n{}", build_service("api", ""), build_service("web", "dependsOn: [api]"));
    let load_web = |manifest_text: String| {
        load_manifests(&LoadOptions {
            paths: vec!["-".into()],
            stdin: Some(manifest_text.into()),
            only: vec!["web".into()],
            images: vec!["app=web:2".into()],
            needs_sources: true,
            ..LoadOptions::default()
        })
    };
    let source = get_source(load_web(build_app_defaults(SECRET_A) + &services));
    assert_eq!(source.spec_by_replacement, Some(unwrap_single_spec(load_web(services))));

    // Without the default container this service has no image, so there is no such spec.
    let service_text = build_service_with_definition(
        "web",
        "{family: web, containerDefinitions: [{name: app}]}",
        "",
    );
    let source = get_source(parse_manifests(&(build_app_defaults("image: web:1") + &service_text)));
    assert_eq!(source.spec_by_replacement, None);
}

#[test]
fn hashes_own_content_regardless_of_formatting_paths_and_defaults() {
    let get_hash = |manifest_text: &str| get_source(parse_manifests(manifest_text)).manifest_hash;
    let service_text = build_service("web", "replicas: 2");
    let expected = get_hash(&service_text);
    assert_eq!(expected, "8db119b0175a18a538982fd95def8c2bc979342edfe9d9cb83fc7895ff2c41d1");
    let mut json_manifest: Value = serde_yaml::from_str(&service_text).unwrap();
    json_manifest["$schema"] = json!("../schema.json");
    json_manifest["spec"]["replicas"] = json!("2");
    assert_eq!(get_hash(&json_manifest.to_string()), expected);
    assert_eq!(
        get_hash(&format!("{}# comment\n{service_text}", build_app_defaults(SECRET_A))),
        expected
    );

    let directory = TestDirectory::from_files(&[
        (
            "web.yaml",
            &build_service_with_definition(
                "web",
                "tasks/web.json",
                "replicas: ${{ values.count }}",
            ),
        ),
        ("tasks/web.json", DEFINITION),
        ("values.yaml", "count: 2"),
    ]);
    let options = directory.build_options(&[""], &["values.yaml"]);
    assert!(load_manifests(&options).unwrap().sources.is_empty());
    let options = LoadOptions { needs_sources: true, ..options };
    assert_eq!(get_source(load_manifests(&options)).manifest_hash, expected);
    directory.write_file("tasks/web.json", DEFINITION.replace("web:1", "web:2"));
    assert_ne!(get_source(load_manifests(&options)).manifest_hash, expected);
    assert_ne!(get_hash(&build_service("web", "replicas: 2\nbakeSeconds: null")), expected);
    assert_ne!(get_hash(&build_service("web, labels: {a: b}", "replicas: 2")), expected);
}

#[test]
fn identifies_applicable_defaults_by_relative_path_and_name() {
    let unnamed_defaults = build_manifest("Defaults", "spec: {replicas: 1}");
    let named_defaults = build_manifest("Defaults", "metadata: {name: base}\nspec: {replicas: 1}");
    let unmatched_defaults =
        build_manifest("Defaults", "selector: {team: other}\nspec: {replicas: 1}");
    let directory = TestDirectory::from_files(&[
        (
            "rev-1/team/defaults.yaml",
            &[&*named_defaults, &unnamed_defaults, &unnamed_defaults, &unmatched_defaults].concat(),
        ),
        ("rev-1/web.yaml", &build_service("web", "")),
        ("shared/z.yaml", &unnamed_defaults),
    ]);
    let list_ids = |root: &str| {
        let options = directory.build_options(&["shared/z.yaml", root], &[]);
        get_source(load_manifests(&LoadOptions { needs_sources: true, ..options })).defaults
    };
    let expected =
        ["team/defaults.yaml", "team/defaults.yaml", "team/defaults.yaml#base", "z.yaml"];
    assert_eq!(list_ids("rev-1"), expected);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("rev-1", directory.0.path().join("current")).unwrap();
        assert_eq!(list_ids("current/"), expected);
    }
}
