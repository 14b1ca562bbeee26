//! `dependsOn`, `--only`, `-l` and `--image`.

use super::*;

fn build_services() -> String {
    [
        build_service("web, labels: {team: shop}", "dependsOn: [api, db]"),
        build_service("worker, labels: {team: shop}", ""),
        build_service("api", "").replace("web:1", "api:1"),
        build_service("api", "").replace("prod", "test").replace("web:1", "'<IMAGE>'"),
        build_service("db", "").replace("prod", "data").replace("name: app", "name: db"),
    ]
    .join("---\n")
}

fn load_selection(
    selected_names: &[&str],
    labels: &[(&str, &str)],
    images: &[&str],
) -> Result<Manifests, Errors> {
    load_manifests(&LoadOptions {
        paths: vec!["-".into()],
        stdin: Some(build_services().into()),
        only: selected_names.iter().map(|&name| name.into()).collect(),
        labels: labels.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
        images: images.iter().map(|&image| image.into()).collect(),
        ..LoadOptions::default()
    })
}

fn list_images(load_result: Result<Manifests, Errors>) -> Vec<String> {
    let format_line = |spec: &ServiceSpec| {
        format!("{} {}", spec.key, get_first_container(spec)["image"].as_str().unwrap())
    };
    load_result.unwrap().services.iter().map(format_line).collect()
}

#[test]
fn resolves_unselected_dependencies_in_same_cluster_first() {
    let load_result = load_selection(&["web"], &[], &[]);
    assert_eq!(load_result.as_ref().unwrap().declared_keys.len(), 5);
    assert_eq!(
        format!("{:?}", unwrap_single_spec(load_result).policy.depends_on),
        "[data/db, prod/api]"
    );
}

#[test]
fn rejects_dependency_cycle_and_accepts_diamond() {
    let build_graph = |last_service_dependencies: &str| {
        let edges = [("a", "b, c"), ("b", "d"), ("c", "d"), ("d", last_service_dependencies)];
        edges
            .map(|(name, dependencies)| {
                build_service(name, &format!("dependsOn: [{dependencies}]"))
            })
            .join("---\n")
    };
    parse_manifests(&build_graph("")).unwrap();
    assert_rejected(&build_graph("b"), "prod/b -> prod/d -> prod/b");
    assert_rejected(&build_graph("prod/d"), "prod/d -> prod/d");
}

#[test]
fn rejects_empty_or_ambiguous_selection() {
    assert_error(
        load_selection(&["wbe", "web"], &[], &[]),
        "--only: no manifest declares the service `wbe`",
    );
    assert_error(load_selection(&["api"], &[], &[]), "write prod/api or test/api");
    assert_error(
        load_selection(&["db"], &[("team", "shop")], &[]),
        "-l: no service selected by --only",
    );
}

#[test]
fn applies_image_to_selected_services_and_prefers_flag_with_service() {
    let shop_labels = [("team", "shop")];
    assert_eq!(
        list_images(load_selection(&[], &shop_labels, &["worker/app=web:3", "app=web:2"])),
        ["prod/web web:2", "prod/worker web:3"]
    );
    assert_eq!(
        list_images(load_selection(&["test/api"], &[], &["test/api/app=api:2"])),
        ["test/api api:2"]
    );
}

#[test]
fn rejects_invalid_unmatched_or_ambiguous_image_flag() {
    for (flags, expected) in [
        (&["app=web:2"][..], "run different repositories"),
        (&["web/ap=web:2"], "no container `ap` in prod/web"),
        (&["worker/app=web:2"], "excluded by --only"),
        (&["web:2"], "does not specify a container"),
        (&["web/app=web:"], "is not a valid image reference"),
        (&["web/app=shop/web:web:2"], "is not a valid image reference"),
        (&["web/app=web:2", "web/app=web:3"], "has two different images"),
    ] {
        assert_error(load_selection(&["web", "prod/api"], &[], flags), expected);
    }
    assert_error(
        load_selection(&[], &[], &[]),
        "is `<IMAGE>`, which is not a valid image reference",
    );
}
