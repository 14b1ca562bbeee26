//! The commands that only read files, and errors that occur before any AWS call.

use std::process::Stdio;

use super::shell::{
    Shell, assert_transcript, build_api_manifest, build_web_manifest, create_shell,
};

#[test]
fn validates_and_renders_manifests() {
    let shell = create_shell(&[build_web_manifest(), build_api_manifest()]);
    assert_transcript!(shell, "validate m", "validate m -o json", "render m --only web");
}

#[test]
fn reports_every_error_with_location_and_hint() {
    let shell = create_shell(&[
        build_web_manifest().replace("replicas", "replicaz"),
        build_api_manifest().replace("scheduler: native,", ""),
    ]);
    assert_transcript!(shell, "validate m", "validate m -o json", "validate missing");
}

#[test]
fn round_trips_output_of_render_with_show_values() {
    let shell = create_shell(&[build_web_manifest()]);
    let rendered_yaml = shell.run_successfully("render m --show-values").stdout;
    shell.write_file("again.yaml", &rendered_yaml);
    assert_eq!(shell.run_successfully("render again.yaml --show-values").stdout, rendered_yaml);
}

#[test]
fn annotates_error_line_and_writes_step_summary_in_github_actions() {
    let shell = create_shell(&[build_web_manifest().replace("replicas", "replicaz")]);
    let shell =
        shell.with_env("GITHUB_ACTIONS", "true").with_env("GITHUB_STEP_SUMMARY", "summary.md");
    let stderr = shell.run_command("validate m").assert_exit_code(2).stderr;
    assert!(
        stderr.contains("\n::error title=ecs-roll,file=m/services.yaml,line=6,col="),
        "{stderr}"
    );
    assert!(shell.read_file("summary.md").contains("replicaz"));
}

#[test]
fn prints_policy_and_schema_as_json_and_completions_with_subcommands() {
    let shell = create_shell(&[build_web_manifest()]);
    assert_eq!(shell.run_successfully("iam-policy m").parse_json()["Version"], "2012-10-17");
    assert!(shell.run_successfully("schema").parse_json()["$schema"].is_string());
    assert!(shell.run_successfully("completions fish").stdout.contains("iam-policy"));
}

#[test]
fn exits_0_when_stdout_pipe_is_closed() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = Shell::with_sandbox()
        .build_command("schema")
        .stdout(writer)
        .stderr(Stdio::piped())
        .output()
        .unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &b""[..]));
}

#[test]
#[cfg(target_os = "linux")]
fn exits_1_when_write_to_stdout_fails() {
    let full_device = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let output =
        Shell::with_sandbox().build_command("schema").stdout(full_device).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn omits_colour_in_pipe_and_honours_clicolor_force_and_no_color() {
    let has_color = |shell: Shell| shell.run_successfully("validate m").stdout.contains('\x1b');
    assert!(!has_color(create_shell(&[build_web_manifest()])));
    assert!(has_color(create_shell(&[build_web_manifest()]).with_env("CLICOLOR_FORCE", "1")));
    assert!(!has_color(
        create_shell(&[build_web_manifest()])
            .with_env("CLICOLOR_FORCE", "1")
            .with_env("NO_COLOR", "1")
    ));
}
