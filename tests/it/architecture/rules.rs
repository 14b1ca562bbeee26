//! The structural rules. Each function returns a description of every violation.

use std::collections::BTreeMap;

use itertools::Itertools;
use petgraph::algo::tarjan_scc;
use petgraph::graphmap::DiGraphMap;

use super::source_tree::SourceTree;

/// Each `(importing file, imported file)`.
fn list_imports(tree: &SourceTree) -> Vec<(&str, &str)> {
    let imports = tree.0.iter().flat_map(|(module, file)| {
        let modules =
            file.references.iter().filter_map(|path| tree.find_defining_module(module, path));
        modules.map(|import_target| (file.path.as_str(), tree.0[&import_target].path.as_str()))
    });
    imports.filter(|(importer, import_target)| importer != import_target).unique().collect()
}

pub fn find_import_cycles(tree: &SourceTree) -> Vec<String> {
    let graph: DiGraphMap<&str, ()> = list_imports(tree).into_iter().collect();
    let cycles = tarjan_scc(&graph).into_iter().filter(|files| files.len() > 1);
    let describe_cycle = |files: Vec<&str>| {
        let describe_imports = |file: &&str| {
            let mut import_target =
                graph.neighbors(file).filter(|import_target| files.contains(import_target));
            format!("{file} -> {}", import_target.join(", "))
        };
        files.iter().sorted().map(describe_imports).join("\n")
    };
    cycles.map(describe_cycle).collect()
}

/// A file may import only from its own directory in `layers`, and from earlier ones.
pub fn find_layer_violations(tree: &SourceTree, layers: &[&str]) -> Vec<String> {
    let find_layer = |file: &str| layers.iter().position(|layer| file.starts_with(layer));
    let imports = list_imports(tree).into_iter().filter(|(importer, import_target)| {
        let layers = find_layer(importer).zip(find_layer(import_target));
        layers.is_some_and(|(importer_layer, target_layer)| importer_layer < target_layer)
    });
    imports.map(|(importer, import_target)| format!("{importer} imports {import_target}")).collect()
}

pub fn find_split_implementations(tree: &SourceTree) -> Vec<String> {
    let mut files_by_type: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (module, file) in &tree.0 {
        for name in &file.implemented_types {
            let defining_module = tree.find_defining_module(module, std::slice::from_ref(name));
            files_by_type.entry((name, defining_module)).or_default().push(&file.path);
        }
    }
    let split_types = files_by_type.into_iter().filter(|(_, files)| files.len() > 1);
    split_types
        .map(|((name, _), files)| format!("impl {name} is in {}", files.join(", ")))
        .collect()
}

/// The files that name a variant of `Scheduler`.
pub fn find_scheduler_matches(tree: &SourceTree) -> Vec<String> {
    let is_variant = |path: &Vec<String>| matches!(&path[..], [.., name, variant] if name == "Scheduler" && ["Direct", "Native"].contains(&variant.as_str()));
    let files = tree.0.values().filter(|file| file.references.iter().any(is_variant));
    files.map(|file| file.path.clone()).collect()
}
