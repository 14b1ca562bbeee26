//! Tests the GitHub Action's scripts, with stub executables for `ecs-roll` and `gh`.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Runner(TempDir);

impl Runner {
    /// Creates a runner whose `PATH` has an executable `program` that runs the shell code `script`.
    fn with_stub(program: &str, script: &str) -> Runner {
        let runner = Runner(TempDir::new().unwrap());
        let path = runner.0.path().join(program);
        fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        runner
    }

    /// Sets only the input variables that `action.yml` declares, so `script` fails if it reads an
    /// undeclared one.
    fn build_step(&self, script: &str, inputs: &[(&str, &str)]) -> Command {
        let (directory, action) = (self.0.path(), include_str!("../../action.yml"));
        let declared_variables =
            action.lines().filter_map(|line| line.trim().split_once(": ${{ inputs."));
        let mut step = Command::new("bash");
        step.arg(format!("{ROOT}/.github/action/{script}")).current_dir(directory).env_clear();
        step.envs(declared_variables.map(|(variable, _)| (variable, "")))
            .envs([("INPUT_CHECK", "false"), ("INPUT_SANDBOX", "false"), ("INPUT_PATH", "ecs")])
            .envs(inputs.iter().copied())
            .env("PATH", format!("{}:/usr/bin:/bin", directory.display()))
            .env("GITHUB_ACTION_PATH", ROOT)
            .env("GITHUB_OUTPUT", directory.join("outputs"))
            .env("GITHUB_PATH", directory.join("path"))
            .env("RUNNER_TEMP", directory);
        step
    }

    fn read_file(&self, file: &str) -> String {
        fs::read_to_string(self.0.path().join(file)).unwrap_or_default()
    }

    fn get_output(&self, name: &str) -> String {
        let outputs = self.read_file("outputs");
        let output_value =
            outputs.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        output_value.unwrap_or_default().to_owned()
    }
}

#[test]
fn passes_inputs_without_shell_expansion() {
    let runner = Runner::with_stub("ecs-roll", r#"printf '%s\n' "$@""#);
    let inputs = [
        ("INPUT_COMMAND", "apply"),
        ("INPUT_PATH", "my ecs/*\r\n\r\n  --prune\r\n"),
        ("INPUT_IMAGES", "app=$(echo no);`echo no`\nproxy=\"a\\b\""),
        ("INPUT_TIMEOUT", "5m --yes"),
        ("INPUT_SANDBOX", "true"),
    ];
    let stdout = runner.build_step("run.sh", &inputs).output().unwrap().stdout;
    let expected_output = "apply\n--sandbox\n--image=app=$(echo no);`echo no`\n--image=proxy=\"a\\b\"\n\
                    --timeout=5m --yes\n--\nmy ecs/*\n--prune\n";
    assert_eq!(String::from_utf8(stdout).unwrap(), expected_output);
    assert_eq!(runner.read_file(&runner.get_output("output-file")), expected_output);
}

#[test]
fn maps_exit_code_to_outputs_and_succeeds_on_plan_changes_unless_check_is_set() {
    let cases = [
        ("apply", "false", 0, (0, "succeeded", "")),
        ("apply", "false", 3, (3, "rolled-back", "")),
        ("apply", "false", 101, (101, "failed", "")),
        ("plan", "false", 0, (0, "succeeded", "false")),
        ("plan", "false", 6, (0, "succeeded", "true")),
        ("plan", "true", 6, (6, "succeeded", "true")),
        ("plan", "false", 2, (2, "invalid", "")),
    ];
    for (command, check_input, exit_code, expected_output) in cases {
        let runner = Runner::with_stub("ecs-roll", &format!("exit {exit_code}"));
        let inputs = [("INPUT_COMMAND", command), ("INPUT_CHECK", check_input)];
        let status = runner.build_step("run.sh", &inputs).status().unwrap().code().unwrap();
        assert_eq!(
            (status, &*runner.get_output("result"), &*runner.get_output("changes")),
            expected_output
        );
        assert_eq!(runner.get_output("exit-code"), exit_code.to_string());
    }
}

#[test]
fn rejects_invalid_input_without_running_ecs_roll() {
    for input in [("INPUT_COMMAND", "delete"), ("INPUT_SANDBOX", "yes"), ("INPUT_CHECK", "true")] {
        let runner = Runner::with_stub("ecs-roll", "echo ran >ran");
        let output =
            runner.build_step("run.sh", &[("INPUT_COMMAND", "apply"), input]).output().unwrap();
        assert_eq!((output.status.code(), &*runner.read_file("ran")), (Some(2), ""));
    }
}

#[test]
fn forwards_sigterm_to_ecs_roll_on_job_cancellation() {
    let script = "trap 'exit 130' TERM; sleep 1; echo started >&2; while :; do sleep 1; done";
    let runner = Runner::with_stub("ecs-roll", script);
    let mut step = runner.build_step("run.sh", &[("INPUT_COMMAND", "apply")]);
    let mut step = step.stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(step.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    Command::new("bash").args(["-c", &format!("kill -TERM {}", step.id())]).status().unwrap();
    assert_eq!(
        (step.wait().unwrap().code(), &*runner.get_output("result")),
        (Some(130), "interrupted")
    );
}

#[test]
fn installs_matching_release_only_if_checksum_is_valid() {
    let download_script = r#"archive=$7; echo "$3 $5 $7" >ecs-roll; tar -czf "$archive" ecs-roll; rm ecs-roll
                     shasum -a 256 "$archive" >"$archive.sha256""#;
    let environment =
        [("RELEASES", "acme/ecs-roll"), ("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "ARM64")];
    let runner = Runner::with_stub("gh", download_script);
    assert!(runner.build_step("install.sh", &environment).output().unwrap().status.success());
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(
        runner.read_file(&format!("{}/ecs-roll", runner.read_file("path").trim())),
        format!("v{version} acme/ecs-roll ecs-roll-aarch64-unknown-linux-gnu.tar.gz\n")
    );

    let runner =
        Runner::with_stub("gh", &format!("{download_script}; printf '\\0' >>\"$archive\""));
    assert!(!runner.build_step("install.sh", &environment).output().unwrap().status.success());
    assert_eq!(runner.read_file("path"), "");
}
