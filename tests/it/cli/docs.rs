//! Checks the commands, manifests and links in the documentation.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use super::shell::{Shell, get_repository_root};

const COMMAND_PREFIXES: [&str; 3] =
    ["ecs-roll ", "cargo run -- ", "cargo run --no-default-features -- "];

fn read_doc_pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(get_repository_root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let paths =
        docs.chain(["README.md", "deploy/README.md"].map(|name| get_repository_root().join(name)));
    let pages = paths.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

fn iter_code_blocks<'a>(page: &'a str, language: &'a str) -> impl Iterator<Item = &'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(move |block| block.strip_prefix(language)?.strip_prefix('\n'))
}

#[test]
fn runs_sandbox_commands_of_each_page_in_order() {
    let mut command_count = 0;
    for (_, page) in read_doc_pages() {
        let shell = Shell::with_sandbox();
        for directory in ["manifests", "examples"] {
            symlink(get_repository_root().join(directory), shell.get_path(directory)).unwrap();
        }
        for line in iter_code_blocks(&page, "sh")
            .flat_map(str::lines)
            .filter(|line| line.contains("--sandbox"))
        {
            let arguments =
                COMMAND_PREFIXES.iter().find_map(|prefix| line.strip_prefix(prefix)).unwrap();
            shell
                .run_command(&arguments.replace(" --sandbox", ""))
                .assert_exit_code(if arguments.contains(":crash") { 3 } else { 0 });
            command_count += 1;
        }
    }
    assert!(command_count >= 8, "only {command_count} commands were found");
}

#[test]
fn applies_every_complete_manifest_in_docs() {
    let mut manifest_count = 0;
    for (_, page) in read_doc_pages() {
        for block in iter_code_blocks(&page, "yaml").filter(|block| block.contains("kind: Service"))
        {
            let shell = Shell::with_sandbox();
            shell.write_file("service.yaml", block);
            shell.run_successfully("apply service.yaml");
            manifest_count += 1;
        }
    }
    assert!(manifest_count >= 2, "only {manifest_count} manifests were found");
}

#[test]
fn resolves_every_relative_link() {
    for (path, page) in read_doc_pages() {
        let targets = page.split("](").skip(1).filter_map(|suffix| suffix.split([')', '#']).next());
        for target in targets.filter(|target| !target.is_empty() && !target.contains("://")) {
            assert!(path.with_file_name(target).exists(), "{} links to {target}", path.display());
        }
    }
}
