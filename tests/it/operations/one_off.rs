use ecs_roll::controller::one_off::{
    build_run_task_request, launch_one_off_task, wait_for_exit_code,
};
use ecs_roll::model::api::{RegisterTaskDefinition, RunTask};
use ecs_roll::model::{
    ApiOperation, Capacity, Diagnostic, LaunchType, Limit, ServiceFields, ServiceSpec, seconds,
};
use ecs_roll::planner::select_one_off_capacity;
use ecs_roll::rollout::{LaunchIntent, Revision};
use ecs_roll::sim::{InjectedFault, Pid, Simulation};
use serde_json::{Value, json};

use super::{
    CommandOutput, build_service, create_simulation, get_containers_mut, run_command,
    run_command_with_hook,
};

fn build_request(
    spec: &ServiceSpec,
    definition: &str,
    subnet: Option<&str>,
    command_line: &str,
) -> RunTask {
    let revision = Revision {
        id: "abc".into(),
        number: 1,
        restart_count: 0,
        definition: definition.into(),
        definition_hash: String::new(),
        definition_summary: spec.task_definition.to_summary(),
        fields: spec.fields.clone(),
        digests: Default::default(),
        pinned_definition: None,
        replaced_definition: None,
        completed_pre_deploy_names: vec![],
        unknown_fields: Default::default(),
    };
    let launch_intent = LaunchIntent {
        token: "token".into(),
        revision: revision.id.clone(),
        definition: definition.into(),
        count: 1,
        capacity: Capacity::LaunchType(LaunchType::Fargate),
        subnet: subnet.map(Into::into),
        replicas: 1,
    };
    let command = (!command_line.is_empty()).then(|| ("app".into(), vec![command_line.to_owned()]));
    build_run_task_request(&spec.key, &revision, &launch_intent, command)
}

fn launch_tasks_and_wait(
    simulation: &mut Simulation,
    spec: &ServiceSpec,
    command_line: &str,
    on_start: impl FnOnce(&mut Simulation, Pid),
) -> CommandOutput<Result<i32, Diagnostic>> {
    let definition = spec.task_definition.clone();
    let arn = simulation.account.send_request(RegisterTaskDefinition { definition }).unwrap().arn;
    let request = build_request(spec, &arn, None, command_line);
    let command = async move |cx: &_| {
        let task = launch_one_off_task(cx, request).await?;
        wait_for_exit_code(cx, &"prod".into(), &task, &"app".into()).await
    };
    run_command_with_hook(simulation, command, on_start)
}

fn build_web_service() -> ServiceSpec {
    build_service("web", |_| {})
}

fn parse_service_fields(document: Value) -> ServiceFields {
    serde_json::from_value(document).unwrap()
}

#[test]
fn sets_distinct_started_by_and_group_for_service_and_one_off_tasks() {
    let (task, one_off_task) = (
        build_request(&build_web_service(), "d", None, ""),
        build_request(&build_web_service(), "d", None, "true"),
    );
    assert_eq!([task.started_by, task.group], ["ecs-roll/web", "ecs-roll:web:abc"]);
    assert_eq!(
        [one_off_task.started_by, one_off_task.group],
        ["ecs-roll-run/web", "ecs-roll-run:web"]
    );
}

#[test]
fn keeps_only_run_task_fields_and_subnet_of_launch_intent() {
    let fields = parse_service_fields(json!({
        "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["a", "b"], "securityGroups": ["sg"]}},
        "platformVersion": "1.4.0", "propagateTags": "SERVICE", "tags": [],
        "deploymentConfiguration": {"maximumPercent": 200}, "schedulingStrategy": "REPLICA",
        "volumeConfigurations": [{"managedEBSVolume": {"tagSpecifications": [{"propagateTags": "SERVICE"}]}}],
    }));
    let request = build_request(&ServiceSpec { fields, ..build_web_service() }, "d", Some("b"), "");
    assert_eq!(json!(request.network), json!({"subnets": ["b"], "securityGroups": ["sg"]}));
    assert_eq!(
        json!(request.extra_fields),
        json!({
            "platformVersion": "1.4.0",
            "volumeConfigurations": [{"managedEBSVolume": {"tagSpecifications": [{}]}}],
        })
    );
}

#[test]
fn selects_spot_only_if_service_has_no_on_demand_weight() {
    let build_mixed_strategy = |on_demand_weight: u32| {
        parse_service_fields(json!({"capacityProviderStrategy": [
            {"capacityProvider": "FARGATE", "weight": on_demand_weight},
            {"capacityProvider": "FARGATE_SPOT", "weight": 9},
        ]}))
    };
    let select_capacity = |fields: &ServiceFields, default_strategy| {
        select_one_off_capacity(fields, default_strategy).to_string()
    };
    let (empty_fields, cluster_default) = (ServiceFields::default(), build_mixed_strategy(1));
    assert_eq!(select_capacity(&build_mixed_strategy(1), &[]), "FARGATE");
    assert_eq!(select_capacity(&build_mixed_strategy(0), &[]), "FARGATE_SPOT");
    assert_eq!(
        select_capacity(&empty_fields, cluster_default.get_capacity_provider_strategy()),
        "FARGATE"
    );
    assert_eq!(select_capacity(&empty_fields, &[]), "EC2");
}

#[test]
fn launches_one_task_and_returns_exit_code_under_injected_faults() {
    let spec = build_web_service();
    for seed in 0..30 {
        let mut simulation = create_simulation(seed, std::slice::from_ref(&spec));
        simulation.account.inject_fault(
            InjectedFault::LostReply.for_operation(ApiOperation::RunTask).with_max_count(2),
        );
        for fault in
            [InjectedFault::LostRequest, InjectedFault::ServerError, InjectedFault::Throttle]
        {
            simulation
                .account
                .inject_fault(fault.for_operation(ApiOperation::RunTask).with_probability(0.2));
            simulation.account.inject_fault(
                fault.for_operation(ApiOperation::DescribeTasks).with_probability(0.3),
            );
        }
        simulation.account.inject_fault(InjectedFault::StaleRead.with_probability(0.5));
        let output = launch_tasks_and_wait(&mut simulation, &spec, "exit 7", |_, _| {});
        assert_eq!(
            (output.result, simulation.account.get_stats().launched_task_count),
            (Ok(7), 1),
            "seed {seed}"
        );
    }
}

#[test]
fn returns_exit_code_after_long_describe_tasks_outage() {
    let mut simulation = create_simulation(1, &[build_web_service()]);
    simulation
        .account
        .inject_fault(InjectedFault::ServerError.for_operation(ApiOperation::DescribeTasks));
    let output = launch_tasks_and_wait(
        &mut simulation,
        &build_web_service(),
        "sleep 30",
        |simulation, _| {
            simulation.run_for(seconds(900));
            simulation.account.clear_faults();
        },
    );
    assert_eq!(output.result, Ok(0));
}

#[test]
fn reports_ecs_reason_for_start_failure_or_rejected_launch() {
    let spec = build_service("web", |spec| get_containers_mut(spec)[0]["image"] = json!("nopull"));
    let mut simulation = create_simulation(1, &[build_web_service()]);
    let message = launch_tasks_and_wait(&mut simulation, &spec, "true", |_, _| {})
        .result
        .unwrap_err()
        .message;
    assert!(message.contains("failed to start") && message.contains("CannotPull"), "{message}");

    let mut simulation = create_simulation(1, &[build_web_service()]);
    simulation.account.set_quota(Limit::FargateVcpus, 0);
    let message = launch_tasks_and_wait(&mut simulation, &spec, "true", |_, _| {})
        .result
        .unwrap_err()
        .message;
    assert!(message.contains("did not launch") && message.contains("vCPUs"), "{message}");
}

#[test]
fn does_not_report_success_for_externally_stopped_task() {
    let mut simulation = create_simulation(1, &[build_web_service()]);
    let output = launch_tasks_and_wait(
        &mut simulation,
        &build_web_service(),
        "sleep 600",
        |simulation, _| {
            simulation.run_for(seconds(20));
            let task = simulation.account.list_alive_tasks()[0].id.clone();
            simulation.account.stop_task_externally(&task);
        },
    );
    assert_ne!(output.result, Ok(0));
}

#[test]
fn times_out_after_five_minutes_when_task_is_not_found() {
    let output = run_command(&mut create_simulation(1, &[build_web_service()]), async |cx| {
        wait_for_exit_code(cx, &"prod".into(), &"0123".into(), &"app".into()).await
    });
    assert!(output.result.unwrap_err().message.contains("its result is unknown"));
    assert!((seconds(300)..seconds(305)).contains(&output.elapsed));
}
