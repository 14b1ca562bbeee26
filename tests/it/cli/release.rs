//! Runs `plan` and `apply` in the sandbox.

use super::shell::{
    assert_transcript, build_api_manifest, build_service_manifest, build_web_manifest, create_shell,
};

#[test]
fn creates_skips_and_updates_services() {
    let shell = create_shell(&[build_web_manifest(), build_api_manifest()]);
    assert_transcript!(shell, "apply m", "apply m", "apply m --image web/app=shop/web:2 -o json");
}

#[test]
fn plan_prints_diff_steps_and_estimate_without_changes() {
    let steps = "strategy: {canary: {steps: [{setWeight: 25}, {pause: {}}]}}";
    let web = build_service_manifest(
        "web",
        &format!("scheduler: direct, replicas: 8, dependsOn: [api], {steps}"),
    );
    let shell = create_shell(&[web.clone(), build_api_manifest()]);
    let initial_plan = shell.run_successfully("plan m").stdout;
    assert!(initial_plan.contains("+ web: create, direct, 8 tasks"), "{initial_plan}");
    shell.run_successfully("apply m");
    shell.write_file("new.yaml", &(web.replace("postgres:", "mysql:") + &build_api_manifest()));
    assert_transcript!(
        shell,
        "plan new.yaml --image web/app=shop/web:2 --check",
        "plan m --check -o json"
    );
}

#[test]
fn plan_reports_bottleneck() {
    let shell = create_shell(&[build_service_manifest("web", "scheduler: direct, replicas: 1000")]);
    let plan = shell.run_successfully("plan m").stdout;
    assert!(
        plan.contains("the bottleneck is fargate.launch (100, then 20/s): doubling it would save"),
        "{plan}"
    );
}

#[test]
fn prints_wait_reason_to_pipe_in_few_unstyled_lines() {
    let shell = create_shell(&[build_service_manifest("web", "scheduler: direct, replicas: 600")]);
    let stderr = shell.run_successfully("apply m").stderr;
    assert!(stderr.contains("\n[00:00] account "), "{stderr}");
    assert!(
        stderr.contains("web: rolling, 0/600 ready, rate limited by fargate.launch, about "),
        "{stderr}"
    );
    assert!(stderr.lines().count() < 20 && !stderr.contains(['\x1b', '\r']), "{stderr}");
}

#[test]
fn prints_totals_with_limit_name_to_pipe_for_80_services() {
    let manifests: Vec<String> = (0..80)
        .map(|index| build_service_manifest(&format!("s{index}"), "scheduler: native"))
        .collect();
    let stderr = create_shell(&manifests).run_successfully("apply m").stderr;
    assert!(
        stderr.contains("services in progress") && stderr.contains("ecs.definition-write ("),
        "{stderr}"
    );
    assert!(stderr.lines().count() < 50, "{stderr}");
}

#[test]
fn exits_3_after_rollback_and_prints_logs_only_with_show_logs() {
    let shell = create_shell(&[build_web_manifest()]);
    shell.run_successfully("apply m");
    assert_transcript!(
        shell,
        "apply m --image app=shop/web:crash",
        "apply m --image app=shop/web:crash --show-logs",
        "apply m --image app=shop/web:nopull -o json",
        "history web",
    );
}

#[test]
fn exits_1_and_blocks_dependents_when_pre_deploy_fails() {
    let api = build_service_manifest(
        "api",
        "scheduler: direct, preDeploy: [{name: migrate, command: [exit, '7']}]",
    );
    let shell =
        create_shell(&[api, build_service_manifest("web", "scheduler: direct, dependsOn: [api]")]);
    assert_transcript!(shell, "apply m");
}

#[test]
fn exits_5_on_timeout_and_resumes_with_same_command() {
    let shell = create_shell(&[build_web_manifest()]);
    assert_transcript!(shell, "apply m --timeout 10s", "apply m");
}

#[test]
fn suggests_restart_for_unchanged_latest_tag() {
    let shell = create_shell(&[build_web_manifest()]);
    shell.run_successfully("apply m --image app=shop/web:latest");
    let stderr = shell.run_successfully("apply m --image app=shop/web:latest").stderr;
    assert!(stderr.contains("`ecs-roll --sandbox restart prod/web`"), "{stderr}");
}

#[test]
fn prune_validates_flags_and_deletes_only_undeclared_services() {
    let shell = create_shell(&[build_web_manifest(), build_api_manifest()]);
    shell.run_successfully("apply m");
    shell.write_file("m/services.yaml", &build_web_manifest());
    for invalid_flags in [
        "--yes",
        "-l team=shop",
        "-l team=shop --only web --yes",
        "-l team=none --yes",
        "-l '' --yes",
    ] {
        shell.run_command(&format!("apply m --prune {invalid_flags}")).assert_exit_code(2);
    }
    assert_transcript!(shell, "apply m --prune -l team=shop --yes", "status");
}

#[test]
fn prune_keeps_declared_service_whose_label_changed() {
    let shell = create_shell(&[build_web_manifest(), build_api_manifest()]);
    shell.run_successfully("apply m");
    shell.write_file(
        "m/services.yaml",
        &(build_web_manifest() + &build_api_manifest().replace("team: shop", "team: other")),
    );
    shell.run_successfully("apply m --prune -l team=shop --yes");
    assert_eq!(
        shell.run_successfully("status api -o json").parse_json()["services"][0]["phase"],
        "stable"
    );
}

#[test]
fn rejects_region_that_differs_from_account_manifest() {
    let account = "apiVersion: ecs-roll/v1\nkind: Account\nspec: {region: eu-west-1}\n";
    let shell = create_shell(&[account.to_owned(), build_web_manifest()]);
    assert!(shell.run_successfully("apply m").stderr.contains("eu-west-1"));
    for command in ["apply m", "iam-policy m", "limits m --throttled"] {
        let stderr =
            shell.run_command(&format!("{command} --region us-east-1")).assert_exit_code(2).stderr;
        assert!(stderr.contains("the Account manifest is for eu-west-1"), "{stderr}");
    }
}

#[test]
fn rejects_invalid_region_in_sandbox_and_offline_commands() {
    let shell = create_shell(&[build_web_manifest()]);
    for command in ["apply m", "iam-policy m"] {
        let stderr =
            shell.run_command(&format!("{command} --region us-east1")).assert_exit_code(2).stderr;
        assert!(stderr.contains("is not an AWS Region"), "{stderr}");
    }
}

#[test]
fn annotates_rollback_and_writes_step_summary_in_github_actions() {
    let shell = create_shell(&[build_web_manifest()]);
    shell.run_successfully("apply m");
    let shell =
        shell.with_env("GITHUB_ACTIONS", "true").with_env("GITHUB_STEP_SUMMARY", "summary.md");
    let stderr = shell.run_command("apply m --image app=shop/web:crash").assert_exit_code(3).stderr;
    assert!(stderr.contains("\n::error title=ecs-roll::prod/web rolled back: "), "{stderr}");
    assert!(
        shell
            .read_file("summary.md")
            .contains("| prod/web | rolled back | from revision 2 to revision 1")
    );
}

#[test]
fn adds_sandbox_flag_to_suggested_commands_in_github_output() {
    let shell = create_shell(&[build_web_manifest()]);
    shell.run_successfully("apply m");
    let shell =
        shell.with_env("GITHUB_ACTIONS", "true").with_env("GITHUB_STEP_SUMMARY", "summary.md");
    let rejection_stderr =
        shell.run_command("apply m --image app=shop/web:2 --wait none").assert_exit_code(2).stderr;
    let rollback_stderr =
        shell.run_command("apply m --image app=shop/web:crash").assert_exit_code(3).stderr;
    for output in [rejection_stderr, rollback_stderr, shell.read_file("summary.md")] {
        let suggestion_count = output.matches("`ecs-roll ").count();
        assert!(suggestion_count >= 2, "{output}");
        assert_eq!(output.matches("`ecs-roll --sandbox ").count(), suggestion_count, "{output}");
        assert!(!output.contains("--sandbox --sandbox"), "{output}");
    }
}
