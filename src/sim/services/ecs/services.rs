//! The calls that create, update, delete and read ECS services.

use serde_json::{Value, json};

use super::launch::validate_launch;
use crate::model::api::{
    CreateService, DeleteService, DescribeServices, ListServices, UpdateService,
};
use crate::model::{
    ApiErrorKind, CapacityProviderStrategyItem, DefinitionArn, Deployment, DeploymentState,
    Document, EcsService, EcsServiceStatus, Limit, NetworkMode, ServiceKey, ServiceName,
    TargetKind, TaskStatus, Time,
};
use crate::sim::json::insert_defaults;
use crate::sim::limits::is_over_quota;
use crate::sim::response::{
    ServiceResult, build_error, build_invalid_parameter_error, build_not_found_error,
    paginate_by_index, validate_batch_size, validate_parameter,
};
use crate::sim::services::ecs::scheduler::service_state::update_desired_release;
use crate::sim::services::ecs::scheduler::wakeup::wake_scheduler;
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{
    AccountState, CREATE_ONLY_FIELDS, DEPLOYED_FIELDS, SimDeployment, SimService,
    list_capacity_options, parse_service_fields,
};

/// Merges a request's `fields` into `document`. `deploymentConfiguration` is merged key by key.
fn merge_service_fields(document: &mut Document, mut fields: Document) {
    if let Some(Value::Object(settings)) = fields.get_mut("deploymentConfiguration") {
        insert_defaults(settings, document.remove("deploymentConfiguration").unwrap_or_default());
    }
    if fields.get("capacityProviderStrategy").is_some_and(|strategy| strategy != &json!([])) {
        document.remove("launchType");
    }
    document.append(&mut fields);
    if let Some(Value::Object(network)) = document
        .get_mut("networkConfiguration")
        .and_then(|configuration| configuration.get_mut("awsvpcConfiguration"))
    {
        insert_defaults(network, json!({"assignPublicIp": "DISABLED", "securityGroups": []}));
    }
}

fn take_desired_count(fields: &mut Document) -> Option<u32> {
    fields
        .remove("desiredCount")?
        .as_u64()
        .map(|desired_count| desired_count.try_into().unwrap_or(u32::MAX))
}

pub fn create_service(
    account: &mut AccountState,
    call: &CreateService,
) -> ServiceResult<EcsService> {
    let key = &call.key;
    let default_strategy = account.get_cluster(&key.cluster)?.default_strategy.clone();
    validate_parameter(call.token.len() <= 36, "clientToken can have at most 36 characters.")?;
    match account
        .services
        .get(key)
        .filter(|existing_service| existing_service.status != EcsServiceStatus::Inactive)
    {
        Some(existing_service) if existing_service.token == call.token => {
            return Ok(build_service_view(account, key, existing_service));
        }
        Some(_) => {
            let message = "InvalidParameterException: Creation of service was not idempotent.";
            return Err(build_error(ApiErrorKind::Conflict, message));
        }
        None => {}
    }
    let mut fields = call.fields.clone();
    let desired_count = take_desired_count(&mut fields);
    let is_daemon = fields.get_string("schedulingStrategy") == Some("DAEMON");
    validate_parameter(is_daemon || desired_count.is_some(), "desiredCount is missing.")?;
    validate_parameter(
        !is_daemon || desired_count.is_none(),
        "The daemon scheduling strategy does not support a desired count.",
    )?;
    let mut document = build_service_defaults(account, key, is_daemon, &default_strategy, &fields);
    merge_service_fields(&mut document, fields);
    let definition = validate_service(account, key, &mut document, desired_count)?;
    let service = SimService {
        token: call.token.clone(),
        stale_view: Some((None, account.now)),
        ..SimService::new(document, desired_count.unwrap_or(0))
    };
    account.services.insert(key.clone(), service);
    finish_service_change(account, key, Some(definition))
}

fn build_service_defaults(
    account: &AccountState,
    key: &ServiceKey,
    is_daemon: bool,
    strategy: &[CapacityProviderStrategyItem],
    fields: &Document,
) -> Document {
    let mut defaults = Document::from_value(json!({
        "serviceName": key.name,
        "serviceArn": account.format_arn("ecs", &format!("service/{key}")),
        "clusterArn": account.format_arn("ecs", &format!("cluster/{}", key.cluster)),
        "createdAt": account.now.as_micros() / 1_000_000,
        "schedulingStrategy": "REPLICA",
        "deploymentController": {"type": "ECS"},
        "deploymentConfiguration": {
            "maximumPercent": if is_daemon { 100 } else { 200 },
            "minimumHealthyPercent": if is_daemon { 0 } else { 100 },
            "deploymentCircuitBreaker": {"enable": false, "rollback": false},
            "strategy": "ROLLING",
            "bakeTimeInMinutes": 0,
        },
        "loadBalancers": [],
        "serviceRegistries": [],
        "placementConstraints": [],
        "placementStrategy": [],
        "healthCheckGracePeriodSeconds": 0,
        "enableECSManagedTags": false,
        "enableExecuteCommand": false,
        "propagateTags": "NONE",
        "availabilityZoneRebalancing": if is_daemon { "DISABLED" } else { "ENABLED" },
    }));
    let capacity = match fields.get_string("launchType") {
        Some("FARGATE") => json!({"platformVersion": "LATEST", "platformFamily": "Linux"}),
        None if !strategy.is_empty() => json!({"capacityProviderStrategy": strategy}),
        _ => json!({"launchType": "EC2"}),
    };
    insert_defaults(&mut defaults, capacity);
    defaults
}

pub fn update_service(
    account: &mut AccountState,
    call: &UpdateService,
) -> ServiceResult<EcsService> {
    let key = &call.key;
    let existing_service = find_service(account, key)?;
    let is_active = existing_service.status == EcsServiceStatus::Active;
    let build_inactive_error =
        || build_not_found_error("ServiceNotActiveException: Service was not ACTIVE.");
    is_active.then_some(()).ok_or_else(build_inactive_error)?;
    let mut fields = call.fields.clone();
    if let Some(field) = CREATE_ONLY_FIELDS.iter().find(|field| fields.contains_key(**field)) {
        return Err(build_invalid_parameter_error(format!("{field} cannot be updated.")));
    }
    let desired_count = take_desired_count(&mut fields);
    validate_parameter(
        !existing_service.is_daemon() || desired_count.is_none(),
        "The daemon scheduling strategy does not support a desired count.",
    )?;
    let is_forced = fields.remove("forceNewDeployment") == Some(Value::Bool(true));
    let (previous_view, mut document) =
        (build_service_view(account, key, existing_service), existing_service.document.clone());
    merge_service_fields(&mut document, fields);
    let definition = validate_service(account, key, &mut document, desired_count)?;
    let is_changed = |field: &str| document.get(field) != previous_view.document.get(field);
    let message = "When switching capacity provider strategy, you must force a new deployment.";
    validate_parameter(is_forced || !is_changed("capacityProviderStrategy"), message)?;
    let should_start_deployment = is_forced || DEPLOYED_FIELDS.into_iter().any(is_changed);
    if let Some(service) = account.services.get_mut(key) {
        service.document = document;
        service.desired_count = desired_count.unwrap_or(service.desired_count);
        service.stale_view = Some((Some(previous_view), account.now));
    }
    finish_service_change(account, key, should_start_deployment.then_some(definition))
}

/// Starts a deployment of `definition`, if it is given, and wakes the scheduler.
fn finish_service_change(
    account: &mut AccountState,
    key: &ServiceKey,
    definition: Option<DefinitionArn>,
) -> ServiceResult<EcsService> {
    if let Some((definition, service)) = definition.zip(account.services.get_mut(key)) {
        let id = format!("ecs-svc/{:019}", account.rng.next_u64() >> 1);
        let view = Deployment {
            state_reason: Some(format!("ECS deployment {id} in progress.")),
            id: id.into(),
            definition,
            state: Some(DeploymentState::InProgress),
            desired_count: 0,
            running_count: 0,
            pending_count: 0,
            failed_task_count: 0,
            created_at: Some(account.now),
        };
        service.deployments.insert(0, SimDeployment::new(view, &service.document));
    }
    update_desired_release(account, key);
    if let Some(service_ground_truth) =
        account.ground_truth.get_mut(key).filter(|_| !account.checker.is_client_call)
    {
        service_ground_truth.externally_updated_at = account.now;
    }
    wake_scheduler(account, key);
    find_service(account, key).map(|service| build_service_view(account, key, service))
}

/// Validates `document`. Resolves its task definition to an ARN, stores that in it and returns it.
fn validate_service(
    account: &mut AccountState,
    key: &ServiceKey,
    document: &mut Document,
    desired_count: Option<u32>,
) -> ServiceResult<DefinitionArn> {
    let fields = parse_service_fields(document)?;
    let desired_count = desired_count.unwrap_or(0);
    if is_over_quota(account, Limit::TasksPerService, desired_count) {
        return Err(build_invalid_parameter_error(
            "desiredCount is above the limit on tasks per service.",
        ));
    }
    let name = document.get_string("taskDefinition").unwrap_or_default();
    // A service that already runs an INACTIVE revision can still be scaled.
    let active_service =
        account.services.get(key).filter(|service| service.status == EcsServiceStatus::Active);
    let definition =
        match active_service.and_then(|service| service.document.get_string("taskDefinition")) {
            Some(running_name) if running_name == name => {
                account.task_definitions.find_definition(name)?
            }
            _ => account.task_definitions.find_active_definition(name)?,
        };
    let summary = &definition.launch_spec.summary;
    for capacity in list_capacity_options(&fields) {
        validate_launch(
            account,
            &key.cluster,
            &capacity,
            &definition.launch_spec,
            fields.get_awsvpc_configuration(),
        )?;
    }
    for balancer in fields.get_load_balancers() {
        let container = summary.find_container(&balancer.container_name);
        let has_port =
            container.is_some_and(|container| container.ports.contains(&balancer.container_port));
        validate_parameter(
            has_port,
            "The container of a load balancer does not have that port defined.",
        )?;
        let Some(arn) = &balancer.target_group_arn else { continue };
        let group = account
            .load_balancing
            .get_target_group(arn)
            .map_err(|_| build_invalid_parameter_error("Unable to find the target group."))?;
        validate_parameter(
            !group.view.load_balancers.is_empty(),
            "The target group does not have an associated load balancer.",
        )?;
        let is_compatible =
            (group.view.kind == TargetKind::Ip) == (summary.network_mode == NetworkMode::Awsvpc);
        validate_parameter(
            is_compatible,
            "The target type is incompatible with the task definition's network mode.",
        )?;
    }
    let has_cloud_map_service = |arn| account.cloud_map.services.contains_key(arn);
    validate_parameter(
        fields
            .get_service_registries()
            .iter()
            .all(|service_registry| has_cloud_map_service(&service_registry.registry_arn)),
        "The service registry does not exist.",
    )?;
    document.insert("taskDefinition".into(), definition.arn.as_str().into());
    Ok(definition.arn.clone())
}

/// Deletes service `key`, as DeleteService with `force` does.
pub fn delete_service(account: &mut AccountState, key: &ServiceKey) -> ServiceResult<()> {
    find_service(account, key)?;
    if let Some(service) =
        account.services.get_mut(key).filter(|service| service.status == EcsServiceStatus::Active)
    {
        (service.status, service.desired_count) = (EcsServiceStatus::Draining, 0);
    }
    finish_service_change(account, key, None).map(drop)
}

fn find_service<'a>(account: &'a AccountState, key: &ServiceKey) -> ServiceResult<&'a SimService> {
    account.get_cluster(&key.cluster)?;
    account
        .services
        .get(key)
        .ok_or_else(|| build_not_found_error("ServiceNotFoundException: Service not found."))
}

pub fn get_ecs_service(account: &AccountState, key: &ServiceKey) -> Option<EcsService> {
    account.services.get(key).map(|service| build_service_view(account, key, service))
}

fn build_service_view(
    account: &AccountState,
    key: &ServiceKey,
    service: &SimService,
) -> EcsService {
    let mut deployments: Vec<Deployment> = service
        .deployments
        .iter()
        .map(|deployment| Deployment { desired_count: 0, ..deployment.view.clone() })
        .collect();
    for task in
        service.tasks.values().filter_map(|service_task| account.tasks.get(&service_task.task_id))
    {
        let task_deployment =
            deployments.iter_mut().find(|deployment| *deployment.id == task.view.started_by);
        let Some(deployment) = task_deployment else { continue };
        deployment.running_count += u32::from(task.view.status == TaskStatus::Running);
        deployment.pending_count +=
            u32::from(task.view.status < TaskStatus::Running && task.is_alive());
        deployment.desired_count += u32::from(task.is_alive());
    }
    if let Some(primary_deployment) = deployments.first_mut() {
        primary_deployment.desired_count = service.desired_count;
    }
    let mut document = service.document.clone();
    let status_fields = json!({
        "status": format!("{:?}", service.status).to_uppercase(),
        "desiredCount": service.desired_count,
        "runningCount": deployments.iter().map(|deployment| deployment.running_count).sum::<u32>(),
        "pendingCount": deployments.iter().map(|deployment| deployment.pending_count).sum::<u32>(),
    });
    document.append(&mut Document::from_value(status_fields));
    EcsService {
        name: key.name.clone(),
        status: service.status,
        definition: document.get_string("taskDefinition").unwrap_or_default().into(),
        desired_count: service.desired_count,
        deployments,
        events: service.events.iter().cloned().collect(),
        document,
    }
}

impl HandleRequest for CreateService {
    const RATE_LIMITS: &[Limit] = &[Limit::ServiceWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        create_service(account, self)
    }
}

impl HandleRequest for UpdateService {
    const RATE_LIMITS: &[Limit] = &[Limit::ServiceWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        update_service(account, self)
    }
}

impl HandleRequest for DeleteService {
    const RATE_LIMITS: &[Limit] = &[Limit::ServiceWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        delete_service(account, &self.key)
    }
}

impl HandleRequest for DescribeServices {
    const RATE_LIMITS: &[Limit] = &[Limit::ServiceRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        validate_batch_size("services", self.names.len(), 10)?;
        let get_visible_view = |name: &ServiceName| {
            let key = ServiceKey { cluster: self.cluster.clone(), name: name.clone() };
            let service = account.services.get(&key)?;
            match &service.stale_view {
                Some((stale_view, superseded_at)) if as_of < *superseded_at => stale_view.clone(),
                _ => Some(build_service_view(account, &key, service)),
            }
        };
        Ok(self.names.iter().filter_map(get_visible_view).collect())
    }
}

impl HandleRequest for ListServices {
    const RATE_LIMITS: &[Limit] = &[Limit::ServiceRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.get_cluster(&self.cluster)?;
        let listed_services = account.services.iter().filter(|(key, service)| {
            key.cluster == self.cluster && service.status != EcsServiceStatus::Inactive
        });
        paginate_by_index(listed_services.map(|(key, _)| key.name.clone()), &self.page_token, 100)
    }
}
