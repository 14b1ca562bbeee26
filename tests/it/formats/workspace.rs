//! Runs the binary with `--sandbox` and `-o json` in a temporary copy of the fixtures.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::comparison::{Comparison, assert_preserved};
use super::fixtures::{get_fixture_path, parse_documents, read_fixture};

pub struct Workspace(TempDir);

impl Workspace {
    pub fn with_recorded_sandbox() -> Workspace {
        let (source, directory) = (get_fixture_path(""), TempDir::new().unwrap());
        for entry in WalkDir::new(&source).min_depth(1).into_iter().map(Result::unwrap) {
            let destination = directory.path().join(entry.path().strip_prefix(&source).unwrap());
            if entry.file_type().is_dir() {
                fs::create_dir(destination).unwrap();
            } else {
                fs::copy(entry.path(), destination).unwrap();
            }
        }
        Workspace(directory)
    }

    pub fn with_empty_sandbox() -> Workspace {
        let workspace = Workspace::with_recorded_sandbox();
        fs::remove_dir_all(workspace.get_sandbox_path()).unwrap();
        workspace
    }

    pub fn get_sandbox_path(&self) -> PathBuf {
        self.0.path().join("sandbox")
    }

    pub fn build_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ecs-roll"));
        command.args(["--sandbox=sandbox", "-o", "json"]).args(shlex::split(arguments).unwrap());
        command.env_clear().env("HOME", self.0.path()).env("AWS_EC2_METADATA_DISABLED", "true");
        command.current_dir(&self.0).stdin(Stdio::null());
        command
    }

    /// Returns `exitCode`, the JSON documents of `stdout`, and the text of `stderr`.
    pub fn run_command(&self, arguments: &str) -> Value {
        let output = self.build_command(arguments).output().unwrap();
        json!({
            "command": arguments,
            "exitCode": output.status.code(),
            "stdout": parse_documents::<Value>(&output.stdout),
            "stderr": String::from_utf8_lossy(&output.stderr),
        })
    }

    /// Runs the commands of a fixture in order, and compares each result with the recorded one.
    pub fn replay_commands(&self, fixture_path: &str, comparison: Comparison) {
        for (index, recorded_command) in read_fixture::<Value>(fixture_path).iter().enumerate() {
            let arguments = recorded_command["command"].as_str().unwrap();
            let context = format!("{fixture_path}:{}: ecs-roll {arguments}", index + 1);
            assert_preserved(recorded_command, &self.run_command(arguments), comparison, &context);
        }
    }
}
