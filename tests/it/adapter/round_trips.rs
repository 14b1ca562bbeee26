//! Request and response round trips against moto, for each operation that it implements.

use std::time::SystemTime;

use aws_smithy_types::DateTime;
use ecs_roll::aws::AwsClient;
use ecs_roll::model::api::*;
use ecs_roll::model::*;
use itertools::Itertools;
use serde_json::json;

use super::network::{Network, create_network};
use super::{build_register_task_definition, build_run_task, send_request};
use crate::moto::{ACCOUNT, Moto};

async fn get_output<R: Request>(aws: &AwsClient, request: R) -> R::Output {
    send_request(aws, request).await.unwrap()
}

async fn get_error_kind<R: Request>(aws: &AwsClient, request: R) -> ApiErrorKind {
    send_request(aws, request).await.err().expect("the call should fail").kind
}

async fn create_cluster_and_definition(moto: &Moto) -> RegisteredTaskDefinition {
    let ecs = aws_sdk_ecs::Client::new(&moto.build_sdk_config());
    ecs.create_cluster().cluster_name("prod").capacity_providers("FARGATE").send().await.unwrap();
    let definition = json!({
        "family": "web", "networkMode": "awsvpc", "cpu": "256", "memory": "512",
        "containerDefinitions": [{"name": "app", "image": "web:7", "memory": 512}],
        "tags": [{"key": "team", "value": "shop"}],
    });
    get_output(&moto.create_client(), build_register_task_definition(definition)).await
}

#[tokio::test]
async fn registers_definition_then_runs_lists_and_stops_tasks() {
    let moto = Moto::start();
    let (aws, network) = (&moto.create_client(), create_network(&moto.build_sdk_config()).await);
    let registered_definition = create_cluster_and_definition(&moto).await;
    assert_eq!(get_output(aws, GetCallerIdentity).await.account, ACCOUNT);
    assert_eq!(get_output(aws, ListClusters { page_token: None }).await.items, ["prod".into()]);
    let clusters =
        get_output(aws, DescribeClusters { names: vec!["prod".into(), "missing".into()] }).await;
    assert_eq!(clusters.into_iter().exactly_one().unwrap().providers, ["FARGATE".into()]);

    let described_definition = get_output(aws, DescribeTaskDefinition { name: "web".into() }).await;
    assert!(described_definition == registered_definition && described_definition.is_active);
    assert_eq!(described_definition.definition.0["tags"][0]["value"], "shop");
    assert_eq!(
        get_error_kind(aws, DescribeTaskDefinition { name: "missing".into() }).await,
        ApiErrorKind::NotFound
    );

    let subnets = vec![network.subnets[0].as_str().into()];
    let awsvpc_configuration = AwsVpcConfiguration {
        subnets,
        security_groups: vec![network.group],
        ..AwsVpcConfiguration::default()
    };
    let run_request = RunTask {
        definition: registered_definition.arn,
        network: Some(awsvpc_configuration),
        ..build_run_task()
    };
    let tasks =
        get_output(aws, run_request).await.tasks.iter().map(|task| task.id.clone()).collect_vec();
    let build_list_request =
        |filter| ListTasks { cluster: "prod".into(), filter, page_token: None };
    assert_eq!(tasks.len(), 2);
    assert_eq!(
        get_output(aws, build_list_request(TaskFilter::StartedBy("ecs-roll/web".into())))
            .await
            .items,
        tasks
    );
    assert_eq!(
        get_output(aws, build_list_request(TaskFilter::StartedBy("other".into()))).await.items,
        []
    );

    let stop_request =
        StopTask { cluster: "prod".into(), task: tasks[0].clone(), reason: "old".into() };
    get_output(aws, stop_request).await;
    assert_eq!(
        get_output(aws, build_list_request(TaskFilter::StoppedInFamily("web".into()))).await.items,
        tasks[..1]
    );
    let tasks = get_output(aws, DescribeTasks { cluster: "prod".into(), tasks }).await;
    assert_eq!(tasks[0].stop.as_ref().unwrap().reason, "old");
    assert_eq!(tasks[1].subnet.as_deref(), Some(network.subnets[0].as_str()));
    assert!(tasks[1].stop.is_none() && tasks[1].ip.is_some());
}

#[tokio::test]
async fn creates_updates_and_deletes_ecs_service() {
    let moto = Moto::start();
    let (aws, key) = (&moto.create_client(), ServiceKey::new("prod", "web"));
    let arn = create_cluster_and_definition(&moto).await.arn;
    let tags = json!([{"key": "team", "value": "shop"}]);
    let fields =
        Document::from_value(json!({"taskDefinition": arn, "desiredCount": 2, "tags": tags}));
    let created_service =
        get_output(aws, CreateService { key: key.clone(), token: "t".into(), fields }).await;
    assert_eq!(
        (
            created_service.desired_count,
            &created_service.get_primary_deployment().unwrap().definition
        ),
        (2, &arn)
    );

    let fields = Document::from_value(json!({"desiredCount": 5}));
    assert_eq!(get_output(aws, UpdateService { key: key.clone(), fields }).await.desired_count, 5);
    let service_page =
        get_output(aws, ListServices { cluster: "prod".into(), page_token: None }).await;
    assert_eq!(service_page.items, ["web".into()]);
    let describe_request =
        DescribeServices { cluster: "prod".into(), names: vec!["web".into(), "missing".into()] };
    let service =
        get_output(aws, describe_request.clone()).await.into_iter().exactly_one().unwrap();
    assert_eq!((service.status, &service.document["tags"]), (EcsServiceStatus::Active, &tags));

    get_output(aws, DeleteService { key }).await;
    assert_eq!(get_output(aws, describe_request).await[0].status, EcsServiceStatus::Inactive);
    let key = ServiceKey::new("prod", "missing");
    assert_eq!(get_error_kind(aws, DeleteService { key }).await, ApiErrorKind::NotFound);
}

#[tokio::test]
async fn describes_network_resources_and_instances_omitting_unknown_ids() {
    let moto = Moto::start();
    let (aws, config) = (&moto.create_client(), moto.build_sdk_config());
    let Network { vpc, subnets, group } = create_network(&config).await;
    let id = SubnetId::from(subnets[0].as_str());
    let described_subnets =
        get_output(aws, DescribeSubnets { ids: vec![id.clone(), "subnet-0".into()] }).await;
    let zone = Zone::from("us-east-1a");
    assert_eq!(
        described_subnets,
        [Subnet { id, vpc: vpc.clone(), zone: zone.clone(), available_address_count: 251 }]
    );
    let described_groups =
        get_output(aws, DescribeSecurityGroups { ids: vec![group.clone(), "sg-0".into()] }).await;
    assert_eq!(described_groups, [SecurityGroup { id: group, vpc }]);

    let ec2 = aws_sdk_ec2::Client::new(&config);
    ec2.allocate_address().send().await.unwrap();
    let run_request = ec2.run_instances().image_id("ami-1").min_count(1).max_count(1);
    let run_response =
        run_request.subnet_id(&subnets[0]).private_ip_address("10.0.1.9").send().await.unwrap();
    let instance = run_response.instances()[0].instance_id().unwrap().to_owned();
    assert_eq!(get_output(aws, DescribeAddresses).await, 1);
    assert_eq!(get_output(aws, DescribeNetworkInterfaces { page_token: None }).await.items, [zone]);
    let instance_addresses =
        get_output(aws, DescribeInstances { ids: vec![instance.clone(), "i-0".into()] }).await;
    assert_eq!(instance_addresses, [(instance.clone(), "10.0.1.9".to_owned())].into());
    let interface_limits =
        get_output(aws, DescribeInstanceTypes { types: vec!["c5.large".into()] }).await;
    assert_eq!(interface_limits, [("c5.large".to_owned(), 3)].into());

    let ecs = aws_sdk_ecs::Client::new(&config);
    ecs.create_cluster().cluster_name("prod").send().await.unwrap();
    let identity = json!({"instanceId": instance}).to_string();
    let register_request = ecs.register_container_instance().cluster("prod");
    register_request.instance_identity_document(identity).send().await.unwrap();
    let list_request =
        ListContainerInstances { cluster: "prod".into(), only_draining: false, page_token: None };
    let container_instances = get_output(aws, list_request).await.items;
    let container_instances =
        get_output(aws, DescribeContainerInstances { cluster: "prod".into(), container_instances })
            .await;
    assert_eq!(
        (&container_instances[0].instance_id, container_instances[0].is_draining),
        (&instance, false)
    );
}

#[tokio::test]
async fn registers_and_deregisters_targets() {
    use aws_sdk_elasticloadbalancingv2::types::{Action, TargetGroupAttribute};
    let moto = Moto::start();
    let (aws, config) = (&moto.create_client(), moto.build_sdk_config());
    let Network { vpc, subnets, .. } = create_network(&config).await;
    let elb = aws_sdk_elasticloadbalancingv2::Client::new(&config);
    let create_request = elb.create_target_group().name("web").vpc_id(&vpc).port(80);
    let create_response =
        create_request.protocol("HTTP".into()).target_type("ip".into()).send().await.unwrap();
    let arn = create_response.target_groups()[0].target_group_arn().unwrap();
    let delay_attribute =
        TargetGroupAttribute::builder().key("deregistration_delay.timeout_seconds");
    let modify_request = elb.modify_target_group_attributes().target_group_arn(arn);
    modify_request.attributes(delay_attribute.value("45").build()).send().await.unwrap();
    let create_response =
        elb.create_load_balancer().name("web").set_subnets(Some(subnets)).send().await;
    let load_balancer = LoadBalancerArn::from(
        create_response.unwrap().load_balancers()[0].load_balancer_arn().unwrap(),
    );
    let forward_action = Action::builder().r#type("forward".into()).target_group_arn(arn).build();
    let listener =
        elb.create_listener().load_balancer_arn(&*load_balancer).default_actions(forward_action);
    listener.protocol("HTTP".into()).port(80).send().await.unwrap();

    let get_group_arn = || TargetGroupArn::from(arn);
    let build_describe_request = |filter| DescribeTargetGroups { filter, page_token: None };
    let target_groups =
        get_output(aws, build_describe_request(TargetGroupFilter::Arns(vec![get_group_arn()])))
            .await
            .items;
    assert_eq!(
        (target_groups[0].kind, target_groups[0].check_interval_seconds),
        (TargetKind::Ip, 30)
    );
    assert_eq!(
        (&target_groups[0].vpc, &target_groups[0].load_balancers),
        (&Some(vpc), &vec![load_balancer.clone()])
    );
    assert_eq!(
        get_output(
            aws,
            build_describe_request(TargetGroupFilter::LoadBalancer(load_balancer.clone()))
        )
        .await
        .items,
        target_groups
    );
    let unknown_filter = TargetGroupFilter::Arns(vec![format!("{arn}0").into()]);
    assert_eq!(
        get_error_kind(aws, build_describe_request(unknown_filter)).await,
        ApiErrorKind::NotFound
    );
    let attributes =
        get_output(aws, DescribeTargetGroupAttributes { group: get_group_arn() }).await;
    assert_eq!(attributes.deregistration_delay_seconds, 45);
    assert!(
        !get_output(aws, DescribeLoadBalancerAttributes { load_balancer })
            .await
            .is_cross_zone_enabled
    );

    let [old_target, new_target] =
        ["10.0.1.5", "10.0.1.6"].map(|id| Target { id: id.into(), port: 8080 });
    get_output(
        aws,
        RegisterTargets {
            group: get_group_arn(),
            targets: vec![old_target.clone(), new_target.clone()],
        },
    )
    .await;
    get_output(aws, DeregisterTargets { group: get_group_arn(), targets: vec![old_target] }).await;
    assert_eq!(
        get_output(aws, DescribeTargetHealth { group: get_group_arn() }).await,
        [(new_target, TargetHealth::Healthy)]
    );
}

#[tokio::test]
async fn registers_and_deregisters_cloud_map_instance() {
    use aws_sdk_servicediscovery::types::{DnsConfig, DnsRecord};
    let moto = Moto::start();
    let (aws, cloudmap) =
        (&moto.create_client(), aws_sdk_servicediscovery::Client::new(&moto.build_sdk_config()));
    cloudmap.create_public_dns_namespace().name("shop.example").send().await.unwrap();
    let namespaces = cloudmap.list_namespaces().send().await.unwrap();
    let namespace = namespaces.namespaces()[0].id().unwrap().to_owned();
    let build_record = |record_type: &str, ttl| {
        DnsRecord::builder().r#type(record_type.into()).ttl(ttl).build().unwrap()
    };
    let dns_config = DnsConfig::builder()
        .dns_records(build_record("A", 10))
        .dns_records(build_record("SRV", 60));
    let create_request = cloudmap.create_service().name("web").namespace_id(&namespace);
    let create_response =
        create_request.dns_config(dns_config.build().unwrap()).send().await.unwrap();
    let get_service_arn = || RegistryArn::from(create_response.service().unwrap().arn().unwrap());

    let expected_service = CloudMapService {
        namespace,
        record_types: vec!["A".into(), "SRV".into()],
        ttl_seconds: 60,
        instance_count: 0,
    };
    assert_eq!(
        get_output(aws, GetService { service_arn: get_service_arn() }).await,
        expected_service
    );
    assert_eq!(
        get_error_kind(aws, GetService { service_arn: "srv-0".into() }).await,
        ApiErrorKind::NotFound
    );
    let address = ("AWS_INSTANCE_IPV4".to_owned(), "10.0.1.5".to_owned());
    let owner = (OWNER_ATTRIBUTE.to_owned(), "prod/web".to_owned());
    let attributes = std::sync::Arc::new([address, owner].into());
    let instance = CloudMapInstance { id: "a".into(), attributes };
    let register_request =
        RegisterInstance { service_arn: get_service_arn(), instance, token: "t".into() };
    let operation = get_output(aws, register_request).await;
    assert_eq!(get_output(aws, GetOperation { operation }).await, OperationStatus::Succeeded);
    let list_request = ListInstances { service_arn: get_service_arn(), page_token: None };
    let expected_summary =
        CloudMapInstanceSummary { id: "a".into(), owner: Some("prod/web".into()) };
    assert_eq!(get_output(aws, list_request.clone()).await.items, [expected_summary]);
    let deregister_request =
        DeregisterInstance { service_arn: get_service_arn(), instance_id: "a".into() };
    get_output(aws, deregister_request.clone()).await;
    assert_eq!(get_output(aws, list_request).await.items, []);
    assert_eq!(get_error_kind(aws, deregister_request).await, ApiErrorKind::NotFound);
}

fn build_item(cluster: &str, id: &str, version: u64) -> Item {
    let key = ItemKey { cluster: cluster.into(), id: id.into() };
    Item { key, version: VersionToken(version), format: 1, body: r#"{"name": "naïve"}"#.into() }
}

#[tokio::test]
async fn applies_conditional_writes_exclusively_and_idempotently() {
    let moto = Moto::start();
    let aws = &moto.create_client();
    let build_put =
        |version, condition| PutItem { item: build_item("prod", "web", version), condition };
    let build_key = || build_item("prod", "web", 0).key;
    assert_eq!(get_error_kind(aws, GetItem { key: build_key() }).await, ApiErrorKind::NotFound);
    for _ in 0..2 {
        get_output(aws, CreateTable).await;
    }
    assert_eq!(get_output(aws, GetItem { key: build_key() }).await, None);
    assert_eq!(
        get_error_kind(aws, build_put(2, WriteCondition::Version(VersionToken(1)))).await,
        ApiErrorKind::Conflict
    );

    for (version, condition) in
        [(1, WriteCondition::Absent), (u64::MAX, WriteCondition::Version(VersionToken(1)))]
    {
        get_output(aws, build_put(version, condition)).await;
        get_output(aws, build_put(version, condition)).await;
        assert_eq!(get_error_kind(aws, build_put(7, condition)).await, ApiErrorKind::Conflict);
        assert_eq!(
            get_output(aws, GetItem { key: build_key() }).await,
            Some(build_item("prod", "web", version))
        );
    }

    let build_delete = |version| DeleteItem { key: build_key(), version: VersionToken(version) };
    assert_eq!(get_error_kind(aws, build_delete(u64::MAX - 1)).await, ApiErrorKind::Conflict);
    for _ in 0..2 {
        get_output(aws, build_delete(u64::MAX)).await;
    }
    assert_eq!(get_output(aws, GetItem { key: build_key() }).await, None);
}

#[tokio::test]
async fn paginates_items_of_one_cluster_in_order() {
    let moto = Moto::start();
    let aws = &moto.create_client();
    get_output(aws, CreateTable).await;
    let large_items = ["s/d", "s/a", "s/c", "s/b"]
        .map(|id| Item { body: "x".repeat(390_000), ..build_item("prod", id, 1) });
    for item in
        large_items.into_iter().chain([build_item("prod", "t/a", 1), build_item("test", "s/a", 1)])
    {
        get_output(aws, PutItem { item, condition: WriteCondition::Unconditional }).await;
    }
    for (prefix, expected_ids) in [("s/", "s/a s/b s/c s/d"), ("", "s/a s/b s/c s/d t/a")] {
        let query = Query { cluster: "prod".into(), prefix: prefix.into(), page_token: None };
        let mut pages = vec![get_output(aws, query.clone()).await];
        while let Some(next_token) = pages.last().unwrap().next_token.clone() {
            pages.push(get_output(aws, query.with_page_token(next_token)).await);
        }
        assert!(pages.len() > 1);
        assert_eq!(
            pages.iter().flat_map(|page| &page.items).map(|item| &item.key.id).join(" "),
            expected_ids
        );
    }
    let item = Item { body: "x".repeat(2 * MAX_ITEM_BYTES), ..build_item("prod", "huge", 1) };
    assert_eq!(
        get_error_kind(aws, PutItem { item, condition: WriteCondition::Unconditional }).await,
        ApiErrorKind::Invalid
    );
}

#[tokio::test]
async fn creates_table_with_deletion_protection_and_point_in_time_recovery() {
    let moto = Moto::start();
    let (aws, dynamodb) =
        (&moto.create_client(), aws_sdk_dynamodb::Client::new(&moto.build_sdk_config()));
    assert_eq!(
        (get_output(aws, CreateTable).await, get_output(aws, CreateTable).await),
        (true, false)
    );
    get_output(aws, UpdateContinuousBackups).await;
    let table =
        dynamodb.describe_table().table_name(TABLE_NAME).send().await.unwrap().table.unwrap();
    assert_eq!(table.deletion_protection_enabled, Some(true));
    let backups =
        dynamodb.describe_continuous_backups().table_name(TABLE_NAME).send().await.unwrap();
    let recovery_description =
        backups.continuous_backups_description.unwrap().point_in_time_recovery_description;
    assert_eq!(recovery_description.unwrap().point_in_time_recovery_status, Some("ENABLED".into()));
}

#[tokio::test]
async fn reads_replaces_and_deletes_item_that_has_keys_only() {
    use aws_sdk_dynamodb::types::AttributeValue::S;
    let moto = Moto::start();
    let (aws, dynamodb) =
        (&moto.create_client(), aws_sdk_dynamodb::Client::new(&moto.build_sdk_config()));
    get_output(aws, CreateTable).await;
    for id in ["a", "b"] {
        let put_request =
            dynamodb.put_item().table_name(TABLE_NAME).item("cluster", S("prod".into()));
        put_request.item("id", S(id.into())).send().await.unwrap();
    }
    let build_query = || Query { cluster: "prod".into(), prefix: String::new(), page_token: None };
    let items = get_output(aws, build_query()).await.items;
    assert_eq!(
        items.iter().map(|item| (item.version, item.body.as_str())).collect_vec(),
        [(VersionToken::MISSING, ""); 2]
    );

    let build_put = |version| PutItem {
        item: build_item("prod", "a", version),
        condition: WriteCondition::Version(VersionToken::MISSING),
    };
    let build_delete =
        |id| DeleteItem { key: build_item("prod", id, 1).key, version: VersionToken::MISSING };
    get_output(aws, build_put(1)).await;
    assert_eq!(get_error_kind(aws, build_put(2)).await, ApiErrorKind::Conflict);
    assert_eq!(get_error_kind(aws, build_delete("a")).await, ApiErrorKind::Conflict);
    get_output(aws, build_delete("b")).await;
    assert_eq!(get_output(aws, build_query()).await.items, [build_item("prod", "a", 1)]);
}

#[tokio::test]
async fn lists_only_services_that_have_scalable_target() {
    let moto = Moto::start();
    let ecs = aws_sdk_ecs::Client::new(&moto.build_sdk_config());
    ecs.create_cluster().cluster_name("prod").send().await.unwrap();
    ecs.create_service().cluster("prod").service_name("web").desired_count(0).send().await.unwrap();
    let target = aws_sdk_applicationautoscaling::Client::new(&moto.build_sdk_config())
        .register_scalable_target();
    let target = target
        .service_namespace("ecs".into())
        .scalable_dimension("ecs:service:DesiredCount".into());
    target.resource_id("service/prod/web").min_capacity(1).max_capacity(9).send().await.unwrap();
    let services = vec![ServiceKey::new("prod", "api"), ServiceKey::new("prod", "web")];
    let page = get_output(
        &moto.create_client(),
        DescribeScalableTargets { services: services.clone(), page_token: None },
    )
    .await;
    assert_eq!(page.items, services[1..]);
}

#[tokio::test]
async fn captures_date_header_of_success_and_of_error() {
    let moto = Moto::start();
    let failing_request = GetItem { key: build_item("prod", "web", 1).key };
    for call in [GetCallerIdentity.into_call(), failing_request.into_call()] {
        let (started_at, _) = get_current_time();
        let (_, date) = ecs_roll::aws::capture_date(moto.create_client().send_call(call)).await;
        assert!((started_at - seconds(1)..=get_current_time().0).contains(&date.unwrap()));
    }
}

#[tokio::test]
async fn reads_ecs_service_dimensions_and_missing_data_of_alarm() {
    use aws_sdk_cloudwatch::types::Dimension;
    let moto = Moto::start();
    let cloudwatch = aws_sdk_cloudwatch::Client::new(&moto.build_sdk_config());
    for (name, namespace) in [("ecs", "AWS/ECS"), ("custom", "Shop")] {
        let dimensions = [("ClusterName", "prod"), ("ServiceName", "web")]
            .map(|(name, value)| Dimension::builder().name(name).value(value).build());
        let alarm =
            cloudwatch.put_metric_alarm().alarm_name(name).namespace(namespace).metric_name("m");
        let alarm =
            alarm.comparison_operator("GreaterThanThreshold".into()).threshold(1.0).period(60);
        alarm
            .evaluation_periods(1)
            .statistic("Sum".into())
            .set_dimensions(Some(dimensions.into()))
            .send()
            .await
            .unwrap();
    }
    let set_state_request =
        cloudwatch.set_alarm_state().alarm_name("ecs").state_value("INSUFFICIENT_DATA".into());
    set_state_request.state_reason("Unchecked").send().await.unwrap();
    let alarms = get_output(
        &moto.create_client(),
        DescribeAlarms { names: vec!["ecs".into(), "custom".into()] },
    )
    .await;
    let parsed_alarms = alarms
        .into_iter()
        .map(|alarm| (alarm.name, alarm.ecs_services, alarm.has_no_data))
        .sorted();
    let expected_alarms = [
        ("custom".to_owned(), vec![], false),
        ("ecs".to_owned(), vec![ServiceKey::new("prod", "web")], true),
    ];
    assert_eq!(parsed_alarms.collect_vec(), expected_alarms);
}

fn get_current_time() -> (Time, i64) {
    let millis = DateTime::from(SystemTime::now()).to_millis().unwrap();
    (Time::from_micros(millis.unsigned_abs() * 1000), millis)
}

#[tokio::test]
async fn reads_alarms_and_vcpu_usage() {
    use aws_sdk_cloudwatch::types::{Dimension, MetricDatum};
    let moto = Moto::start();
    let (aws, cloudwatch) =
        (&moto.create_client(), aws_sdk_cloudwatch::Client::new(&moto.build_sdk_config()));
    for name in ["ok", "firing", "unrequested"] {
        let alarm = cloudwatch.put_metric_alarm().alarm_name(name).namespace("n").metric_name("m");
        let alarm = alarm.comparison_operator("GreaterThanThreshold".into()).threshold(1.0);
        alarm.evaluation_periods(1).period(60).statistic("Sum".into()).send().await.unwrap();
    }
    let set_state_request =
        cloudwatch.set_alarm_state().alarm_name("firing").state_value("ALARM".into());
    set_state_request.state_reason("5xx").send().await.unwrap();
    let names = ["ok", "firing", "absent"].map(String::from).into();
    let alarms = get_output(aws, DescribeAlarms { names }).await;
    let states = alarms.iter().map(|alarm| (alarm.name.as_str(), alarm.is_firing)).collect_vec();
    assert_eq!(states, [("ok", false), ("firing", true)]);
    assert!(alarms[1].reason == "5xx" && alarms[1].state_changed_at.is_some());

    let (now, millis) = get_current_time();
    let dimensions = [
        ("Service", "Fargate"),
        ("Type", "Resource"),
        ("Resource", "vCPU"),
        ("Class", "Standard/OnDemand"),
    ]
    .map(|(name, value)| Dimension::builder().name(name).value(value).build());
    for (age_seconds, vcpus) in [(30, 40.0), (150, 90.0)] {
        let datum = MetricDatum::builder().metric_name("ResourceCount").value(vcpus);
        let datum = datum.timestamp(DateTime::from_millis(millis - age_seconds * 1000));
        let datum = datum.set_dimensions(Some(dimensions.to_vec())).build();
        cloudwatch
            .put_metric_data()
            .namespace("AWS/Usage")
            .metric_data(datum)
            .send()
            .await
            .unwrap();
    }
    assert_eq!(get_output(aws, GetMetricStatistics { is_spot: false, now }).await, Some(40.0));
    assert_eq!(get_output(aws, GetMetricStatistics { is_spot: true, now }).await, None);
}

#[tokio::test]
async fn reads_log_events_by_start_time_or_from_stream_end() {
    use aws_sdk_cloudwatchlogs::types::InputLogEvent;
    let moto = Moto::start();
    let (aws, logs) =
        (&moto.create_client(), aws_sdk_cloudwatchlogs::Client::new(&moto.build_sdk_config()));
    let (now, millis) = get_current_time();
    logs.create_log_group().log_group_name("/ecs/web").send().await.unwrap();
    for stream in ["app/a", "proxy/a"] {
        logs.create_log_stream()
            .log_group_name("/ecs/web")
            .log_stream_name(stream)
            .send()
            .await
            .unwrap();
        let events = [3, 2, 1].map(|age_seconds| {
            let event = InputLogEvent::builder().timestamp(millis - age_seconds * 1000);
            event.message(format!("{stream}-{age_seconds}")).build().unwrap()
        });
        let put_request = logs.put_log_events().log_group_name("/ecs/web").log_stream_name(stream);
        put_request.set_log_events(Some(events.into())).send().await.unwrap();
    }
    let build_describe_request =
        |prefix: &str| DescribeLogGroups { prefix: prefix.into(), page_token: None };
    assert!(
        get_output(aws, build_describe_request("/ecs/we"))
            .await
            .items
            .contains(&"/ecs/web".to_owned())
    );
    assert!(get_output(aws, build_describe_request("/other")).await.items.is_empty());

    let join_messages =
        |events: Vec<LogEvent>| events.into_iter().map(|event| event.message).join(" ");
    let since = now - seconds(2);
    let build_filter_request = |group: &str, streams| FilterLogEvents {
        group: group.into(),
        streams,
        since,
        page_token: None,
    };
    let stream_filter = StreamFilter::Names(vec!["proxy/a".into()]);
    assert_eq!(
        join_messages(
            get_output(aws, build_filter_request("/ecs/web", stream_filter.clone())).await.items
        ),
        "proxy/a-2 proxy/a-1"
    );
    assert_eq!(
        get_error_kind(aws, build_filter_request("/missing", stream_filter)).await,
        ApiErrorKind::NotFound
    );
    let build_tail_request =
        |stream: &str| GetLogEvents { group: "/ecs/web".into(), stream: stream.into(), count: 2 };
    assert_eq!(
        join_messages(get_output(aws, build_tail_request("app/a")).await),
        "app/a-2 app/a-1"
    );
    assert_eq!(get_error_kind(aws, build_tail_request("missing")).await, ApiErrorKind::NotFound);
}

#[tokio::test]
async fn describes_image_by_tag_or_digest() {
    let moto = Moto::start();
    let (aws, ecr) = (&moto.create_client(), aws_sdk_ecr::Client::new(&moto.build_sdk_config()));
    ecr.create_repository().repository_name("web").send().await.unwrap();
    let media_type = "application/vnd.docker.distribution.manifest.v2+json";
    let manifest = json!({"schemaVersion": 2, "mediaType": media_type, "layers": []}).to_string();
    let put_request =
        ecr.put_image().repository_name("web").image_tag("7").image_manifest(manifest);
    let digest =
        put_request.send().await.unwrap().image.unwrap().image_id.unwrap().image_digest.unwrap();
    let build_request = |region: &str, path: &str| {
        let name = format!("{ACCOUNT}.dkr.ecr.{region}.amazonaws.com/{path}");
        DescribeImages { image: EcrImage::parse(&name).unwrap() }
    };
    for path in ["web:7", &format!("web@{digest}")] {
        assert_eq!(get_output(aws, build_request("us-east-1", path)).await, digest);
    }
    for (region, path) in [("us-east-1", "web:8"), ("us-east-1", "api:7"), ("eu-west-1", "web:7")] {
        assert_eq!(get_error_kind(aws, build_request(region, path)).await, ApiErrorKind::NotFound);
    }
}

#[tokio::test]
async fn publishes_batch_to_standard_and_fifo_topics() {
    let moto = Moto::start();
    let (aws, sns) = (&moto.create_client(), aws_sdk_sns::Client::new(&moto.build_sdk_config()));
    let build_message =
        |id: &str| SnsMessage { id: id.into(), group: "prod/web".into(), body: "{}".into() };
    let build_request =
        |topic| PublishBatch { topic, messages: vec![build_message("1"), build_message("2")] };
    let fifo_topic = sns.create_topic().name("releases.fifo").attributes("FifoTopic", "true");
    for topic in [sns.create_topic().name("releases"), fifo_topic] {
        assert_eq!(
            get_output(aws, build_request(topic.send().await.unwrap().topic_arn.unwrap())).await,
            []
        );
    }
    let missing_topic_arn = format!("arn:aws:sns:us-east-1:{ACCOUNT}:absent");
    assert_eq!(get_error_kind(aws, build_request(missing_topic_arn)).await, ApiErrorKind::NotFound);
}
