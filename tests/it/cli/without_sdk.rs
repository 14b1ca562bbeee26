//! The binary, built without the `aws` feature.

use super::shell::Shell;

#[test]
fn exits_2_and_names_feature_when_command_needs_aws() {
    let output =
        Shell::with_endpoint("http://127.0.0.1:9").run_command("status").assert_exit_code(2);
    assert!(output.stderr.contains("without the `aws` feature"), "{}", output.stderr);
}
