use ecs_roll::commands::{OneOffOptions, OneOffOutcome, run_one_off_task};
use ecs_roll::model::{ApiOperation, Call, Diagnostic, DiagnosticKind, ServiceSpec, seconds};
use ecs_roll::rollout::ServiceRecord;
use ecs_roll::sim::{InjectedFault, Pid, Simulation};
use serde_json::json;

use super::{
    CommandOutput, apply_service, build_container, build_service, create_simulation,
    get_containers_mut, run_command_with_hook,
};

struct DeployedService {
    simulation: Simulation,
    record: ServiceRecord,
}

impl DeployedService {
    fn new(spec: &ServiceSpec) -> DeployedService {
        let mut simulation = create_simulation(1, std::slice::from_ref(spec));
        let record = apply_service(&mut simulation, spec);
        simulation.account.reset_stats();
        DeployedService { simulation, record }
    }

    fn from_default_spec() -> DeployedService {
        DeployedService::new(&build_service("web", |_| {}))
    }

    fn run_task(
        &mut self,
        container: Option<&str>,
        command_line: &str,
    ) -> CommandOutput<Result<OneOffOutcome, Diagnostic>> {
        self.run_task_with_hook(container, command_line, |_, _| {})
    }

    fn run_task_with_hook(
        &mut self,
        container: Option<&str>,
        command_line: &str,
        on_start: impl FnOnce(&mut Simulation, Pid),
    ) -> CommandOutput<Result<OneOffOutcome, Diagnostic>> {
        let command = command_line.split_whitespace().map(Into::into).collect();
        let options = OneOffOptions { container: container.map(Into::into), command };
        let record = self.record.clone();
        run_command_with_hook(
            &mut self.simulation,
            async move |cx| run_one_off_task(cx, &record, &options).await,
            on_start,
        )
    }
}

fn get_exit_code(output: &CommandOutput<Result<OneOffOutcome, Diagnostic>>) -> i32 {
    match output.result {
        Ok(OneOffOutcome::Exited { exit_code, .. }) => exit_code,
        ref result => panic!("{result:?}"),
    }
}

fn interrupt_after_five_seconds(simulation: &mut Simulation, pid: Pid) {
    simulation.run_for(seconds(5));
    simulation.interrupt_process(pid);
}

#[test]
fn launches_one_task_and_returns_logs_and_exit_code_despite_lost_responses() {
    let mut service = DeployedService::from_default_spec();
    service.simulation.account.inject_fault(
        InjectedFault::LostReply.for_operation(ApiOperation::RunTask).with_max_count(3),
    );
    let output = service.run_task(None, "exit 42");
    assert_eq!(
        (get_exit_code(&output), service.simulation.account.get_stats().launched_task_count),
        (42, 1)
    );
    assert_eq!(output.log_lines, ["running exit 42", "error: the command exited with code 42"]);
}

#[test]
fn uses_live_settings_of_native_service() {
    let mut service =
        DeployedService::new(&build_service("web", |spec| spec["scheduler"] = json!("native")));
    let settings = json!({"enableExecuteCommand": true, "propagateTags": "SERVICE"});
    service.simulation.account.update_service_externally(&service.record.key, settings).unwrap();
    service.simulation.record_calls();
    assert_eq!(get_exit_code(&service.run_task(None, "true")), 0);
    let request =
        service.simulation.get_recorded_calls().iter().find_map(
            |recorded_call| match &recorded_call.call {
                Call::RunTask(request) => Some(request),
                _ => None,
            },
        );
    assert_eq!(request.unwrap().extra_fields["enableExecuteCommand"], true);
}

#[test]
fn stops_task_after_command_in_sidecar_exits() {
    let mut service = DeployedService::new(&build_service("web", |spec| {
        let mut sidecar = build_container("tools", "tools:1");
        sidecar["essential"] = json!(false);
        get_containers_mut(spec).push(sidecar);
    }));
    assert_eq!(get_exit_code(&service.run_task(Some("tools"), "exit 3")), 3);
    assert_eq!(service.simulation.account.list_alive_tasks().len(), 2);
}

#[test]
fn warns_and_returns_exit_code_when_log_read_fails() {
    for fault in [InjectedFault::Denied, InjectedFault::ServerError] {
        let mut service = DeployedService::from_default_spec();
        service.simulation.account.inject_fault(fault.for_operation(ApiOperation::FilterLogEvents));
        let output = service.run_task(None, "exit 5");
        assert_eq!((get_exit_code(&output), output.warnings.len()), (5, 1), "{fault:?}");
    }
}

#[test]
fn leaves_task_running_and_prints_stop_command_on_interrupt() {
    let mut service = DeployedService::from_default_spec();
    let output = service.run_task_with_hook(None, "sleep 600", interrupt_after_five_seconds);
    let Ok(OneOffOutcome::Interrupted { task: Some(task) }) = output.result else { panic!() };
    assert!(service.simulation.account.get_task(&task).unwrap().is_running());
    let expected_command =
        format!("aws ecs stop-task --region us-east-1 --cluster prod --task {task}");
    assert!(output.warnings[0].hint.as_ref().unwrap().contains(&expected_command));
}

#[test]
fn prints_lookup_command_when_interrupted_before_run_task_response() {
    let mut service = DeployedService::from_default_spec();
    service
        .simulation
        .account
        .inject_fault(InjectedFault::LostReply.for_operation(ApiOperation::RunTask));
    let output = service.run_task_with_hook(None, "sleep 600", interrupt_after_five_seconds);
    assert_eq!(output.result, Ok(OneOffOutcome::Interrupted { task: None }));
    assert!(output.warnings[0].hint.as_ref().unwrap().contains("--started-by ecs-roll-run/web"));
}

#[test]
fn rejects_unknown_container_or_empty_command_without_writes() {
    let mut service = DeployedService::from_default_spec();
    for output in [service.run_task(Some("ap"), "true"), service.run_task(None, "")] {
        assert_eq!(output.result.unwrap_err().kind, DiagnosticKind::InvalidInput);
    }
    assert_eq!(service.simulation.account.get_stats().count_writes(), 0);
}
