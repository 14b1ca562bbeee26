//! Runs the compiled binary in a temporary directory, with a cleared environment.

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub struct Shell {
    directory: TempDir,
    env_variables: Vec<(String, String)>,
    /// The flags that select the account. They precede the arguments of every command.
    global_flags: &'static [&'static str],
}

#[derive(Debug)]
pub struct CommandOutput {
    pub command_line: String,
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn with_sandbox() -> Shell {
        Shell {
            directory: TempDir::new().unwrap(),
            env_variables: Vec::new(),
            global_flags: &["--sandbox"],
        }
    }

    /// Creates a shell whose commands call the mock AWS server at `endpoint`, a loopback URL.
    pub fn with_endpoint(endpoint: &str) -> Shell {
        let shell = Shell { global_flags: &[], ..Shell::with_sandbox() };
        let shell =
            shell.with_env("AWS_ENDPOINT_URL", endpoint).with_env("AWS_REGION", "us-east-1");
        shell.with_env("AWS_ACCESS_KEY_ID", "test").with_env("AWS_SECRET_ACCESS_KEY", "test")
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Shell {
        self.env_variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn get_path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write_file(&self, name: &str, content: &str) {
        fs::create_dir_all(self.get_path(name).parent().unwrap()).unwrap();
        fs::write(self.get_path(name), content).unwrap();
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.get_path(name)).unwrap()
    }

    pub fn build_command(&self, command_line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ecs-roll"));
        command
            .args(self.global_flags)
            .args(shlex::split(command_line).unwrap())
            .current_dir(&self.directory);
        command.env_clear().env("HOME", self.directory.path()).stdin(Stdio::null());
        command.env("AWS_EC2_METADATA_DISABLED", "true").envs(self.env_variables.iter().cloned());
        command
    }

    pub fn run_command(&self, command_line: &str) -> CommandOutput {
        let output = self.build_command(command_line).output().unwrap();
        CommandOutput {
            command_line: command_line.to_owned(),
            exit_code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    pub fn run_successfully(&self, command_line: &str) -> CommandOutput {
        self.run_command(command_line).assert_exit_code(0)
    }

    pub fn spawn_command(&self, command_line: &str) -> BackgroundProcess {
        let mut child = self
            .build_command(command_line)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        BackgroundProcess { stderr: BufReader::new(child.stderr.take().unwrap()).lines(), child }
    }
}

impl CommandOutput {
    #[track_caller]
    pub fn assert_exit_code(self, exit_code: i32) -> CommandOutput {
        assert_eq!(
            self.exit_code, exit_code,
            "ecs-roll {}\n{}{}",
            self.command_line, self.stderr, self.stdout
        );
        self
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    pub fn get_combined_output(&self) -> String {
        format!("{}{}", self.stderr, self.stdout)
    }

    /// Formats the output for a snapshot. Omits progress lines, because they depend on timing.
    pub fn format_transcript(&self) -> String {
        let is_progress_line = |line: &&str| line.starts_with('[') && !line.contains("warning");
        let stderr_lines = self.stderr.lines().filter(|line| !is_progress_line(line));
        let stderr_lines: String = stderr_lines.map(|line| format!("! {line}\n")).collect();
        format!(
            "$ ecs-roll {}\n{}{stderr_lines}exit {}\n\n",
            self.command_line, self.stdout, self.exit_code
        )
    }
}

/// A running command. `drop` kills the process.
pub struct BackgroundProcess {
    child: Child,
    stderr: Lines<BufReader<ChildStderr>>,
}

impl BackgroundProcess {
    /// Blocks until stderr has a line that contains `expected_text`, and returns that line.
    pub fn wait_for_line(&mut self, expected_text: &str) -> String {
        let mut previous_output = String::new();
        for stderr_line in self.stderr.by_ref().map(Result::unwrap) {
            if stderr_line.contains(expected_text) {
                return stderr_line;
            }
            previous_output += &(stderr_line + "\n");
        }
        panic!("the process exited without printing {expected_text:?}:\n{previous_output}");
    }

    /// Sends `signal_name`, waits for exit, and returns the exit code and the unread part of stderr.
    pub fn stop_with_signal(mut self, signal_name: &str) -> (Option<i32>, String) {
        send_signal(&self.child, signal_name);
        let remaining_stderr = self.stderr.by_ref().map(|line| line.unwrap() + "\n").collect();
        (self.child.wait().unwrap().code(), remaining_stderr)
    }
}

pub fn send_signal(child: &Child, signal_name: &str) {
    let kill_command = format!("kill -{signal_name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill_command]).status().unwrap().success());
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Runs the command lines in order, and compares their output with a snapshot. Masks times and IDs.
macro_rules! assert_transcript {
    ($shell:expr, $($command_line:expr),+ $(,)?) => {{
        let shell = &$shell;
        let transcript = [$(shell.run_command($command_line).format_transcript()),+].concat();
        insta::with_settings!({ omit_expression => true, filters => vec![
            (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "[time]"),
            (r"\[\d\d:\d\d\]", "[clock]"),
            (r"\b\d+(s|m( \d+s)?|h( \d+m)?)\b( +)?", "[duration] "),
            (r#""(\w*[sS]econds)": [\d.]+"#, r#""$1": [seconds]"#),
            (r"\b[0-9a-f]{32}\b|\b[0-9a-f]{8}\b", "[id]"),
            (r"\[duration\] ([,.;:\n])", "[duration]$1"),
        ]}, { insta::assert_snapshot!(transcript) });
    }};
}
pub(crate) use assert_transcript;

pub fn get_repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Builds a Fargate service manifest for `prod`. `spec` has extra YAML flow mapping entries.
pub fn build_service_manifest(name: &str, spec: &str) -> String {
    format!(
        "---
apiVersion: ecs-roll/v1
kind: Service
metadata: {{name: {name}, labels: {{team: shop}}}}
spec: {{
  cluster: prod, launchType: FARGATE, {spec},
  networkConfiguration: {{awsvpcConfiguration: {{subnets: [subnet-a, subnet-b], securityGroups: [sg-1]}}}},
  taskDefinition: {{
    family: {name}, networkMode: awsvpc, requiresCompatibilities: [FARGATE], cpu: 256, memory: 512,
    executionRoleArn: 'arn:aws:iam::123456789012:role/execution',
    containerDefinitions: [{{
      name: app, image: 'shop/{name}:1', portMappings: [{{containerPort: 80}}],
      environment: [{{name: DATABASE_URL, value: 'postgres://app:{SECRET}@db/shop'}}],
      logConfiguration: {{logDriver: awslogs, options: {{
        awslogs-group: /{SECRET}/{name}, awslogs-region: us-east-1, awslogs-stream-prefix: ecs
      }}}}
    }}]
  }}
  }}
"
    )
}

/// A marker that occurs in the environment and the log options of every test manifest.
pub const SECRET: &str = "hunter2-marker";

/// Creates a sandbox shell with `manifests` in `m/services.yaml`.
pub fn create_shell(manifests: &[String]) -> Shell {
    let shell = Shell::with_sandbox();
    shell.write_file("m/services.yaml", &manifests.concat());
    shell
}

pub fn build_web_manifest() -> String {
    build_service_manifest("web", "scheduler: direct, replicas: 6")
}

pub fn build_api_manifest() -> String {
    build_service_manifest("api", "scheduler: native, replicas: 2")
}
