//! `--prune` with an empty or truncated manifest file.

use super::shell::{build_api_manifest, build_web_manifest, create_shell};

#[test]
fn refuses_to_prune_while_a_manifest_file_is_empty() {
    let shell = create_shell(&[build_api_manifest()]);
    shell.write_file("m/web.yaml", &build_web_manifest());
    shell.run_successfully("apply m");
    let count_services = || {
        shell.run_successfully("status -o json").parse_json()["services"].as_array().unwrap().len()
    };
    for file_content in ["", "# web\n---\n", "apiVer"] {
        shell.write_file("m/web.yaml", file_content);
        for command_line in ["plan m -l team=shop --prune", "apply m -l team=shop --prune --yes"] {
            let stderr = shell.run_command(command_line).assert_exit_code(2).stderr;
            assert!(stderr.starts_with("error: m/web.yaml: "), "{stderr}");
        }
        shell.run_successfully("apply m");
        assert_eq!(count_services(), 2);
    }
    std::fs::remove_file(shell.get_path("m/web.yaml")).unwrap();
    shell.run_successfully("apply m -l team=shop --prune --yes");
    assert_eq!(count_services(), 1);
}
