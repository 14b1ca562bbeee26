//! Errors that quote an argument or an environment variable.

use super::shell::{Shell, build_web_manifest, create_shell};

const PAYLOAD: &str = "5m\n::error::a\r::error::b ##[error]c ##vso[task.d] \x1b[2J";

#[track_caller]
fn assert_escaped(output: &str) {
    assert!(
        !output.contains(|character: char| character.is_control() && character != '\n'),
        "{output:?}"
    );
    assert!(!output.contains("##[") && !output.contains("##vso["), "{output}");
    assert!(!output.lines().any(|line| line.trim_start().starts_with("::")), "{output}");
}

#[test]
fn escapes_arguments_in_errors() {
    let shell = create_shell(&[build_web_manifest()]);
    for template in [
        "'@'",
        "apply m --timeout '@'",
        "apply m --wait '@'",
        "apply m '--@'",
        "apply m '--yes=@'",
        "apply m --report '@'",
        "apply m --region '@'",
        "apply m --image 'app=@'",
        "apply m --only '@'",
        "apply m -l '@'",
        "apply '@'",
        "schema '@'",
        "help '@'",
        "history '@'",
    ] {
        let output = shell
            .run_command(&template.replace('@', PAYLOAD))
            .assert_exit_code(2)
            .get_combined_output();
        assert_escaped(&output);
        assert!(output.contains("::error::a"), "{template}: {output}");
    }
    let stderr =
        shell.run_command("apply m --timeout '5m\n::error::text'").assert_exit_code(2).stderr;
    assert!(
        stderr.starts_with(r"error: invalid value '5m\n::error::text' for '--timeout"),
        "{stderr}"
    );
}

#[test]
fn escapes_invalid_log_filter() {
    let shell = create_shell(&[build_web_manifest()]).with_env("RUST_LOG", &format!("a={PAYLOAD}"));
    let output = shell.run_command("validate m").assert_exit_code(2).get_combined_output();
    assert_escaped(&output);
    assert!(output.contains("RUST_LOG"), "{output}");
}

#[test]
fn suggests_only_similar_commands() {
    let shell = Shell::with_sandbox();
    assert!(shell.run_command("aply").assert_exit_code(2).stderr.contains("'apply'"));
    let stderr = shell.run_command("destroy").assert_exit_code(2).stderr;
    assert!(!stderr.contains("similar"), "{stderr}");
}
