//! Runs the binary with the AWS SDK, against moto and against an unresponsive loopback listener.

use std::net::TcpListener;

use super::secrets::assert_no_secret_in_output;
use super::shell::{SECRET, Shell, build_service_manifest};
use crate::adapter::network::{Network, create_network};
use crate::moto::Moto;

/// Creates the cluster, log group and network in `moto`, and writes `manifests` with their IDs.
fn provision_moto(moto: &Moto, manifests: &str) -> Shell {
    let config = moto.build_sdk_config();
    let Network { subnets, group, .. } = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let ecs = aws_sdk_ecs::Client::new(&config);
        ecs.create_cluster().cluster_name("prod").send().await.unwrap();
        let logs = aws_sdk_cloudwatchlogs::Client::new(&config);
        logs.create_log_group().log_group_name(format!("/{SECRET}/web")).send().await.unwrap();
        create_network(&config).await
    });
    let shell = Shell::with_endpoint(moto.get_endpoint());
    // moto cannot run a container whose definition has no `memory`.
    let manifests = manifests.replace("name: app,", "name: app, memory: 512,");
    shell.write_file(
        "m/web.yaml",
        &manifests.replace("subnet-a, subnet-b", &subnets[0]).replace("sg-1", &group),
    );
    shell
}

fn build_manifest_without_delays() -> String {
    build_service_manifest(
        "web",
        "scheduler: direct, replicas: 3, minReadySeconds: 0, minDrainSeconds: 0",
    )
}

#[test]
fn creates_updates_and_deletes_direct_service() {
    let moto = Moto::start();
    let shell = provision_moto(&moto, &build_manifest_without_delays());
    shell.run_command("plan m --check").assert_exit_code(6);
    shell.run_successfully("apply m --timeout 2m");
    shell.run_successfully("plan m --check");
    let summary =
        shell.run_successfully("apply m --image app=shop/web:2 --timeout 2m -o json").parse_json();
    assert_eq!(summary["services"][0]["revision"], 2);
    let status = shell.run_successfully("status -o json").parse_json();
    assert_eq!(
        (&status["services"][0]["tasks"]["ready"], &status["services"][0]["tasks"]["old"]),
        (&3.into(), &0.into())
    );
    assert!(shell.run_successfully("history web").stdout.contains("shop/web:2"));
    shell.run_successfully("delete web --yes --timeout 2m");
    assert_eq!(
        shell.run_successfully("status -o json").parse_json()["services"],
        serde_json::json!([])
    );
}

/// Uses `replicas: 0`, because moto starts no tasks for an ECS service.
#[test]
fn imports_created_native_service_without_changes() {
    let moto = Moto::start();
    let shell =
        provision_moto(&moto, &build_service_manifest("web", "scheduler: native, replicas: 0"));
    shell.run_successfully("apply m --wait none --timeout 2m");
    assert!(shell.run_successfully("import --cluster prod out").stdout.contains("imported 1 of 1"));
    assert_eq!(
        shell.run_successfully("plan out -o json").parse_json()["services"][0]["changes"],
        serde_json::json!([])
    );
}

#[test]
fn sdk_logs_no_secret_at_any_verbosity() {
    let moto = Moto::start();
    let shell = provision_moto(&moto, &build_manifest_without_delays())
        .with_env("RUST_LOG", "trace,aws_smithy_runtime=trace");
    assert_no_secret_in_output(
        &shell,
        &["apply m --timeout 2m", "plan m --image app=shop/web:2", "logs web"],
    );
}

#[test]
fn exits_130_on_sigint_and_resumes_with_same_command() {
    let moto = Moto::start();
    let shell = provision_moto(
        &moto,
        &build_manifest_without_delays().replace("minReadySeconds: 0", "minReadySeconds: 300"),
    );
    let mut apply = shell.spawn_command("apply m --timeout 2m");
    apply.wait_for_line("minReadySeconds on 3 tasks");
    let (exit_code, remaining_stderr) = apply.stop_with_signal("INT");
    assert_eq!(exit_code, Some(130), "{remaining_stderr}");
    let mut resumed_apply = shell.spawn_command("apply m --timeout 2m");
    resumed_apply.wait_for_line("minReadySeconds on 3 tasks");
    assert_eq!(resumed_apply.stop_with_signal("TERM").0, Some(130));
}

#[test]
fn rejects_wrong_account_or_missing_cluster_without_changes() {
    let moto = Moto::start();
    let shell = provision_moto(&moto, &build_manifest_without_delays());
    shell.write_file(
        "account.yaml",
        "apiVersion: ecs-roll/v1\nkind: Account\nspec: {id: '999999999999'}",
    );
    assert!(
        shell
            .run_command("apply m account.yaml")
            .assert_exit_code(2)
            .stderr
            .contains("is for account 999999999999")
    );
    shell.write_file(
        "other.yaml",
        &shell.read_file("m/web.yaml").replace("cluster: prod", "cluster: none"),
    );
    assert!(shell.run_command("apply other.yaml").assert_exit_code(2).stderr.contains("none"));
    assert_eq!(
        shell.run_successfully("status -o json").parse_json()["services"],
        serde_json::json!([])
    );
}

#[test]
fn prints_hint_for_missing_region_or_credentials() {
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let create_shell =
        || Shell::with_endpoint(&format!("http://{}", unresponsive_listener.local_addr().unwrap()));
    assert!(
        create_shell()
            .with_env("AWS_REGION", "")
            .run_command("status")
            .assert_exit_code(2)
            .stderr
            .contains("--region")
    );
    let shell_without_credentials =
        create_shell().with_env("AWS_ACCESS_KEY_ID", "").with_env("AWS_SECRET_ACCESS_KEY", "");
    assert!(
        shell_without_credentials
            .run_command("status")
            .assert_exit_code(1)
            .stderr
            .contains("aws sso login")
    );
}
