//! Applies the manifests in `manifests/` and `examples/` to a sandbox.

use std::fs;
use std::path::Path;

use super::shell::{Shell, get_repository_root};

fn assert_apply_converges(path: &Path, values_files: &[&str]) {
    let quote_path = |path: &Path| shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned();
    let values_flags: String = values_files
        .iter()
        .map(|file| format!(" --values {}", quote_path(&path.join(file))))
        .collect();
    let (shell, manifests) = (Shell::with_sandbox(), quote_path(path) + &values_flags);
    shell.run_command(&format!("plan --check {manifests}")).assert_exit_code(6);
    let stderr = shell.run_successfully(&format!("apply {manifests}")).stderr;
    assert!(!stderr.contains("warning"), "{manifests}: {stderr}");
    shell.run_successfully(&format!("plan --check {manifests}"));
}

#[test]
fn shop_manifests_converge_after_one_apply() {
    assert_apply_converges(&get_repository_root().join("manifests"), &[]);
}

#[test]
fn every_example_converges_after_one_apply() {
    for entry in fs::read_dir(get_repository_root().join("examples")).unwrap() {
        let path = entry.unwrap().path();
        if path.ends_with("ci") {
            continue;
        }
        if !path.ends_with("environments") {
            assert_apply_converges(&path, &[]);
            continue;
        }
        for environment in ["staging", "production"] {
            let values_files =
                ["values.yaml", "terraform.json"].map(|file| format!("{environment}/{file}"));
            assert_apply_converges(&path, &[&values_files[0], &values_files[1]]);
        }
    }
}
