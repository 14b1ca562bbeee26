//! Empty and truncated files under `LoadOptions::rejects_empty_files`.

use super::*;

fn load_file_with_service(file_text: &str, rejects_empty_files: bool) -> Result<Manifests, Errors> {
    let directory = TestDirectory::from_files(&[
        ("api.yaml", &build_service("api", "")),
        ("sub/web.yaml", file_text),
    ]);
    load_manifests(&LoadOptions { rejects_empty_files, ..directory.build_options(&[""], &[]) })
}

#[test]
fn rejects_file_without_content_only_when_pruning() {
    for file_text in [
        "",
        " \r\n\t\n",
        "\u{feff}",
        "# kind: Service\n",
        "// removed\n",
        "---\n",
        "--- # a\n...\n---",
        "%YAML 1.2\n---\n",
        "null",
        "~\n",
        "{}",
        "[]",
        "[{}, null]",
        "{ }\n---\n[\n]",
        "\"\"",
    ] {
        assert_error(
            load_file_with_service(file_text, true),
            "web.yaml: has no content, so --prune",
        );
        assert_eq!(
            unwrap_single_spec(load_file_with_service(file_text, false)).key.name.as_str(),
            "api",
            "{file_text:?}"
        );
    }
}

#[test]
fn never_drops_service_whose_file_is_truncated_at_any_offset() {
    let yaml = build_service("web", "");
    let document: Value = serde_yaml::from_str(&yaml).unwrap();
    let metadata = "metadata:\n  name: web\n  labels: {team: shop}\n";
    for file_text in [
        format!("# The shop.\n---\n{yaml}"),
        format!("$schema: ../schema.json\n{yaml}"),
        format!("{metadata}{}", yaml.replace("metadata: {name: web}\n", "")),
        format!("{:#}", json!([document])),
        document.to_string().replacen('{', r#"{"$schema":"https://example.com/s.json","#, 1),
        document.to_string().replace(r#""metadata":{"name":"web"},"#, "").replacen(
            '{',
            r#"{"metadata":{"name":"web"},"#,
            1,
        ),
    ] {
        assert_eq!(load_file_with_service(&file_text, true).unwrap().declared_keys.len(), 2);
        for prefix_length in 0..file_text.len() {
            let load_result = load_file_with_service(&file_text[..prefix_length], true);
            assert!(
                load_result.ok().is_none_or(|manifests| manifests.declared_keys.len() == 2),
                "{:?}",
                &file_text[..prefix_length]
            );
        }
    }
}

#[test]
fn ignores_other_tools_files_when_pruning() {
    for file_text in [
        DEFINITION,
        "replicas: 3",
        "a: {}",
        "api:\n  replicas: 3",
        "metadata: {owner: shop}\nreplicas: 3",
        "[1, 2]",
        "{ // comment\n\"compilerOptions\": {},}",
        "{{- if .Values.enabled }}",
        r#"{"$schema": "https://example.com/renovate.json"}"#,
        r#"{"$schema": "https://example.com/renovate.json", "extends": []}"#,
    ] {
        assert_eq!(
            unwrap_single_spec(load_file_with_service(file_text, true)).key.name.as_str(),
            "api",
            "{file_text:?}"
        );
    }
}

#[test]
fn rejects_empty_values_file_under_path_when_pruning() {
    let directory =
        TestDirectory::from_files(&[("api.yaml", &build_service("api", "")), ("values.yaml", "")]);
    let options = LoadOptions {
        rejects_empty_files: true,
        ..directory.build_options(&[""], &["values.yaml"])
    };
    assert_error(load_manifests(&options), "values.yaml: has no content");
    directory.write_file("values.yaml", "replicas: 3");
    assert_eq!(unwrap_single_spec(load_manifests(&options)).key.name.as_str(), "api");
}
