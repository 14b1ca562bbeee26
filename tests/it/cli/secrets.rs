//! Checks that environment values and log options appear in no output and no report file.

use super::shell::{SECRET, Shell, build_api_manifest, build_web_manifest, create_shell};

/// Runs each of `command_lines` with `-vvv` in both output formats, and checks for `SECRET`.
pub fn assert_no_secret_in_output(shell: &Shell, command_lines: &[&str]) {
    for command_line in command_lines {
        for format in ["text", "json"] {
            let output = shell.run_command(&format!("-vvv -o {format} {command_line}"));
            assert!(!output.stderr.contains("Usage:"), "{}", output.stderr);
            let combined_output = output.get_combined_output();
            assert_eq!(
                combined_output.lines().find(|output_line| output_line.contains(SECRET)),
                None,
                "{command_line}"
            );
        }
    }
}

#[test]
fn no_command_prints_secret_at_any_verbosity() {
    let shell =
        create_shell(&[build_web_manifest(), build_api_manifest()]).with_env("RUST_LOG", "trace");
    let shell =
        shell.with_env("GITHUB_ACTIONS", "true").with_env("GITHUB_STEP_SUMMARY", "summary.md");
    shell.write_file(
        "changed/m.yaml",
        &(build_web_manifest() + &build_api_manifest()).replace(SECRET, &format!("{SECRET}-2")),
    );
    shell.write_file("broken/m.yaml", &build_web_manifest().replace("value: ", "value: ["));
    assert_no_secret_in_output(
        &shell,
        &[
            "validate broken",
            "render m",
            "iam-policy m",
            "plan m",
            "apply m",
            "plan changed --report plan.html",
            "apply changed --image web/app=shop/web:crash --show-logs --report apply.html",
            "status",
            "history web",
            "logs web --revision 2",
            "run web -- true",
            "limits m",
            "import --cluster prod imported",
            "undo api",
            "delete web api --yes",
        ],
    );
    for file in ["summary.md", "plan.html", "apply.html"] {
        assert!(!shell.read_file(file).contains(SECRET), "{file}");
    }
    assert!(shell.run_successfully("render m --show-values").stdout.contains(SECRET));
}
