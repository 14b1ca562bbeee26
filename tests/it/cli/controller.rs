//! Runs `controller` in the sandbox, on the host clock.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;

use serde_json::Value;

use super::shell::{Shell, build_web_manifest, create_shell};

fn send_http_request(address: &str, request_line: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.write_all(format!("{request_line} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

#[test]
fn serves_probes_and_metrics_logs_json_and_exits_0_on_sigterm() {
    let shell = create_shell(&[build_web_manifest()]);
    let mut controller =
        shell.spawn_command("controller --cluster prod m --listen 127.0.0.1:0 -o json");
    let log_entry: Value = serde_json::from_str(&controller.wait_for_line("listening on")).unwrap();
    let address = log_entry["message"].as_str().unwrap().rsplit(' ').next().unwrap().to_owned();
    controller.wait_for_line("0/6 ready");
    for path in ["/healthz", "/readyz"] {
        assert!(send_http_request(&address, &format!("GET {path}")).starts_with("HTTP/1.0 200"));
    }
    let metrics = send_http_request(&address, "GET /metrics");
    assert!(metrics.contains(r#"ecs_roll_replicas{cluster="prod",service="web"} 6"#), "{metrics}");
    assert!(metrics.contains(r#"ecs_roll_leader{cluster="prod"} 1"#), "{metrics}");
    assert!(send_http_request(&address, "POST /metrics").starts_with("HTTP/1.0 405"));
    assert_eq!(controller.stop_with_signal("TERM").0, Some(0));
    assert_eq!(
        shell.run_successfully("history web -o json").parse_json()["rollouts"][0]["revision"],
        1
    );
}

#[test]
fn follows_symlink_swap_and_logs_invalid_manifests_once() {
    let shell = Shell::with_sandbox();
    shell.write_file("a/web.yaml", &build_web_manifest().replace("shop/web:1", "${{ env.HOME }}"));
    shell.write_file("b/web.yaml", &build_web_manifest());
    symlink("a", shell.get_path("current")).unwrap();
    let mut controller = shell.spawn_command("controller --cluster prod current");
    controller.wait_for_line("the controller does not read `env.HOME`");
    controller.wait_for_line("elected leader of cluster prod");
    symlink("b", shell.get_path("next")).unwrap();
    std::fs::rename(shell.get_path("next"), shell.get_path("current")).unwrap();
    controller.wait_for_line("apply started, revision 1");
    std::fs::remove_dir_all(shell.get_path("b")).unwrap();
    controller.wait_for_line("no manifest is applied");
    let (exit_code, remaining_stderr) = controller.stop_with_signal("INT");
    assert_eq!((exit_code, remaining_stderr.contains("no manifest is applied")), (Some(0), false));
    assert_eq!(
        shell.run_successfully("status web -o json").parse_json()["services"][0]["replicas"],
        6
    );
}
