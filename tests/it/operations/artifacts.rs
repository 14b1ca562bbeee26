use ecs_roll::commands::{check_artifacts, verify_identity};
use ecs_roll::model::{ApiOperation, Diagnostic, DiagnosticKind, ServiceSpec, seconds};
use ecs_roll::sim::{InjectedFault, Simulation};
use serde_json::json;

use super::{CommandOutput, build_service, create_simulation, get_containers_mut, run_command};

const ECR_REGISTRY: &str = "123456789012.dkr.ecr.us-east-1.amazonaws.com";

/// The simulator does not provision an `image` or `log_group` whose name contains `missing`.
fn build_service_with_artifacts(
    name: &str,
    image: &str,
    log_group: &str,
    options: &[(&str, &str)],
) -> ServiceSpec {
    build_service(name, |spec| {
        let container = &mut get_containers_mut(spec)[0];
        container["image"] = json!(format!("{ECR_REGISTRY}/{image}"));
        for (option, value) in [("awslogs-group", log_group)].iter().chain(options) {
            container["logConfiguration"]["options"][option] = json!(value);
        }
    })
}

fn run_artifact_check(
    simulation: &mut Simulation,
    specs: Vec<ServiceSpec>,
) -> CommandOutput<Vec<Diagnostic>> {
    run_command(simulation, async move |cx| {
        check_artifacts(cx, &verify_identity(cx).await.unwrap(), &specs.iter().collect::<Vec<_>>())
            .await
    })
}

fn build_services_with_missing_artifacts() -> Vec<ServiceSpec> {
    let build_spec = |index| {
        build_service_with_artifacts(
            &format!("s{index}"),
            &format!("missing:{index}"),
            &format!("/missing/{index}"),
            &[],
        )
    };
    (0..60).map(build_spec).collect()
}

#[test]
fn confirms_log_groups_of_many_services_by_listing_pages() {
    let build_spec = |index| {
        build_service_with_artifacts(&format!("s{index}"), "app:1", &format!("/ecs/s{index}"), &[])
    };
    let mut specs: Vec<_> = (0..120).map(build_spec).collect();
    specs.push(build_service_with_artifacts("missing-group", "app:1", "/ecs/missing", &[]));
    let mut simulation = create_simulation(1, &specs);
    assert_eq!(run_artifact_check(&mut simulation, specs).result.len(), 1);
    assert_eq!(simulation.account.get_stats().count_calls_to(ApiOperation::DescribeLogGroups), 4);
}

#[test]
fn reports_missing_image_and_log_group_once_without_log_group_name() {
    let specs = vec![
        build_service_with_artifacts("api", "app:missing", "/missing/secret", &[]),
        build_service_with_artifacts("web", "app:missing", "/missing/secret", &[]),
        build_service_with_artifacts("valid", "app:1", "/existing", &[]),
    ];
    let mut simulation = create_simulation(1, &specs);
    let diagnostics = run_artifact_check(&mut simulation, specs).result;
    assert!(
        diagnostics.iter().all(|diagnostic| diagnostic.kind == DiagnosticKind::InvalidInput
            && diagnostic.hint.is_some())
    );
    let container_list = "container app of prod/api, container app of prod/web";
    assert_eq!(
        diagnostics.iter().map(Diagnostic::to_string).collect::<Vec<_>>(),
        [
            format!("this account's ECR has no image app:missing, required by {container_list}"),
            format!("the log group of {container_list} does not exist in us-east-1"),
        ]
    );
    let stats = simulation.account.get_stats();
    assert_eq!(
        [ApiOperation::DescribeImages, ApiOperation::DescribeLogGroups]
            .map(|operation| stats.count_calls_to(operation)),
        [2, 2]
    );
}

#[test]
fn skips_log_group_that_is_auto_created_or_in_another_region() {
    let specs = vec![
        build_service_with_artifacts(
            "a",
            "app:1",
            "/missing/a",
            &[("awslogs-create-group", "true")],
        ),
        build_service_with_artifacts(
            "b",
            "app:1",
            "/missing/b",
            &[("awslogs-region", "eu-west-1")],
        ),
    ];
    assert_eq!(run_artifact_check(&mut create_simulation(1, &specs), specs).result, []);
}

#[test]
fn skips_failing_check_within_five_seconds_with_one_note() {
    let specs = build_services_with_missing_artifacts();
    for fault in [
        InjectedFault::Denied,
        InjectedFault::Throttle,
        InjectedFault::ServerError,
        InjectedFault::LostRequest,
    ] {
        let mut simulation = create_simulation(1, &specs);
        simulation.account.inject_fault(fault.for_operation(ApiOperation::DescribeImages));
        simulation.account.inject_fault(fault.for_operation(ApiOperation::DescribeLogGroups));
        let output = run_artifact_check(&mut simulation, specs.clone());
        assert_eq!((output.result, output.notes.len()), (vec![], 2), "{fault:?}");
        assert!(output.notes.iter().all(|note| note.starts_with("skipped the check of 60 of 60")));
        assert!(output.elapsed < seconds(5), "{fault:?}: {:?}", output.elapsed);
    }
}

#[test]
fn checks_60_services_without_throttling() {
    let mut simulation = create_simulation(1, &build_services_with_missing_artifacts());
    let output = run_artifact_check(&mut simulation, build_services_with_missing_artifacts());
    assert_eq!((output.result.len(), output.notes.len()), (120, 0));
    assert_eq!(simulation.account.get_stats().count_throttles(), 0);
}
