use ecs_roll::commands::{LogQuery, read_last_lines, stream_logs};
use ecs_roll::model::{
    ApiOperation, Diagnostic, DiagnosticKind, FailedContainer, ServiceSpec, TaskId, seconds,
};
use ecs_roll::rollout::ServiceRecord;
use ecs_roll::sim::{InjectedFault, Simulation};
use itertools::Itertools;
use serde_json::json;

use super::{
    CommandOutput, apply_service, build_container, build_service, create_simulation,
    get_containers_mut, run_command, run_command_with_hook,
};

const SCHEDULERS: [&str; 2] = ["direct", "native"];

fn build_release(name: &str, scheduler: &str, image: &str) -> ServiceSpec {
    build_service(name, |spec| {
        spec["scheduler"] = json!(scheduler);
        get_containers_mut(spec)[0]["image"] = json!(image);
    })
}

fn deploy_service(spec: &ServiceSpec) -> (Simulation, ServiceRecord) {
    let mut simulation = create_simulation(1, std::slice::from_ref(spec));
    let record = apply_service(&mut simulation, spec);
    (simulation, record)
}

fn read_logs(
    simulation: &mut Simulation,
    record: &ServiceRecord,
    query: LogQuery,
) -> CommandOutput<Result<(), Diagnostic>> {
    let record = record.clone();
    run_command(simulation, async move |cx| stream_logs(cx, &record, &query).await)
}

fn build_revision_query(number: u32) -> LogQuery {
    LogQuery { revision: Some(number), ..LogQuery::default() }
}

fn list_task_ids(simulation: &Simulation) -> Vec<TaskId> {
    simulation.account.list_alive_tasks().iter().map(|task| task.id.clone()).collect()
}

#[test]
fn excludes_other_service_with_same_family_log_group_and_prefix() {
    for (scheduler, other_scheduler) in SCHEDULERS.into_iter().cartesian_product(SCHEDULERS) {
        let (mut simulation, record) = deploy_service(&build_release("web", scheduler, "web:1"));
        apply_service(&mut simulation, &build_release("web-2", other_scheduler, "other:1"));
        apply_service(&mut simulation, &build_release("web-2", other_scheduler, "other:2"));
        let query = LogQuery { since: Some(seconds(3600)), ..LogQuery::default() };
        assert_eq!(
            read_logs(&mut simulation, &record, query).log_lines,
            ["starting web:1"; 2],
            "{scheduler} {other_scheduler}"
        );
    }
}

#[test]
fn reads_logs_of_rolled_back_revision_after_one_day() {
    for scheduler in SCHEDULERS {
        let (mut simulation, _) = deploy_service(&build_release("web", scheduler, "web:1"));
        let record = apply_service(&mut simulation, &build_release("web", scheduler, "web:crash"));
        for delay_seconds in [1800, 86_400] {
            simulation.run_for(seconds(delay_seconds));
            let lines = read_logs(&mut simulation, &record, build_revision_query(2)).log_lines;
            // Tasks launched after the digest is pinned log their image as `IMAGE@DIGEST`.
            let distinct_lines =
                lines.iter().filter_map(|line| line.split('@').next()).unique().collect_vec();
            assert_eq!(
                distinct_lines,
                ["starting web:crash", "error: simulated crash"],
                "{scheduler} {delay_seconds}"
            );
        }
    }
}

#[test]
fn includes_failed_pre_deploy_task_in_revision_logs() {
    let (mut simulation, _) = deploy_service(&build_release("web", "direct", "web:1"));
    let spec_with_pre_deploy = build_service("web", |spec| {
        get_containers_mut(spec)[0]["image"] = json!("web:2");
        spec["preDeploy"] = json!([{"name": "migrate", "command": ["false"]}]);
    });
    let record = apply_service(&mut simulation, &spec_with_pre_deploy);
    let lines = read_logs(&mut simulation, &record, build_revision_query(2)).log_lines;
    assert_eq!(lines, ["running false", "error: the command exited with code 1"]);
}

#[test]
fn merges_250_paginated_streams_in_timestamp_order() {
    let (mut simulation, record) =
        deploy_service(&build_service("web", |spec| spec["replicas"] = json!(250)));
    simulation.run_for(seconds(300));
    let expected_lines = (0..5000).map(|index| format!("line {index}")).collect_vec();
    for (line, task) in expected_lines.iter().zip(list_task_ids(&simulation).iter().cycle()) {
        simulation.account.advance_time(seconds(1) / 100);
        simulation.account.write_log(task, "app", line);
    }
    let query = LogQuery { since: Some(seconds(120)), ..LogQuery::default() };
    assert_eq!(read_logs(&mut simulation, &record, query).log_lines, expected_lines);
    assert_eq!(simulation.account.get_stats().throttles.get(&ApiOperation::FilterLogEvents), None);
}

#[test]
fn follows_each_line_once_across_rollout_until_interrupted() {
    for scheduler in SCHEDULERS {
        let (mut simulation, record) = deploy_service(&build_release("web", scheduler, "web:1"));
        simulation.account.inject_fault(
            InjectedFault::ServerError
                .for_operation(ApiOperation::FilterLogEvents)
                .with_probability(0.2),
        );
        let query = LogQuery { follow: true, ..LogQuery::default() };
        let follow_logs = async move |cx: &_| stream_logs(cx, &record, &query).await;
        let output = run_command_with_hook(&mut simulation, follow_logs, |simulation, pid| {
            simulation.run_for(seconds(5));
            apply_service(simulation, &build_release("web", scheduler, "web:2"));
            for task in list_task_ids(simulation).iter().cycle().take(6) {
                simulation.account.write_log(task, "app", "tick");
                simulation.run_for(seconds(7));
            }
            simulation.interrupt_process(pid);
        });
        let line_counts = output.log_lines.into_iter().dedup_with_count().collect_vec();
        let expected_counts = [(2, "starting web:1"), (2, "starting web:2"), (6, "tick")];
        assert_eq!(
            line_counts,
            expected_counts.map(|(line_count, line)| (line_count, line.to_owned())),
            "{scheduler}"
        );
        assert_eq!(output.result, Ok(()));
    }
}

#[test]
fn emits_note_for_unsupported_log_driver_and_fails_if_container_is_selected() {
    let (mut simulation, record) = deploy_service(&build_service("web", |spec| {
        let log_configuration =
            json!({"logDriver": "splunk", "options": {"splunk-token": "hunter2"}});
        get_containers_mut(spec).push(build_container("proxy", "proxy:1"));
        get_containers_mut(spec)
            .push(json!({"name": "agent", "image": "a:1", "logConfiguration": log_configuration}));
    }));
    let mut read_container_logs = |name: Option<&str>| {
        read_logs(
            &mut simulation,
            &record,
            LogQuery { container: name.map(Into::into), ..LogQuery::default() },
        )
    };
    let output = read_container_logs(None);
    assert_eq!(output.log_lines.len(), 4);
    assert_eq!(output.notes, ["logs not shown: container agent logs with splunk, not awslogs"]);
    assert_eq!(read_container_logs(Some("proxy")).log_lines, ["starting proxy:1"; 2]);
    assert!(read_container_logs(Some("agent")).result.unwrap_err().message.contains("not awslogs"));
    assert_eq!(
        read_container_logs(Some("ap")).result.unwrap_err().kind,
        DiagnosticKind::InvalidInput
    );
}

#[test]
fn explains_empty_result_and_unknown_revision() {
    let (mut simulation, record) = deploy_service(&build_release("web", "direct", "web:1"));
    simulation.run_for(seconds(3600));
    assert!(
        read_logs(&mut simulation, &record, LogQuery::default()).notes[0]
            .starts_with("no log lines since")
    );
    let diagnostic =
        read_logs(&mut simulation, &record, build_revision_query(9)).result.unwrap_err();
    assert_eq!(
        diagnostic,
        Diagnostic::from_invalid_input("prod/web has no revision 9")
            .with_hint("recorded revisions: 1")
    );
}

#[test]
fn returns_last_20_lines_with_environment_values_masked() {
    let (mut simulation, record) = deploy_service(&build_release("web", "direct", "web:1"));
    let task = list_task_ids(&simulation).remove(0);
    for index in 0..30 {
        simulation.account.write_log(&task, "app", &format!("{index}: bad password hunter2"));
    }
    let mut read_task_lines = |task| {
        let definition = record.revisions[0].definition.clone();
        let failed_container = FailedContainer { task, container: "app".into(), definition };
        run_command(&mut simulation, async move |cx| read_last_lines(cx, &failed_container).await)
            .result
            .unwrap()
    };
    assert_eq!(
        read_task_lines(task),
        (10..30).map(|index| format!("{index}: bad password ***")).collect_vec()
    );
    assert_eq!(read_task_lines("never-started".into()), [""; 0]);
}
