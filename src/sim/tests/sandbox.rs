use std::fs;

use serde_json::json;

use super::fixture::*;
use crate::manifest::{LoadOptions, load_manifests};

fn serialize_account(account: &Account) -> serde_json::Value {
    serde_json::to_value(account).unwrap()
}

#[test]
fn resumes_saved_account_deterministically_during_rollout() {
    let mut service = TestService::from_account(
        Account::new(7),
        with_cloud_map(with_target_group(ALB_GROUP_ARN, build_fargate_fields())),
    );
    service.account.add_capacity_provider("prod", "asg", InstanceType::default(), 3);
    service.account.add_container_instances("prod", 2, &InstanceType::default());
    service.request_replicas(1);
    service.launch_tasks(2).unwrap();
    service.deploy_ecs_service("app:v1", 20);
    service.advance_seconds(30);
    let directory = tempfile::tempdir().unwrap();
    Sandbox::open(directory.path()).unwrap().0.save_account(&service.account).unwrap();

    let (_sandbox, mut reopened_account) = Sandbox::open(directory.path()).unwrap();
    reopened_account.advance_clock_to(Time::EPOCH);
    assert_eq!(reopened_account.now(), service.account.now());
    reopened_account.advance_time(seconds(600));
    service.advance_seconds(600);
    assert_eq!(reopened_account.count_serving_tasks(&get_service_key()), 20);
    assert!(serialize_account(&reopened_account) == serialize_account(&service.account));
}

#[test]
fn locks_sandbox_directory_exclusively() {
    let directory = tempfile::tempdir().unwrap();
    let first_sandbox = Sandbox::open(directory.path()).unwrap();
    let diagnostic = Sandbox::open(directory.path()).err().unwrap();
    assert!(diagnostic.message.ends_with("is locked by another ecs-roll process"), "{diagnostic}");
    drop(first_sandbox);
    assert!(Sandbox::open(directory.path()).is_ok());
}

#[test]
fn rejects_corrupt_or_newer_file_without_quoting_or_modifying_it() {
    for (file_content, expected_message) in [
        ("", "is corrupt"),
        (r#"{"format": 1, "account": {"timings": "hunter2"}}"#, "is corrupt"),
        (r#"{"format": 2, "account": []}"#, "has format 2"),
    ] {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("account.json");
        fs::write(&path, file_content).unwrap();
        let diagnostic = Sandbox::open(directory.path()).err().unwrap();
        assert!(
            diagnostic.message.contains(expected_message)
                && !diagnostic.message.contains("hunter2"),
            "{diagnostic}"
        );
        assert_eq!(fs::read_to_string(&path).unwrap(), file_content);
    }
}

#[test]
fn provisions_resources_idempotently() {
    for fields in [
        with_cloud_map(with_target_group(NLB_GROUP_ARN, build_fargate_fields())),
        with_target_group(ALB_GROUP_ARN, json!({"launchType": "EC2"})),
    ] {
        let mut service = TestService::new(fields);
        let initial_account_json = serialize_account(&service.account);
        service
            .account
            .provision_resources(std::slice::from_ref(&service.spec), &AccountSpec::default());
        assert!(serialize_account(&service.account) == initial_account_json);
    }
}

#[test]
fn applies_account_limits_and_sets_id_only_on_empty_account() {
    let build_spec = |id: &str| AccountSpec {
        id: Some(id.into()),
        limits: [(Limit::FargateVcpus, LimitValue::Quota(6))].into(),
        ..AccountSpec::default()
    };
    let (spec, mut account) = (TestService::new(build_fargate_fields()).spec, Account::new(1));
    account.provision_resources(&[spec], &build_spec("111111111111"));
    account.provision_resources(&[], &build_spec("222222222222"));
    assert_eq!(
        (account.get_id(), account.get_limit(Limit::FargateVcpus)),
        ("111111111111", LimitValue::Quota(6))
    );
}

fn copy_account(service: &mut TestService) -> Account {
    let (source_account, cluster) = (&mut service.account, ClusterName::from("prod"));
    let mut imported_account = Account::new(2).with_timings(source_account.get_timings().clone());
    imported_account.advance_clock_to(source_account.now());
    imported_account
        .provision_resources(std::slice::from_ref(&service.spec), &AccountSpec::default());
    source_account.iter_items().for_each(|item| imported_account.add_item(item.clone()));
    imported_account.import_definition(
        source_account.send_request(DescribeTaskDefinition { name: "web".into() }).unwrap(),
    );
    source_account
        .get_ecs_service(&get_service_key())
        .into_iter()
        .for_each(|view| imported_account.import_service(&cluster, view));
    source_account
        .list_alive_tasks()
        .iter()
        .for_each(|task| imported_account.import_task(&cluster, task));
    for (target, health) in source_account.list_targets(&ALB_GROUP_ARN.into()) {
        imported_account.import_target(&ALB_GROUP_ARN.into(), &target, health);
    }
    for instance in source_account.list_cloud_map_instances(&CLOUD_MAP_SERVICE_ARN.into()) {
        imported_account.import_instance(&CLOUD_MAP_SERVICE_ARN.into(), instance.clone());
    }
    imported_account.reset_stats();
    imported_account
}

#[test]
fn imports_serving_tasks_and_resumes_starting_tasks() {
    let mut service = TestService::new(with_target_group(ALB_GROUP_ARN, build_fargate_fields()));
    service.request_replicas(3);
    let serving_tasks = service.start_serving_tasks(3);
    let starting_task = service.launch_tasks(1).unwrap().tasks.remove(0);
    service.account = copy_account(&mut service);
    assert!(service.account.is_fully_served(&get_service_key()));
    let new_task = service.start_tasks(1).remove(0);
    assert!(
        service.get_current_task(&starting_task).is_running()
            && serving_tasks.iter().all(|task| task.ip != new_task.ip)
    );
    service.advance_seconds(60);
    service.deregister_target(&serving_tasks[0]);
    assert_eq!(service.list_violations(), [Invariant::MinAvailable]);
}

#[test]
fn imports_ecs_service_in_steady_state_and_redeploys_it() {
    let mut service =
        TestService::new(with_cloud_map(with_target_group(ALB_GROUP_ARN, build_fargate_fields())));
    service.deploy_ecs_service("app:v1", 3);
    service.advance_seconds(60);
    service.account = copy_account(&mut service);
    service.advance_seconds(60);
    assert_eq!((service.get_stats().launched_count, service.get_stats().min_serving_count), (0, 3));
    service.deploy_ecs_service("app:v2", 3);
    service.advance_seconds(60);
    assert_eq!(service.get_stats().serving_by_image, [("app:v2".into(), 3)].into());
    assert_eq!(
        (
            service.account.list_targets(&ALB_GROUP_ARN.into()).len(),
            service.account.list_cloud_map_instances(&CLOUD_MAP_SERVICE_ARN.into()).len()
        ),
        (3, 3)
    );
}

#[test]
fn provisions_enough_resources_for_bundled_manifests() {
    let examples = fs::read_dir("examples").unwrap().map(|entry| entry.unwrap().path());
    for path in examples.filter(|path| path.is_file()).chain(["manifests".into()]) {
        let manifests =
            load_manifests(&LoadOptions { paths: vec![path], ..LoadOptions::default() }).unwrap();
        let mut account = Account::new(1);
        account.provision_resources(&manifests.services, &manifests.account);
        for spec in &manifests.services {
            let replicas = spec.replicas.or(Some(1));
            account.deploy_service_externally(&ServiceSpec { replicas, ..spec.clone() }).unwrap();
        }
        account.advance_time(seconds(900));
        for spec in &manifests.services {
            assert!(account.is_fully_served(&spec.key), "{}", spec.key);
        }
    }
}
