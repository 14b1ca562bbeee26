//! File discovery, parsing and size limits.

use super::*;

fn list_service_names(load_result: Result<Manifests, Errors>) -> Vec<String> {
    load_result.unwrap().services.iter().map(|service| service.key.name.to_string()).collect()
}

#[test]
fn searches_directory_recursively_and_ignores_other_files() {
    let directory = TestDirectory::from_files(&[
        ("z/deep/a.YML", &build_service("a", "")),
        (
            "b.yaml",
            &format!(
                "---\n{}---\n# nothing\n---\n{}",
                build_service("c", ""),
                build_service("b", "")
            ),
        ),
        ("tsconfig.json", "{ // not even JSON\n"),
        ("stack.yaml", "Resources: {A: {kind: !Ref B}}"),
        ("notes.txt", "kind: Service"),
        (".git/old.yaml", &build_service("a", "")),
    ]);
    assert_eq!(list_service_names(directory.load_manifests()), ["a", "b", "c"]);
}

#[test]
fn reports_corrupt_manifest_instead_of_missing_service() {
    let web_manifest = build_service("web", "");
    let utf16_without_bom: Vec<u8> =
        web_manifest.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (bytes, expected) in [
        (web_manifest.replace("{name: web}", "{name: web").into_bytes(), "not valid YAML or JSON"),
        (web_manifest.replace("  cluster", "\tcluster").into_bytes(), "indent YAML with spaces"),
        (web_manifest.replace("kind: ", "kind:\u{a0}").into_bytes(), "no-break spaces"),
        (format!("```yaml\n{web_manifest}```\n").into_bytes(), "remove the ```"),
        (
            [b"#\n# caf\xe9\n", web_manifest.as_bytes()].concat(),
            "web.yaml:2:1: this line is not UTF-8",
        ),
        (utf16_without_bom, "save the file as UTF-8"),
    ] {
        let directory =
            TestDirectory::from_files(&[("api.yaml", &build_service("api", "dependsOn: [web]"))]);
        directory.write_file("web.yaml", bytes);
        assert_error(directory.load_manifests(), expected);
    }
}

#[test]
fn rejects_path_without_manifest_or_referenced_file() {
    let directory = TestDirectory::from_files(&[
        ("web.yaml", &build_service_with_definition("web", "tasks/web.json", "")),
        ("tasks/web.json", DEFINITION),
        ("account.yaml", &build_manifest("Account", "spec: {}")),
        ("values.yaml", "kind: not a manifest"),
        ("docs/readme.md", ""),
    ]);
    let load_paths =
        |paths: &[&str]| load_manifests(&directory.build_options(paths, &["values.yaml"]));
    assert_eq!(
        list_service_names(load_paths(&[
            "account.yaml",
            "tasks",
            "tasks/web.json",
            "values.yaml",
            "web.yaml",
            "."
        ])),
        ["web"]
    );
    assert_error(load_paths(&["web.yaml", "docs"]), "docs: contains no manifest");
    assert_error(load_paths(&["tasks/web.json"]), "a task definition belongs in");
    assert_error(load_paths(&["absent.yaml"]), "absent.yaml: cannot be read");
    assert_error(load_paths(&["account.yaml"]), "declare no Service");
}

#[test]
fn reads_json_list_of_manifests() {
    let build_json_service =
        |name| serde_yaml::from_str::<Value>(&build_service(name, "")).unwrap();
    assert_eq!(
        list_service_names(parse_manifests(
            &json!([build_json_service("a"), build_json_service("b")]).to_string()
        )),
        ["a", "b"]
    );
}

#[cfg(unix)]
#[test]
fn follows_symlinks_and_reads_each_file_once() {
    let directory = TestDirectory::from_files(&[
        ("..2027_01_04/web.yaml", &build_service_with_definition("web", "web.json", "")),
        ("..2027_01_04/web.json", DEFINITION),
        ("rev-abc/api.yaml", &build_service("api", "")),
    ]);
    let create_symlink = |target: &str, name: &str| {
        std::os::unix::fs::symlink(target, directory.0.path().join(name)).unwrap()
    };
    create_symlink("..2027_01_04", "..data");
    create_symlink("..data/web.yaml", "web.yaml");
    create_symlink("..data/web.json", "web.json");
    create_symlink("rev-abc", "current");
    create_symlink("..", "rev-abc/loop");
    create_symlink("missing", ".#editor-lock.yaml");
    assert_eq!(list_service_names(directory.load_manifests()), ["api", "web"]);
    create_symlink("missing", "dangling.yaml");
    assert_error(directory.load_manifests(), "dangling.yaml: cannot be read");
}

#[test]
fn rejects_duplicate_key_and_duplicate_service() {
    assert_rejected(
        &build_service("web", "replicas: 1\nreplicas: 2"),
        "-:9:3: `replicas` is defined twice",
    );
    assert_rejected(
        &format!("{0}---\n{0}", build_service("web", "")),
        "prod/web is declared twice\n  hint: the first declaration is at -:3",
    );
}

#[test]
fn resolves_anchors_and_prefers_own_keys_over_merge_keys() {
    let spec = parse_spec(&build_service_with_definition(
        "web",
        "{family: web, containerDefinitions: [&app {name: app, image: web:1, cpu: 1}, {name: two, <<: [{cpu: 2}, *app]}]}",
        "",
    ));
    assert_eq!(
        spec.task_definition.list_containers().nth(1),
        Some(&json!({"name": "two", "image": "web:1", "cpu": 2}))
    );
}

#[test]
fn rejects_input_that_would_exhaust_memory_or_stack() {
    let build_alias_chain = |chain_length: usize, alias_count: usize| -> String {
        let format_anchor = |index: usize| {
            format!(
                "a{}: &a{0} [{}]\n",
                index + 1,
                vec![format!("*a{index}"); alias_count].join(",")
            )
        };
        format!(
            "kind: Service\na0: &a0 text\n{}",
            (0..chain_length).map(format_anchor).collect::<String>()
        )
    };
    assert_rejected(&build_alias_chain(30, 9), "expands to more than 64 MiB");
    assert_rejected(&build_alias_chain(1000, 1), "more than 64 levels deep");
    assert_rejected(
        &format!("kind: {}{}", "[".repeat(100), "]".repeat(100)),
        "more than 64 levels deep",
    );
    assert_rejected(&format!("kind: {}", "[".repeat(10_000)), "more than 64 levels deep");
    assert_rejected(&format!("{{kind: [{}]}}", "1,".repeat(500_000)), "more than 500000 commas");
    assert_rejected("kind: &a [*a]", "inside its own anchor");
    assert_rejected(&"#".repeat(17 << 20), "larger than 16 MiB");

    let service_text =
        build_service_with_container(&format!("user: '{}'", "${{ values.a }}".repeat(600)));
    let directory = TestDirectory::from_files(&[
        ("web.yaml", &service_text),
        ("values.yaml", &format!("a: {}", "x".repeat(1 << 20))),
    ]);
    assert_error(
        load_manifests(&directory.build_options(&["web.yaml"], &["values.yaml"])),
        "the input expands to more than 512 MiB",
    );
}

#[test]
fn escapes_control_characters_in_field_name() {
    assert_rejected(
        &build_service("web", "\"\\e[2J\\n::error\": 1"),
        "has no field `\\u{1b}[2J\\n::error`",
    );
}
