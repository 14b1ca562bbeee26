use ecs_roll::commands::{LimitReport, report_limits};
use ecs_roll::model::{
    AccountSpec, ApiOperation, Limit, LimitKind, LimitSource, LimitValue, Rate, ServiceSpec,
    Target, TargetGroup, TargetGroupArn, seconds,
};
use ecs_roll::sim::{InjectedFault, InstanceType, Simulation};
use serde_json::json;
use strum::IntoEnumIterator;

use super::{CommandOutput, build_service, create_simulation, get_containers_mut, run_command};

const CLOUD_MAP_SERVICE_ARN: &str =
    "arn:aws:servicediscovery:us-east-1:123456789012:service/srv-web";

fn format_target_group_arn(name: &str) -> TargetGroupArn {
    format!(
        "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/{name}/0123456789abcdef"
    )
    .into()
}

fn build_load_balanced_service(name: &str) -> ServiceSpec {
    build_service(name, |spec| {
        spec["scheduler"] = json!("native");
        get_containers_mut(spec)[0]["portMappings"] = json!([{"containerPort": 80}]);
        spec["loadBalancers"] = json!([{"targetGroupArn": format_target_group_arn(name), "containerName": "app", "containerPort": 80}]);
        spec["serviceRegistries"] = json!([{"registryArn": CLOUD_MAP_SERVICE_ARN}]);
    })
}

fn deploy_services(specs: &[ServiceSpec]) -> Simulation {
    let mut simulation = create_simulation(1, specs);
    for spec in specs {
        simulation.account.deploy_service_externally(spec).unwrap();
    }
    simulation.run_for(seconds(120));
    simulation
}

fn run_limits_command(
    simulation: &mut Simulation,
    specs: &[ServiceSpec],
) -> CommandOutput<Vec<LimitReport>> {
    let specs = specs.to_vec();
    run_command(simulation, async move |cx| report_limits(cx, &[], &specs).await.unwrap())
}

fn find_report(reports: &[LimitReport], limit: Limit) -> &LimitReport {
    reports.iter().find(|report| report.name == limit).unwrap()
}

fn list_usage(reports: &[LimitReport], limit: Limit) -> Vec<(&str, u32)> {
    find_report(reports, limit)
        .usage
        .iter()
        .map(|usage| (&*usage.scope, usage.used_units.unwrap()))
        .collect()
}

#[test]
fn measures_usage_of_region_and_of_referenced_resources() {
    let specs = [build_load_balanced_service("web"), build_load_balanced_service("tcp-nlb")];
    let mut simulation = deploy_services(&specs);
    let account = &mut simulation.account;
    account.set_quota(Limit::FargateVcpus, 10);
    account.set_free_addresses("subnet-a", 17);
    account.set_external_usage(Limit::ElasticIps, 3);
    let other_group = account.get_target_group(&format_target_group_arn("web")).unwrap().clone();
    account.add_target_group(
        TargetGroup { arn: format_target_group_arn("external"), ..other_group },
        30,
    );
    account.register_target_externally(
        &format_target_group_arn("external"),
        &Target { id: "10.9.9.9".into(), port: 80 },
    );
    let nlb = account.get_target_group(&format_target_group_arn("tcp-nlb")).unwrap().load_balancers
        [0]
    .clone();
    account.set_cross_zone(&nlb, true);

    let CommandOutput { result: reports, notes, .. } = run_limits_command(&mut simulation, &specs);
    assert_eq!((reports.len(), notes), (Limit::iter().count(), vec![]));
    assert_eq!(list_usage(&reports, Limit::FargateVcpus), [("us-east-1", 4)]);
    assert_eq!(find_report(&reports, Limit::FargateVcpus).usage[0].free_units, Some(6));
    assert_eq!(find_report(&reports, Limit::SubnetAddresses).usage[0].free_units, Some(17));
    assert_eq!(list_usage(&reports, Limit::Interfaces), [("us-east-1a", 4)]);
    assert_eq!(list_usage(&reports, Limit::ElasticIps), [("us-east-1", 3)]);
    assert_eq!(
        list_usage(&reports, Limit::TasksPerService),
        [("prod/tcp-nlb", 2), ("prod/web", 2)]
    );
    assert_eq!(list_usage(&reports, Limit::TargetsPerGroup), [("tcp-nlb", 2), ("web", 2)]);
    assert_eq!(list_usage(&reports, Limit::TargetsPerAlb), [("web", 3)]);
    assert_eq!(list_usage(&reports, Limit::TargetsPerNlb), [("tcp-nlb", 2)]);
    assert_eq!(list_usage(&reports, Limit::TargetsPerNlbZone), [("tcp-nlb", 2)]);
    assert_eq!(list_usage(&reports, Limit::InstancesPerCloudMapService), [("srv-web", 4)]);
    assert_eq!(list_usage(&reports, Limit::InstancesPerNamespace), [("ns-sandbox", 4)]);
}

#[test]
fn counts_container_instances_and_provisioning_tasks() {
    let specs = [build_service("batch", |spec| {
        spec["scheduler"] = json!("native");
        spec.as_object_mut().unwrap().remove("launchType");
        spec["capacityProviderStrategy"] = json!([{"capacityProvider": "asg", "weight": 1}]);
        spec["taskDefinition"]["requiresCompatibilities"] = json!(["EC2"]);
    })];
    let mut simulation = create_simulation(1, &specs);
    simulation.account.get_timings_mut().scale_out =
        ecs_roll::sim::DurationRange::from_secs(600, 600);
    let instance_type = InstanceType {
        name: "c5.large".into(),
        max_interfaces: 2,
        has_trunking: false,
        ..InstanceType::default()
    };
    simulation.account.add_container_instances("prod", 3, &instance_type);
    simulation.account.deploy_service_externally(&specs[0]).unwrap();
    simulation.run_for(seconds(60));
    let reports = run_limits_command(&mut simulation, &[]).result;
    assert_eq!(list_usage(&reports, Limit::Provisioning), [("prod", 2)]);
    assert_eq!(list_usage(&reports, Limit::ContainerInstancesPerCluster), [("prod", 3)]);
    let detail =
        find_report(&reports, Limit::InterfacesPerInstance).usage[0].detail.clone().unwrap();
    assert!(detail.contains("task limit 2 without trunking, about 10 with trunking"), "{detail}");
}

#[test]
fn measures_remaining_target_groups_when_one_is_deleted() {
    let specs = [build_load_balanced_service("web"), build_load_balanced_service("deleted")];
    let mut simulation = deploy_services(&specs);
    simulation.account.delete_target_group(&format_target_group_arn("deleted"));
    assert_eq!(
        list_usage(&run_limits_command(&mut simulation, &specs).result, Limit::TargetsPerGroup),
        [("web", 2)]
    );
}

#[test]
fn emits_one_note_for_each_denied_optional_read() {
    let specs = [build_load_balanced_service("web"), build_load_balanced_service("tcp-nlb")];
    let mut simulation = deploy_services(&specs);
    run_limits_command(&mut simulation, &specs);
    let read_operations: Vec<ApiOperation> =
        simulation.account.get_stats().calls.keys().copied().collect();
    for operation in read_operations
        .into_iter()
        .filter(|&operation| operation != ApiOperation::GetCallerIdentity)
    {
        simulation.account.clear_faults();
        simulation.account.inject_fault(InjectedFault::Denied.for_operation(operation));
        let notes = run_limits_command(&mut simulation, &specs).notes;
        assert!(
            notes.len() == 1 && notes[0].contains(operation.get_name()),
            "{operation}: {notes:?}"
        );
    }
}

#[test]
fn reports_source_of_each_value_and_increase_command_only_if_adjustable() {
    let mut simulation = create_simulation(1, &[]);
    simulation.account.set_quota(Limit::FargateVcpus, 140);
    let output = run_command(&mut simulation, async |cx| {
        let overrides = [(Limit::Interfaces, LimitValue::Quota(9))].into();
        cx.set_account(AccountSpec {
            rate_share_percent: 50,
            limits: overrides,
            ..AccountSpec::default()
        });
        report_limits(cx, &[], &[]).await.unwrap()
    });
    let get_report = |limit| find_report(&output.result, limit);
    assert_eq!(
        [Limit::Interfaces, Limit::FargateVcpus, Limit::ElbAccount]
            .map(|limit| get_report(limit).source.unwrap()),
        [LimitSource::Manifest, LimitSource::ServiceQuotas, LimitSource::Default]
    );
    assert_eq!(get_report(Limit::ElbAccount).share, Some(Rate { burst: 20.0, rate: 5.0 }));
    assert_eq!(
        get_report(Limit::FargateVcpus).codes[0].increase_command.as_deref().unwrap(),
        "aws service-quotas request-service-quota-increase --region us-east-1 \
         --service-code fargate --quota-code L-3032A538 --desired-value 280"
    );
    assert_eq!(get_report(Limit::Provisioning).codes[0].increase_command, None);
}

#[test]
fn documented_tables_match_limit_table() {
    let format_row = |limit: Limit| {
        let limit_spec = limit.get_spec();
        let value_cells = match limit_spec.kind {
            LimitKind::Rate { default: default_rate, .. } => {
                format!("{} | {}", default_rate.burst, default_rate.rate)
            }
            LimitKind::Fixed(quota) => format!("{quota} | no"),
            LimitKind::Adjustable(quota) => format!("{quota} | yes"),
            LimitKind::Measured => "varies | no".to_owned(),
        };
        let codes = limit_spec.quota_codes.map_or("none".to_owned(), |codes| {
            let refill_code = codes.refill_code.map(|code| format!(", {code}")).unwrap_or_default();
            format!("`{}` {}{refill_code}", codes.service, codes.code)
        });
        format!(
            "| `{}` | {} | {value_cells} | {codes} |\n",
            limit_spec.name, limit_spec.description
        )
    };
    let documentation = include_str!("../../../docs/limits.md").replace('\r', "");
    for is_rate in [true, false] {
        let expected_rows: String =
            Limit::iter().filter(|limit| limit.is_rate() == is_rate).map(format_row).collect();
        assert!(
            documentation.contains(&format!("---|\n{expected_rows}\n")),
            "docs/limits.md should contain:\n{expected_rows}"
        );
    }
}
