//! The structure that docs/architecture.md describes, checked against the parsed source.

mod rules;
mod source_tree;

use std::fs;
use std::path::Path;

use self::rules::{
    find_import_cycles, find_layer_violations, find_scheduler_matches, find_split_implementations,
};
use self::source_tree::SourceTree;

fn parse_project() -> SourceTree {
    SourceTree::parse(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"))
}

/// Parses `files`, each a path and its content, as a source directory.
fn parse_files(files: &[(&str, &str)]) -> SourceTree {
    let directory = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = directory.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    SourceTree::parse(directory.path())
}

#[track_caller]
fn assert_no_violations(violations: &[String]) {
    assert!(violations.is_empty(), "{}", violations.join("\n\n"));
}

#[test]
fn has_no_import_cycle_between_files() {
    assert_no_violations(&find_import_cycles(&parse_project()));
}

#[test]
fn imports_only_from_earlier_modules() {
    let modules = include_str!("../../../src/lib.rs")
        .lines()
        .filter_map(|line| Some(format!("{}/", line.strip_prefix("pub mod ")?.strip_suffix(';')?)));
    let modules: Vec<String> = modules.collect();
    let layers: Vec<&str> = modules.iter().map(String::as_str).collect();
    assert_eq!((layers.first(), layers.last()), (Some(&"model/"), Some(&"cli/")));
    let controller_layers = [
        "controller/cache/",
        "controller/coordination/",
        "controller/informer/",
        "controller/notifier/",
        "controller/reconciler/",
    ];
    let tree = parse_project();
    assert_no_violations(&find_layer_violations(&tree, &layers));
    assert_no_violations(&find_layer_violations(&tree, &controller_layers));
}

#[test]
fn implements_each_type_in_one_file() {
    assert_no_violations(&find_split_implementations(&parse_project()));
}

#[test]
fn matches_on_scheduler_only_at_documented_points() {
    let exempt_directories = ["manifest/", "sim/", "store/state_v1/", "report/json_v1/"];
    let mut files = find_scheduler_matches(&parse_project());
    files.retain(|file| !exempt_directories.iter().any(|directory| file.starts_with(directory)));
    let expected_files = [
        "commands/live_state.rs",
        "controller/reconciler/scheduler_backend.rs",
        "model/scheduler.rs",
        "planner/compute.rs",
    ];
    assert_eq!(files, expected_files);
}

#[test]
fn detects_violations_through_reexports_and_macro_arguments() {
    let tree = parse_files(&[
        ("lib.rs", "pub mod lower; pub mod upper;"),
        ("lower/mod.rs", "mod item; pub use item::*;"),
        ("lower/item.rs", "pub struct Item; impl Item { fn f() { dbg!(crate::upper::run()); } }"),
        ("upper/mod.rs", "use crate::lower::Item; pub fn run() {} impl Item {}"),
    ]);
    assert_eq!(
        find_import_cycles(&tree),
        ["lower/item.rs -> upper/mod.rs\nupper/mod.rs -> lower/item.rs"]
    );
    assert_eq!(
        find_layer_violations(&tree, &["lower/", "upper/"]),
        ["lower/item.rs imports upper/mod.rs"]
    );
    assert_eq!(find_split_implementations(&tree), ["impl Item is in lower/item.rs, upper/mod.rs"]);
}
