//! Task definitions in each supported form: inline, files and AWS CLI output.

use super::*;
use crate::manifest::ecs_fields::TASK_DEFINITION;
use crate::manifest::field_type::FieldType;

fn load_definition_file(name: &str, bytes: impl AsRef<[u8]>) -> Result<Manifests, Errors> {
    let directory =
        TestDirectory::from_files(&[("web.yaml", &build_service_with_definition("web", name, ""))]);
    directory.write_file(name, bytes);
    directory.load_manifests()
}

fn build_definition() -> Value {
    json!({
        "family": "web", "cpu": "256", "memory": "512",
        "containerDefinitions": [{
            "name": "app", "image": "web:1", "memory": 128, "essential": true,
            "environment": [{"name": "GREETING", "value": "café 😀 \\ud83d"}],
        }],
    })
}

#[test]
fn reads_same_definition_from_every_encoding_and_format() {
    let pretty_json = format!("{:#}\n", build_definition());
    let yaml = serde_yaml::to_string(&build_definition()).unwrap();
    let encode_utf16 = |encode_code_unit: fn(u16) -> [u8; 2]| {
        format!("\u{feff}{pretty_json}").encode_utf16().flat_map(encode_code_unit).collect()
    };
    let encoded_files: [(&str, Vec<u8>); 11] = [
        ("compact.json", build_definition().to_string().into()),
        ("json.yml", pretty_json.clone().into()),
        ("tabs.json", pretty_json.replace("  ", "\t").replace(": ", ":\t").into()),
        ("windows.json", format!("\u{feff}{}", pretty_json.replace('\n', "\r\n")).into()),
        ("windows.yaml", format!("\u{feff}{}", yaml.replace('\n', "\r\n")).into()),
        ("little-endian.json", encode_utf16(u16::to_le_bytes)),
        ("big-endian.json", encode_utf16(u16::to_be_bytes)),
        (
            "escaped.json",
            pretty_json.replace('é', "\\u00e9").replace('😀', "\\ud83d\\uDE00").into(),
        ),
        ("numbers.json", pretty_json.replace("\"256\"", "256").replace("128", "\"128\"").into()),
        ("floats.json", pretty_json.replace("\"512\"", "512.0").replace("128", "128.0").into()),
        ("booleans.json", pretty_json.replace("true", "\"True\"").into()),
    ];
    for (name, file_bytes) in encoded_files {
        assert_eq!(
            json!(unwrap_single_spec(load_definition_file(name, file_bytes)).task_definition),
            build_definition(),
            "{name}"
        );
    }
}

#[test]
fn strips_wrapper_nulls_and_read_only_fields_from_describe_output_but_keeps_tags() {
    let mut described_definition = build_definition();
    for (field, value) in [
        ("revision", json!(3)),
        ("registeredAt", json!(1.5)),
        ("requiresAttributes", json!([{"name": "x"}])),
        ("ipcMode", json!(null)),
        ("pidMode", json!("")),
        ("tags", json!([])),
    ] {
        described_definition[field] = value;
    }
    let load_definition = |document: Value| {
        json!(
            unwrap_single_spec(load_definition_file("task.json", document.to_string()))
                .task_definition
        )
    };
    assert_eq!(load_definition(described_definition.clone()), build_definition());
    described_definition.as_object_mut().unwrap().remove("tags");
    let tags = json!([{"key": "team", "value": ""}]);
    assert_eq!(
        load_definition(json!({"taskDefinition": described_definition, "tags": tags}))["tags"],
        tags
    );
}

#[test]
fn preserves_source_text_of_string_scalars() {
    let spec = parse_spec(&build_service_with_container(
        "command: [on, no, 1.10, 0123, 1e3, 0x1F, true, $VAR, '${VAR}', '{{.Name}}', '', 'null'], \
         environment: [{name: A, value: ''}, {name: B, value: }], dockerLabels: {1.0: 3363.20}",
    ));
    let expected_command = [
        "on",
        "no",
        "1.10",
        "0123",
        "1e3",
        "0x1F",
        "true",
        "$VAR",
        "${VAR}",
        "{{.Name}}",
        "",
        "null",
    ];
    assert_eq!(get_first_container(&spec)["command"], json!(expected_command));
    assert_eq!(
        get_first_container(&spec)["environment"],
        json!([{"name": "A", "value": ""}, {"name": "B", "value": ""}])
    );
    assert_eq!(get_first_container(&spec)["dockerLabels"], json!({"1.0": "3363.20"}));
}

#[test]
fn preserves_every_field_of_ecs_model() {
    fn build_sample(field_type: &FieldType) -> Value {
        match field_type {
            FieldType::Struct(fields) => {
                let coerced_fields =
                    fields.iter().filter(|field| !matches!(field.field_type, FieldType::Skipped));
                coerced_fields
                    .map(|field| (field.name.clone(), build_sample(&field.field_type)))
                    .collect()
            }
            FieldType::List(item_type) => json!([build_sample(item_type)]),
            FieldType::Map(value_type) => json!({"key": build_sample(value_type)}),
            FieldType::Enum(variants) => json!(variants[0]),
            FieldType::Integer(range) => json!(1.max(*range.start())),
            FieldType::Boolean => json!(true),
            FieldType::String | FieldType::Formatted(_) | FieldType::Quantity(_) => json!("1"),
            FieldType::Number | FieldType::Any | FieldType::Skipped => {
                panic!("the ECS model has a member of an unexpected type")
            }
        }
    }
    let mut full_definition = build_sample(&TASK_DEFINITION);
    full_definition["networkMode"] = json!("bridge");
    assert_eq!(
        full_definition["containerDefinitions"][0]["linuxParameters"]["tmpfs"][0]["size"],
        1
    );
    assert_eq!(
        json!(
            unwrap_single_spec(load_definition_file("task.json", full_definition.to_string()))
                .task_definition
        ),
        full_definition
    );
}

#[test]
fn rejects_foreign_placeholder_where_braces_are_invalid() {
    for (field, value) in [("family", "{{app}}"), ("taskRoleArn", "{{role}}"), ("cpu", "{{cpu}}")] {
        let mut definition = build_definition();
        definition[field] = json!(value);
        assert_error(
            load_definition_file("task.json", definition.to_string()),
            &format!("`{field}` contains another tool's"),
        );
    }
    assert_rejected(
        &build_service("web", "").replace("web:1", "'web:{{ tag }}'"),
        "hint: ecs-roll's placeholders are ${{ env.NAME }}",
    );
    assert_rejected(
        &build_service_with_container("command: [{{command}}]"),
        "contains another tool's",
    );
}

#[test]
fn reports_actual_content_of_file_that_is_not_a_task_definition() {
    let template = "Resources:\n  Task:\n    Properties: {Family: !Ref Name}\n";
    assert_error(load_definition_file("stack.yaml", template), "this is a CloudFormation template");
    assert_error(
        load_definition_file("list.json", "[{\"name\": \"app\"}]"),
        "to `containerDefinitions`",
    );
    assert_error(load_definition_file("empty.json", ""), "is empty");
    assert_error(
        load_definition_file("two.yaml", "family: a\n---\nfamily: b\n"),
        "two.yaml:3:1: a task definition file must contain one",
    );
    assert_rejected(&build_service_with_definition("web", "web:14", ""), "not a family or an ARN");
}

#[test]
fn locates_error_in_task_definition_file() {
    let source_text = "family: web\ncontainerDefinitions:\n  - name: app\n    image: web:1\n    portMapings: []\n";
    assert_error(
        load_definition_file("task.yaml", source_text),
        "task.yaml:5:5: `containerDefinitions[0]` has no field `portMapings`\n  hint: did you mean `portMappings`?",
    );
}

#[test]
fn rejects_definitions_that_ecs_rejects() {
    assert_rejected(
        &build_service_with_container("command: echo hi"),
        "`containerDefinitions[0].command` must be a list",
    );
    assert_rejected(
        &build_service_with_container("command: [echo, null]"),
        "command[1]` must be a string",
    );
    assert_rejected(&build_service_with_container("memory: 1.000"), "must be an integer");
    assert_rejected(
        &build_service_with_container("essential: false"),
        "has no essential container",
    );
    assert_rejected(
        &build_service_with_container("portMappings: [{hostPort: 80}]"),
        "containerPort` is missing",
    );
    assert_rejected(
        &build_service_with_container("}, {name: app, image: other"),
        "`containerDefinitions[1]` repeats `app`",
    );
    assert_rejected(
        &build_service_with_container("environment: [{name: A, value: 1}, {name: A, value: 2}]"),
        "repeats `A`",
    );
    assert_rejected(
        &build_service_with_container(&format!("user: {}", "x".repeat(66_000))),
        "limit of 64 KiB",
    );
}

#[test]
fn hides_duplicate_key_in_secret_value_even_if_it_is_a_field_name() {
    let source_text =
        build_service_with_container("environment: [{name: A, value: {user: a, user: b}}]");
    let errors = parse_manifests(&source_text).unwrap_err().to_string();
    assert!(errors.contains("this key is defined twice") && !errors.contains("user"), "{errors}");
}

#[test]
fn reads_json_string_with_characters_that_yaml_forbids() {
    let mut definition = build_definition();
    definition["containerDefinitions"][0]["user"] = json!("a\u{7f}\u{85}\u{9b}\u{ffff}");
    let load_result = load_definition_file("task.json", definition.to_string());
    assert_eq!(json!(unwrap_single_spec(load_result.clone()).task_definition), definition);
    assert_render_round_trip(load_result.unwrap());
}

#[test]
fn omits_environment_values_and_log_options_from_errors() {
    let format_variable = |value: &str| format!("environment: [{{name: A, value: {value}}}]");
    let format_log_option = |value: &str| {
        format!("logConfiguration: {{logDriver: splunk, options: {{token: {value}}}}}")
    };
    let secret_values = [
        "a,hunter2",
        "a,hunter2,hunter2",
        "{hunter2: a, hunter2: b}",
        "a, hunter2: b, hunter2: c",
        "[{a: {hunter2: a, hunter2: b}}]",
        "[hunter2]",
        "{hunter2: a}",
        "!hunter2 a",
        "*hunter2",
        "@hunter2",
        "'${{ hunter2 }}'",
        "'${{ a.hunter2 }}'",
        "'hunter2 ${{'",
        "\"\\hunter2\"",
        "!a!hunter2 b",
    ];
    let list_cases = [
        "environment: [A=hunter2]",
        "environment: {A: hunter2}",
        "environment: [{A: hunter2}]",
        "environment: [{name: A=hunter2}, {name: A=hunter2}]",
        "environment:A=hunter2",
        "PASSWORD=hunter2",
        "environment: [{name: A, value: a}], hunter2: b",
        "environment: [{name: A, value: a}]}], hunter2: [{a: b",
        "enviroment: [{name: A, value: {hunter2: a, hunter2: b}}]",
        "secrets: [{name: A, value: a,hunter2}]",
        "logConfiguration: {logDriver: splunk, options: {token: a},hunter2}",
    ];
    for fields in secret_values
        .map(format_variable)
        .into_iter()
        .chain(secret_values.map(format_log_option))
        .chain(list_cases.map(String::from))
    {
        let errors =
            parse_manifests(&build_service_with_container(&fields)).expect_err(&fields).to_string();
        assert!(!errors.contains("hunter2"), "{errors}");
    }
}
