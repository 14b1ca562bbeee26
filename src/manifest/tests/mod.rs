//! End-to-end tests of loading: files as input, and specs or errors as output.

mod checks;
mod containers;
mod definitions;
mod environments;
mod field_table;
mod files;
mod fuzz;
mod ranges;
mod selection;
mod templates;
mod truncation;
mod writing;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::model::ServiceSpec;

const DEFINITION: &str = "{family: web, containerDefinitions: [{name: app, image: web:1, portMappings: [{containerPort: 80}]}]}";

/// A service in bridge mode. Its fixed fields occupy lines 1 to 7, and `extra_fields` follow under
/// `spec`.
fn build_service(name: &str, extra_fields: &str) -> String {
    build_service_with_definition(name, DEFINITION, extra_fields)
}

fn build_service_with_definition(name: &str, definition: &str, extra_fields: &str) -> String {
    let extra_fields: String = extra_fields.lines().map(|line| format!("  {line}\n")).collect();
    format!(
        "apiVersion: ecs-roll/v1\nkind: Service\nmetadata: {{name: {name}}}\nspec:\n  \
         scheduler: direct\n  cluster: prod\n  taskDefinition: {definition}\n{extra_fields}"
    )
}

fn build_native_service(extra_fields: &str) -> String {
    build_service("web", extra_fields).replace("direct", "native")
}

/// A service with one container, which also has `extra_fields`.
fn build_service_with_container(extra_fields: &str) -> String {
    build_service_with_definition(
        "web",
        &format!(
            "{{family: web, containerDefinitions: [{{name: app, image: web:1, {extra_fields}}}]}}"
        ),
        "",
    )
}

fn build_manifest(kind: &str, body: &str) -> String {
    format!("apiVersion: ecs-roll/v1\nkind: {kind}\n{body}\n---\n")
}

#[track_caller]
fn unwrap_single_spec(load_result: Result<Manifests, Errors>) -> ServiceSpec {
    let mut services = load_result.unwrap_or_else(|errors| panic!("{errors}")).services;
    assert_eq!(services.len(), 1);
    services.remove(0)
}

#[track_caller]
fn parse_spec(file_text: &str) -> ServiceSpec {
    unwrap_single_spec(parse_manifests(file_text))
}

/// Asserts that the output of `render --show-values` loads as `manifests`. `sources` differ, because
/// that output has its defaults merged.
#[track_caller]
fn assert_render_round_trip(manifests: Manifests) {
    let reloaded_manifests = parse_manifests(&render_yaml(&manifests, true)).unwrap();
    assert_eq!(Manifests { sources: manifests.sources.clone(), ..reloaded_manifests }, manifests);
}

fn get_first_container(spec: &ServiceSpec) -> &Value {
    spec.task_definition.list_containers().next().unwrap()
}

/// Asserts that `load_result` has exactly one error, and that its text contains `expected`.
#[track_caller]
fn assert_error(load_result: Result<Manifests, Errors>, expected: &str) {
    let errors = load_result
        .err()
        .unwrap_or_else(|| panic!("loading succeeded; expected error: {expected}"));
    assert!(
        errors.0.len() == 1 && errors.to_string().contains(expected),
        "expected: {expected}\n{errors}"
    );
}

#[track_caller]
fn assert_rejected(file_text: &str, expected: &str) {
    assert_error(parse_manifests(file_text), expected);
}

struct TestDirectory(TempDir);

impl TestDirectory {
    fn from_files(files: &[(&str, &str)]) -> TestDirectory {
        let directory = TestDirectory(TempDir::new().unwrap());
        files.iter().for_each(|(name, file_text)| directory.write_file(name, file_text));
        directory
    }

    fn write_file(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn build_options(&self, paths: &[&str], values_paths: &[&str]) -> LoadOptions {
        build_options(self.0.path(), paths, values_paths)
    }

    fn load_manifests(&self) -> Result<Manifests, Errors> {
        load_manifests(&self.build_options(&[""], &[]))
    }
}

fn build_options(directory: &Path, paths: &[&str], values_paths: &[&str]) -> LoadOptions {
    let resolve_paths = |names: &[&str]| names.iter().map(|name| directory.join(name)).collect();
    LoadOptions {
        paths: resolve_paths(paths),
        values_paths: resolve_paths(values_paths),
        ..LoadOptions::default()
    }
}

fn get_project_directory() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn loads_sample_manifests_with_over_1000_tasks_without_values() {
    let manifests =
        load_manifests(&build_options(get_project_directory(), &["manifests"], &[])).unwrap();
    assert!(manifests.services.iter().filter_map(|service| service.replicas).sum::<u32>() > 1000);
}

#[test]
fn loads_example_environments_from_same_manifests_with_different_values() {
    let directory = get_project_directory().join("examples/environments");
    let [staging, production] = ["staging", "production"].map(|name| {
        let values_paths = [&*format!("{name}/values.yaml"), &*format!("{name}/terraform.json")];
        load_manifests(&build_options(&directory, &[""], &values_paths)).unwrap().services.remove(1)
    });
    assert_eq!(
        (staging.key.to_string(), staging.replicas, staging.policy.canary.len()),
        ("staging/web".into(), Some(2), 0)
    );
    assert_eq!(
        (production.key.to_string(), production.replicas, production.policy.canary.len()),
        ("production/web".into(), Some(40), 4)
    );
}
