//! `-o json` output and SNS messages.

use std::io::{BufRead, BufReader, pipe};
use std::process::Stdio;
use std::sync::mpsc::channel;
use std::time::Duration;
use std::{iter, thread};

use ecs_roll::sim::Sandbox;
use serde_json::{Value, json};

use super::comparison::{Comparison, assert_preserved, find_differences};
use super::fixtures::read_fixture;
use super::workspace::Workspace;

const TOPIC_ARN: &str = "arn:aws:sns:us-east-1:123456789012:releases.fifo";
/// Ends a failing test whose command never prints the expected line.
const LINE_TIMEOUT: Duration = Duration::from_secs(60);

/// Parses each body, and sorts by service, because only one service's messages are ordered.
fn normalize_messages(mut messages: Vec<Value>) -> Value {
    for message in &mut messages {
        message["body"] = serde_json::from_str(message["body"].as_str().unwrap()).unwrap();
    }
    messages.sort_by_key(|message| message["body"]["service"].to_string());
    messages.into()
}

#[test]
fn commands_print_recorded_json_and_publish_recorded_messages() {
    let workspace = Workspace::with_empty_sandbox();
    workspace.replay_commands("output/commands.jsonl", Comparison::IgnoreVolatile);

    let (_sandbox, account) = Sandbox::open(&workspace.get_sandbox_path()).unwrap();
    let published_messages = account.list_published_messages(TOPIC_ARN).into_iter();
    let published_messages = published_messages
        .map(|message| json!({"id": message.id, "group": message.group, "body": message.body}));
    assert_preserved(
        &normalize_messages(read_fixture("output/sns.jsonl")),
        &normalize_messages(published_messages.collect()),
        Comparison::IgnoreVolatile,
        "output/sns.jsonl",
    );
}

#[test]
fn long_running_commands_print_recorded_json_lines() {
    for recorded_stream in read_fixture::<Value>("output/streams.jsonl") {
        let workspace = Workspace::with_recorded_sandbox();
        let arguments = recorded_stream["command"].as_str().unwrap();
        let (reader, writer) = pipe().unwrap();
        let (stdout, stderr) = match recorded_stream["stream"].as_str() {
            Some("stdout") => (writer.into(), Stdio::null()),
            _ => (Stdio::null(), writer.into()),
        };
        let mut child =
            workspace.build_command(arguments).stdout(stdout).stderr(stderr).spawn().unwrap();
        let (sender, receiver) = channel();
        thread::spawn(move || {
            let mut lines = BufReader::new(reader).lines().map_while(Result::ok);
            lines.try_for_each(|line| sender.send(line))
        });

        let mut missing_lines = recorded_stream["lines"].as_array().unwrap().clone();
        let mut printed_lines = Vec::new();
        for line in iter::from_fn(|| receiver.recv_timeout(LINE_TIMEOUT).ok()) {
            let actual_line = serde_json::from_str(&line).unwrap_or(Value::Null);
            // Log lines may differ only in their free text, so each matches one recorded line, in order.
            if missing_lines.first().is_some_and(|expected_line| {
                find_differences(expected_line, &actual_line, Comparison::IgnoreVolatile, "")
                    .is_empty()
            }) {
                missing_lines.remove(0);
            }
            printed_lines.push(line);
            if missing_lines.is_empty() {
                break;
            }
        }
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(
            missing_lines.is_empty(),
            "ecs-roll {arguments} did not print {missing_lines:#?}; it printed {printed_lines:#?}"
        );
    }
}
