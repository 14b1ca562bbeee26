//! Runs the commands that operate on applied services, in the sandbox.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::shell::{
    Shell, assert_transcript, build_api_manifest, build_service_manifest, build_web_manifest,
    create_shell,
};

fn create_shell_with_applied_services() -> Shell {
    let shell = create_shell(&[build_web_manifest(), build_api_manifest()]);
    shell.run_successfully("apply m");
    shell
}

/// Applies the first revision of a service whose canary has a pause without a duration.
fn create_shell_with_manual_canary() -> Shell {
    let steps = "strategy: {canary: {steps: [{setWeight: 10}, {pause: {}}]}}";
    let shell = create_shell(&[build_service_manifest(
        "web",
        &format!("scheduler: direct, replicas: 20, {steps}"),
    )]);
    shell.run_successfully("apply m");
    shell
}

#[test]
fn prints_status_and_history() {
    let shell = create_shell_with_applied_services();
    assert_transcript!(shell, "status", "status web -o json", "history web -o json", "status wbe");
    assert_transcript!(Shell::with_sandbox(), "status");
}

#[test]
fn scale_restart_and_undo_wait_for_rollout() {
    let shell = create_shell_with_applied_services();
    assert_transcript!(
        shell,
        "scale web 9",
        "restart web api",
        "undo web",
        "undo web --to-revision 1",
        "history web",
        "status"
    );
}

#[test]
fn exits_5_at_manual_pause_and_finishes_after_promote() {
    assert_transcript!(
        create_shell_with_manual_canary(),
        "apply m --image app=shop/web:2",
        "status",
        "promote web"
    );
}

#[test]
fn pauses_resumes_and_aborts_rollout() {
    let shell = create_shell_with_manual_canary();
    shell.run_command("apply m --image app=shop/web:2 --timeout 5s").assert_exit_code(5);
    assert_transcript!(shell, "pause web", "status", "resume web", "abort web", "status");
}

#[test]
fn delete_requires_yes_outside_terminal() {
    assert_transcript!(
        create_shell_with_applied_services(),
        "delete web",
        "delete '' --yes",
        "delete web api --yes",
        "status"
    );
}

#[test]
fn rejects_ambiguous_name_without_cluster_flag() {
    let shell = create_shell(&[
        build_web_manifest(),
        build_web_manifest().replace("cluster: prod", "cluster: staging"),
    ]);
    shell.run_successfully("apply m");
    assert_transcript!(shell, "scale web 1", "scale web 1 --cluster staging", "status");
}

#[test]
fn run_prints_task_logs_and_returns_exit_code() {
    assert_transcript!(
        create_shell_with_applied_services(),
        "run web -- exit 42",
        "run api -o json -- true",
        "logs api"
    );
}

#[test]
fn escapes_terminal_and_ci_commands_in_container_logs() {
    let shell = create_shell_with_applied_services();
    for format in ["text", "json"] {
        let line =
            format!("run web -o {format} -- echo '\x1b[2J\u{9b}\r##[error]x\n::add-mask::y'");
        let output = shell.run_successfully(&line).get_combined_output();
        assert!(output.contains("add-mask"), "{output}");
        assert!(!output.contains(['\x1b', '\u{9b}', '\r']) && !output.contains("##["), "{output}");
        assert!(!output.lines().any(|line| line.trim_start().starts_with("::")), "{output}");
    }
}

#[test]
fn import_writes_valid_manifests_and_overwrites_no_file() {
    assert_transcript!(
        create_shell_with_applied_services(),
        "import --cluster prod out",
        "import --cluster prod out",
        "validate out"
    );
}

#[test]
fn limits_prints_source_and_increase_command() {
    let shell = create_shell_with_applied_services();
    assert_transcript!(
        shell,
        "limits --name fargate.launch",
        "limits --name fargate.launch -o json"
    );
    assert!(shell.run_successfully("limits").stdout.contains("elb.targets-per-alb"));
    assert_eq!(
        shell.run_successfully("limits --throttled -o json").parse_json()["throttles"],
        serde_json::json!([])
    );
}

#[test]
fn logs_follow_exits_when_stdout_is_closed() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(
        create_shell_with_applied_services()
            .build_command("logs web --follow")
            .stdout(writer)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn suggests_resume_for_unfinished_restart() {
    assert_transcript!(
        create_shell_with_applied_services(),
        "restart web --timeout 5s",
        "resume web"
    );
}

#[test]
fn status_watch_prints_services_until_interrupted() {
    let shell = create_shell_with_applied_services();
    let mut child =
        shell.build_command("status web --watch").stdout(Stdio::piped()).spawn().unwrap();
    let first_line =
        BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    super::shell::send_signal(&child, "INT");
    assert!(first_line.ends_with("prod/web: revision 1, stable, 6/6 ready"), "{first_line}");
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
