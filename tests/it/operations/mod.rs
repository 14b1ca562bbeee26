//! Simulator tests of artifact checks, limits, import, notifications, logs and one-off tasks.

mod artifacts;
mod import;
mod limits;
mod logs;
mod notifications;
mod one_off;
mod quotas;
mod run;
mod throttled;

use std::time::Duration;

use ecs_roll::commands::{ApplyRequest, WaitOptions, apply_manifests, find_service};
use ecs_roll::executor::Context;
use ecs_roll::manifest::parse_manifests;
use ecs_roll::model::{AccountSpec, Diagnostic, Event, ServiceSpec};
use ecs_roll::rollout::ServiceRecord;
use ecs_roll::sim::{Account, Pid, Simulation, Timings};
use serde_json::{Value, json};

/// Builds a container definition. All of them share one log group and one stream prefix.
fn build_container(name: &str, image: &str) -> Value {
    json!({
        "name": name,
        "image": image,
        "environment": [{"name": "PASSWORD", "value": "hunter2"}],
        "logConfiguration": {
            "logDriver": "awslogs",
            "options": {
                "awslogs-group": "/shared/group",
                "awslogs-stream-prefix": "shared-prefix",
                "awslogs-region": "us-east-1",
            },
        },
    })
}

/// Builds a service with two Fargate replicas in `prod`, after `edit_spec` modifies its `spec`.
fn build_service(name: &str, edit_spec: impl FnOnce(&mut Value)) -> ServiceSpec {
    let mut spec = json!({
        "scheduler": "direct",
        "cluster": "prod",
        "replicas": 2,
        "launchType": "FARGATE",
        "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["subnet-a"]}},
        "taskDefinition": {
            "family": "shared",
            "networkMode": "awsvpc",
            "requiresCompatibilities": ["FARGATE"],
            "executionRoleArn": "arn:aws:iam::123456789012:role/execution",
            "cpu": "1024",
            "memory": "2048",
            "containerDefinitions": [build_container("app", &format!("{name}:1"))],
        },
    });
    edit_spec(&mut spec);
    let manifest = json!({
        "apiVersion": "ecs-roll/v1", "kind": "Service", "metadata": {"name": name}, "spec": spec,
    });
    parse_manifests(&manifest.to_string()).unwrap().services.remove(0)
}

fn get_containers_mut(spec: &mut Value) -> &mut Vec<Value> {
    spec["taskDefinition"]["containerDefinitions"].as_array_mut().unwrap()
}

fn create_simulation(seed: u64, specs: &[ServiceSpec]) -> Simulation {
    let mut account = Account::new(seed).with_timings(Timings::quick());
    account.provision_resources(specs, &AccountSpec::default());
    Simulation::new(account)
}

/// Applies `spec`, and returns its record after the rollout finishes with any outcome.
fn apply_service(simulation: &mut Simulation, spec: &ServiceSpec) -> ServiceRecord {
    let (name, services) = (spec.key.to_string(), vec![spec.clone()]);
    let request = ApplyRequest { services, ..ApplyRequest::default() };
    simulation
        .run_process(|cx| apply_manifests(cx, request, WaitOptions::default()))
        .expect("apply should exit")
        .unwrap();
    run_command(simulation, async move |cx| find_service(cx, &name, &[]).await).result.unwrap()
}

/// The return value, duration and emitted events of a command.
struct CommandOutput<T> {
    result: T,
    elapsed: Duration,
    notes: Vec<String>,
    warnings: Vec<Diagnostic>,
    log_lines: Vec<String>,
}

fn collect_output<T>(
    simulation: &Simulation,
    pid: Pid,
    result: T,
    elapsed: Duration,
) -> CommandOutput<T> {
    let mut output =
        CommandOutput { result, elapsed, notes: vec![], warnings: vec![], log_lines: vec![] };
    for (_, event) in simulation.get_events(pid) {
        match event.clone() {
            Event::Note { text, .. } => output.notes.push(text),
            Event::Warning { diagnostic, .. } => output.warnings.push(diagnostic),
            Event::Log { line, .. } => output.log_lines.push(line),
            _ => {}
        }
    }
    output
}

fn run_command<T: 'static>(
    simulation: &mut Simulation,
    command: impl AsyncFnOnce(&Context) -> T + 'static,
) -> CommandOutput<T> {
    run_command_with_hook(simulation, command, |_, _| {})
}

/// Starts `command`, calls `on_start`, which may advance or modify `simulation`, and then
/// waits for the command to exit.
fn run_command_with_hook<T: 'static>(
    simulation: &mut Simulation,
    command: impl AsyncFnOnce(&Context) -> T + 'static,
    on_start: impl FnOnce(&mut Simulation, Pid),
) -> CommandOutput<T> {
    let started_at = simulation.now();
    let process = simulation.start_process(|cx| async move { command(&cx).await });
    on_start(simulation, process.pid);
    let result = simulation.wait_for_exit(&process).expect("the command should exit");
    collect_output(simulation, process.pid, result, simulation.now() - started_at)
}
