//! How the binary resolves the Region, the profile and the credentials.

use std::fs;
use std::process::Command;

use ecs_roll::model::api::CreateService;
use ecs_roll::model::{Document, ServiceKey};
use itertools::Itertools;
use serde_json::json;
use tempfile::TempDir;

use super::{build_register_task_definition, send_request};
use crate::moto::{Moto, build_command_for_endpoint};
use crate::stub_server::{RecordedRequest, StubResponse, StubServer};

/// Responds as an account with one cluster and an empty state table.
fn respond_as_empty_account(request: &RecordedRequest) -> StubResponse {
    match request.is_operation("GetCallerIdentity") {
        true => StubResponse::from_xml("GetCallerIdentity", "<Account>1</Account><Arn>user</Arn>"),
        false => StubResponse::from_json(
            json!({"clusterArns": ["prod"], "Items": [], "ConsumedCapacity": {}}),
        ),
    }
}

/// Builds an `ecs-roll history` command, which calls ECS and then DynamoDB.
fn build_history_command(server: &StubServer, home_directory: &TempDir, config: &str) -> Command {
    let config_path = home_directory.path().join("config");
    fs::write(&config_path, config).unwrap();
    let mut command = build_command_for_endpoint(&server.endpoint);
    command.args(["history", "web"]).env("AWS_CONFIG_FILE", config_path);
    command
}

fn remove_access_keys(command: &mut Command) -> &mut Command {
    command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY")
}

fn capture_error_output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    format!("{}{}\n", String::from_utf8_lossy(&output.stderr), output.status)
}

fn get_key_id(request: &RecordedRequest) -> Option<&str> {
    request.headers.get("authorization")?.split("Credential=").nth(1)?.split('/').next()
}

fn list_used_key_ids(server: &StubServer) -> String {
    server.list_requests().iter().filter_map(get_key_id).dedup().join(" ")
}

fn format_profile(name: &str, key: &str) -> String {
    format!("[profile {name}]\naws_access_key_id = {key}\naws_secret_access_key = secret\n")
}

#[test]
fn reports_invalid_configuration_before_sending_requests() {
    let (server, home_directory) =
        (StubServer::with_handler(respond_as_empty_account), TempDir::new().unwrap());
    let build_command = || {
        let mut command = build_history_command(
            &server,
            &home_directory,
            &(format_profile("prod", "a") + &format_profile("dev", "b")),
        );
        command.args(["--cluster", "prod"]);
        command
    };
    let error_outputs = [
        capture_error_output(build_command().env_remove("AWS_REGION")),
        capture_error_output(build_command().args(["--region", "us-east1"])),
        capture_error_output(build_command().args(["--profile", "prd"])),
        capture_error_output(build_command().env("AWS_PROFILE", "prd")),
        capture_error_output(build_command().env("AWS_ENDPOINT_URL", "127.0.0.1")),
        capture_error_output(remove_access_keys(&mut build_command())),
    ];
    insta::assert_snapshot!(error_outputs.join("\n"));
    assert!(server.list_requests().is_empty());
}

#[test]
fn prefers_profile_flag_to_access_keys_in_environment() {
    let (server, home_directory) =
        (StubServer::with_handler(respond_as_empty_account), TempDir::new().unwrap());
    let build_command =
        || build_history_command(&server, &home_directory, &format_profile("prod", "PROD"));
    build_command().args(["--profile", "prod"]).output().unwrap();
    build_command().env("AWS_PROFILE", "prod").output().unwrap();
    assert_eq!(list_used_key_ids(&server), "PROD test");
}

#[test]
fn reloads_config_file_after_ecs_rejects_expired_token() {
    let home_directory = TempDir::new().unwrap();
    let config_path = home_directory.path().join("config");
    let server = StubServer::with_handler(move |request| {
        if request.is_operation("ListClusters") && get_key_id(request) == Some("OLD") {
            fs::write(&config_path, format_profile("default", "NEW")).unwrap();
            return StubResponse::from_json_error(
                400,
                "ExpiredTokenException",
                "The token is expired",
            );
        }
        respond_as_empty_account(request)
    });
    remove_access_keys(&mut build_history_command(
        &server,
        &home_directory,
        &format_profile("default", "OLD"),
    ))
    .output()
    .unwrap();
    assert_eq!(list_used_key_ids(&server), "OLD NEW");
    assert_eq!(
        server
            .list_requests()
            .iter()
            .filter(|request| request.is_operation("ListClusters"))
            .count(),
        2
    );
}

#[test]
fn exchanges_web_identity_token_once_for_all_services() {
    let server = StubServer::with_handler(|request| {
        let credentials_xml = "<Credentials><AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                    <SessionToken>t</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration>\
                    </Credentials>";
        match request.body.contains("WebIdentityToken=from-ci") {
            true => StubResponse::from_xml("AssumeRoleWithWebIdentity", credentials_xml),
            false => respond_as_empty_account(request),
        }
    });
    let home_directory = TempDir::new().unwrap();
    fs::write(home_directory.path().join("token"), "from-ci").unwrap();
    remove_access_keys(&mut build_history_command(&server, &home_directory, ""))
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", home_directory.path().join("token"))
        .env("AWS_ROLE_ARN", "arn:aws:iam::111122223333:role/deploy")
        .output()
        .unwrap();
    let count_requests = |operation| {
        server.list_requests().iter().filter(|request| request.is_operation(operation)).count()
    };
    assert_eq!(
        ["AssumeRoleWithWebIdentity", "ListClusters", "GetItem"].map(count_requests),
        [1; 3]
    );
    assert_eq!(list_used_key_ids(&server), "ROLE");
}

#[tokio::test]
async fn omits_request_and_response_bodies_at_trace_log_level() {
    let (moto, output_directory) = (Moto::start(), TempDir::new().unwrap());
    let ecs = aws_sdk_ecs::Client::new(&moto.build_sdk_config());
    ecs.create_cluster().cluster_name("prod").send().await.unwrap();
    let environment = json!([{"name": "PASSWORD", "value": "MARKER"}]);
    let app_container =
        json!({"name": "app", "image": "web:7", "memory": 512, "environment": environment});
    let definition = build_register_task_definition(
        json!({"family": "web", "containerDefinitions": [app_container]}),
    );
    let arn = send_request(&moto.create_client(), definition).await.unwrap().arn;
    let fields = Document::from_value(json!({"taskDefinition": arn, "desiredCount": 1}));
    let create_request =
        CreateService { key: ServiceKey::new("prod", "web"), token: "t".into(), fields };
    send_request(&moto.create_client(), create_request).await.unwrap();

    let mut import_command = moto.build_command();
    import_command.args(["import", "-vvv", "--cluster", "prod"]).arg(output_directory.path());
    import_command.env("RUST_LOG", "trace,aws_smithy_runtime::client::orchestrator=trace");
    let log_output = capture_error_output(import_command.env("AWS_SESSION_TOKEN", "MARKER"));
    assert!(
        log_output.contains("TRACE") && log_output.contains("DescribeTaskDefinition"),
        "{log_output}"
    );
    assert!(!log_output.contains("MARKER") && !log_output.contains("aws_smithy"), "{log_output}");
}
