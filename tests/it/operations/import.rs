use std::fs;

use ecs_roll::commands::{ImportResult, import_services};
use ecs_roll::ecs_schema::{compute_field_drift, extract_live_fields, hash_definition};
use ecs_roll::manifest::{LoadOptions, load_manifests};
use ecs_roll::model::{ApiOperation, Diagnostic, DiagnosticKind, ServiceSpec};
use ecs_roll::sim::{InjectedFault, Simulation};
use serde_json::json;

use super::{build_service, create_simulation, run_command};

fn build_native_service(name: &str) -> ServiceSpec {
    build_service(name, |spec| spec["scheduler"] = json!("native"))
}

fn deploy_services(specs: &[ServiceSpec]) -> Simulation {
    let mut simulation = create_simulation(1, specs);
    for spec in specs {
        simulation.account.deploy_service_externally(spec).unwrap();
    }
    simulation
}

fn run_import(
    simulation: &mut Simulation,
    cluster: &'static str,
) -> Result<ImportResult, Diagnostic> {
    run_command(simulation, async move |cx| import_services(cx, &cluster.into()).await).result
}

#[test]
fn exports_loadable_manifests_without_drift_for_large_cluster() {
    let specs: Vec<_> =
        (0..123).map(|index| build_native_service(&format!("s{index:03}"))).collect();
    let mut simulation = deploy_services(&specs);
    let import = run_import(&mut simulation, "prod").unwrap();
    let stats = simulation.account.get_stats();
    assert_eq!((stats.count_writes(), stats.count_throttles()), (0, 0));
    assert_eq!(stats.count_calls_to(ApiOperation::DescribeServices), 13);

    let directory = tempfile::tempdir().unwrap();
    for file in import.services.iter().flat_map(|(_, export)| &export.files) {
        assert_eq!(file.has_environment, file.text.contains("hunter2"));
        fs::write(directory.path().join(&file.name), &file.text).unwrap();
    }
    let options = LoadOptions { paths: vec![directory.path().into()], ..LoadOptions::default() };
    let loaded_specs = load_manifests(&options).unwrap().services;
    assert_eq!(loaded_specs.len(), specs.len());
    for (loaded_spec, spec) in loaded_specs.iter().zip(&specs) {
        let live_service = simulation.account.get_ecs_service(&spec.key).unwrap();
        assert_eq!(
            compute_field_drift(&extract_live_fields(&live_service), &loaded_spec.fields),
            []
        );
        assert_eq!(
            hash_definition(&loaded_spec.task_definition),
            hash_definition(&spec.task_definition)
        );
    }
}

#[test]
fn skips_services_with_other_deployment_controller_and_gives_reason() {
    let build_with_controller = |name, controller| {
        let mut spec = build_native_service(name);
        spec.fields.other_fields.insert("deploymentController".into(), json!({"type": controller}));
        spec
    };
    let specs = [
        build_with_controller("blue", "CODE_DEPLOY"),
        build_with_controller("sets", "EXTERNAL"),
        build_native_service("web"),
    ];
    let import = run_import(&mut deploy_services(&specs), "prod").unwrap();
    assert_eq!(import.services.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["web"]);
    let [code_deploy_service, external_service] = &import.skipped_services[..] else {
        panic!("{:?}", import.skipped_services)
    };
    assert!(
        code_deploy_service.name.as_str() == "blue"
            && code_deploy_service.reason.contains("CodeDeploy")
    );
    assert!(
        external_service.name.as_str() == "sets" && external_service.reason.contains("EXTERNAL")
    );
}

#[test]
fn fails_on_unknown_cluster_or_denied_read() {
    let mut simulation = deploy_services(&[build_native_service("web")]);
    assert_eq!(
        run_import(&mut simulation, "prd").err().unwrap().kind,
        DiagnosticKind::InvalidInput
    );
    simulation
        .account
        .inject_fault(InjectedFault::Denied.for_operation(ApiOperation::DescribeTaskDefinition));
    assert_eq!(run_import(&mut simulation, "prod").err().unwrap().kind, DiagnosticKind::Denied);
}
