//! Cloud Map: instances, their asynchronous operations, and DNS records that are cached after
//! removal.

use super::handler::HandleRequest;
use crate::model::api::{
    DeregisterInstance, GetOperation, GetService, ListInstances, RegisterInstance,
};
use crate::model::{
    ApiErrorKind, ApiOperation, CloudMapInstance, CloudMapService, IdempotencyToken, Limit,
    OperationId, RegistryArn, TaskId, Time, seconds,
};
use crate::sim::fault_injection::sample_fault;
use crate::sim::ground_truth::serving::update_serving_state;
use crate::sim::invariants::ownership::check_instance_ownership;
use crate::sim::limits::is_over_quota;
use crate::sim::response::{ServiceError, ServiceResult, build_error, build_not_found_error};
use crate::sim::state::{
    ADDRESS_ATTRIBUTE, AccountState, InjectedFault, Operation, Owner, PORT_ATTRIBUTE,
    STOPPED_TASK_RETENTION, SimCloudMapService, SimInstance, SimulationEvent,
};

/// Adds a Cloud Map service, or updates its settings. Ignores `service.instance_count`.
pub fn add_cloud_map_service(
    account: &mut AccountState,
    arn: RegistryArn,
    service: CloudMapService,
) {
    let new_service =
        SimCloudMapService { view: CloudMapService::default(), instances: Default::default() };
    account.cloud_map.services.entry(arn).or_insert(new_service).view = service;
}

/// Returns the instances that Cloud Map service `service_arn` lists.
pub fn list_cloud_map_instances<'a>(
    account: &'a AccountState,
    service_arn: &RegistryArn,
) -> Vec<&'a CloudMapInstance> {
    let sim_instances = account
        .cloud_map
        .services
        .get(service_arn)
        .into_iter()
        .flat_map(|service| service.instances.values());
    sim_instances
        .filter(|sim_instance| sim_instance.listed_at.is_some())
        .map(|sim_instance| &sim_instance.instance)
        .collect()
}

fn build_duplicate_request_error(operation: &OperationId) -> ServiceError {
    let message = "DuplicateRequest: Another operation on this instance is in progress.";
    build_error(ApiErrorKind::OperationInProgress(Some(operation.clone())), message)
}

fn validate_instance(call: &RegisterInstance, service: &CloudMapService) -> ServiceResult<()> {
    let CloudMapInstance { id, attributes } = &call.instance;
    let is_id_character =
        |character: char| character.is_ascii_alphanumeric() || "_/:.@-".contains(character);
    let is_attribute_missing = |record_type: &str, attribute: &str| {
        service.record_types.iter().any(|service_record_type| service_record_type == record_type)
            && !attributes.contains_key(attribute)
    };
    let reason = if !(1..=64).contains(&id.len()) || !id.chars().all(is_id_character) {
        "InstanceId is not valid"
    } else if call.token.len() > 64 {
        "CreatorRequestId is too long"
    } else if is_attribute_missing("A", ADDRESS_ATTRIBUTE)
        || is_attribute_missing("SRV", ADDRESS_ATTRIBUTE)
        || is_attribute_missing("SRV", PORT_ATTRIBUTE)
    {
        "An attribute that the service's DNS records need is missing"
    } else {
        return Ok(());
    };
    Err(build_error(ApiErrorKind::Invalid, format!("InvalidInput: {reason}")))
}

pub fn register_instance(
    account: &mut AccountState,
    call: &RegisterInstance,
    owner: Owner,
) -> ServiceResult<OperationId> {
    let service = account.cloud_map.get_service(&call.service_arn)?;
    validate_instance(call, &service.view)?;
    if let Some(operation) = account.cloud_map.operations_by_token.get(&call.token) {
        return Ok(operation.clone());
    }
    let id = &call.instance.id;
    let existing_instance = service.instances.get(id).cloned();
    if let Some(operation) =
        existing_instance.as_ref().and_then(|sim_instance| sim_instance.operation.as_ref())
    {
        return Err(build_duplicate_request_error(operation));
    }
    let services = account.cloud_map.services.values();
    let namespace_services =
        services.filter(|other_service| other_service.view.namespace == service.view.namespace);
    let namespace_instance_count: usize =
        namespace_services.map(|other_service| other_service.instances.len()).sum();
    let service_instance_count = service.instances.len();
    match existing_instance {
        Some(sim_instance) => {
            check_instance_ownership(account, &call.service_arn, &sim_instance, owner);
            if let Some(sim_instance) = account.cloud_map.get_instance_mut(&call.service_arn, id) {
                sim_instance.instance = call.instance.clone();
            }
        }
        None if is_over_quota(
            account,
            Limit::InstancesPerCloudMapService,
            service_instance_count as u32 + 1,
        ) || is_over_quota(
            account,
            Limit::InstancesPerNamespace,
            namespace_instance_count as u32 + 1,
        ) =>
        {
            let message = "ResourceLimitExceeded: The quota on the number of instances is reached.";
            return Err(build_error(ApiErrorKind::QuotaReached, message));
        }
        None => add_unlisted_instance(account, &call.service_arn, call.instance.clone(), owner),
    }
    Ok(begin_operation(account, &call.service_arn, id, Some(call.token.clone()), owner))
}

/// Adds `instance` without listing it.
pub fn add_unlisted_instance(
    account: &mut AccountState,
    arn: &RegistryArn,
    instance: CloudMapInstance,
    owner: Owner,
) {
    let address = instance.attributes.get(ADDRESS_ATTRIBUTE);
    let task_by_id = account.tasks.get(&instance.id).filter(|task| {
        let container_instance =
            account.get_container_instance(&task.cluster, task.view.container_instance.as_ref());
        // An account built from a snapshot generates its container instances' addresses, so they
        // cannot be compared.
        container_instance.is_some() && task.view.subnet.is_none()
            || task.view.ip.as_ref() == address
    });
    let get_address_owner = || account.network.get_address_owner(address?).cloned();
    let task = task_by_id.map(|task| task.view.id.clone()).or_else(get_address_owner);
    let Some(service) = account.cloud_map.services.get_mut(arn) else { return };
    if let Some(task) = task.as_ref().and_then(|id| account.tasks.get_mut(id)) {
        task.traffic.instance_count += 1;
    }
    let sim_instance = SimInstance { instance, owner, task, listed_at: None, operation: None };
    service.instances.insert(sim_instance.instance.id.clone(), sim_instance);
}

fn deregister_instance(
    account: &mut AccountState,
    call: &DeregisterInstance,
    requester: Owner,
) -> ServiceResult<OperationId> {
    let sim_instance =
        account.cloud_map.get_service(&call.service_arn)?.instances.get(&call.instance_id);
    let build_missing_error =
        || build_not_found_error("InstanceNotFound: No instance exists with the specified ID.");
    let sim_instance = sim_instance
        .filter(|sim_instance| sim_instance.listed_at.is_some())
        .cloned()
        .ok_or_else(build_missing_error)?;
    if let Some(operation) = &sim_instance.operation {
        return Err(build_duplicate_request_error(operation));
    }
    check_instance_ownership(account, &call.service_arn, &sim_instance, requester);
    set_task_listed(account, &call.service_arn, sim_instance.task.as_ref(), false);
    Ok(begin_operation(account, &call.service_arn, &call.instance_id, None, requester))
}

fn begin_operation(
    account: &mut AccountState,
    service_arn: &RegistryArn,
    instance_id: &str,
    token: Option<IdempotencyToken>,
    requester: Owner,
) -> OperationId {
    let id = OperationId::from(format!(
        "{:016x}-{:016x}",
        account.rng.next_u64(),
        account.rng.next_u64()
    ));
    let api_operation = if token.is_some() {
        ApiOperation::RegisterInstance
    } else {
        ApiOperation::DeregisterInstance
    };
    // The ECS scheduler's operations never fail, because it would retry them until they succeed.
    let is_failing = requester == Owner::Client
        && sample_fault(account, InjectedFault::FailedOperation, api_operation);
    if let Some(token) = &token {
        account.cloud_map.operations_by_token.insert(token.clone(), id.clone());
    }
    if let Some(sim_instance) = account.cloud_map.get_instance_mut(service_arn, instance_id) {
        sim_instance.operation = Some(id.clone());
    }
    let ends_at = account.sample_future_time(account.timings.operation);
    if let Some(task) = account.tasks.get_mut(instance_id).filter(|_| token.is_some()) {
        task.registration_delay += ends_at - account.now;
    }
    let (service_arn, instance_id) = (service_arn.clone(), instance_id.to_owned());
    let operation = Operation { service_arn, instance_id, token, is_failing, is_complete: false };
    account.cloud_map.operations.insert(id.clone(), operation);
    account.event_queue.push(ends_at, SimulationEvent::OperationCompleted(id.clone()));
    id
}

pub fn complete_operation(account: &mut AccountState, id: &OperationId) {
    account
        .event_queue
        .push(account.now + STOPPED_TASK_RETENTION, SimulationEvent::OperationExpired(id.clone()));
    let Some(operation) = account.cloud_map.operations.get_mut(id) else { return };
    operation.is_complete = true;
    operation.is_failing |= !account.cloud_map.services.contains_key(&operation.service_arn);
    let Operation { service_arn, instance_id, token, is_failing, .. } = operation.clone();
    let sim_instance = account.cloud_map.get_instance_mut(&service_arn, &instance_id);
    let Some(sim_instance) =
        sim_instance.filter(|sim_instance| sim_instance.operation.as_ref() == Some(id))
    else {
        return;
    };
    sim_instance.operation = None;
    let is_listed = if is_failing { sim_instance.listed_at.is_some() } else { token.is_some() };
    if is_listed {
        mark_instance_listed(account, &service_arn, &instance_id);
    } else {
        remove_instance(account, &service_arn, &instance_id);
    }
}

pub fn mark_instance_listed(
    account: &mut AccountState,
    service_arn: &RegistryArn,
    instance_id: &str,
) {
    let Some(sim_instance) = account.cloud_map.get_instance_mut(service_arn, instance_id) else {
        return;
    };
    sim_instance.listed_at.get_or_insert(account.now);
    let task = sim_instance.task.clone();
    set_task_listed(account, service_arn, task.as_ref(), true);
}

/// Removes an instance immediately, as another user can. DNS resolvers cache it for the TTL.
pub fn remove_instance(account: &mut AccountState, service_arn: &RegistryArn, instance_id: &str) {
    let Some(service) = account.cloud_map.services.get_mut(service_arn) else { return };
    let Some(sim_instance) = service.instances.remove(instance_id) else { return };
    if let Some(task) = sim_instance.task.as_ref().and_then(|id| account.tasks.get_mut(id)) {
        let traffic = &mut task.traffic;
        traffic.instance_count = traffic.instance_count.saturating_sub(1);
        if sim_instance.listed_at.is_some() {
            let expires_at = account.now + seconds(service.view.ttl_seconds);
            traffic.dns_expires_at = traffic.dns_expires_at.max(expires_at);
        }
    }
    set_task_listed(account, service_arn, sim_instance.task.as_ref(), false);
}

fn set_task_listed(
    account: &mut AccountState,
    service_arn: &RegistryArn,
    task: Option<&TaskId>,
    is_listed: bool,
) {
    let Some(id) = task else { return };
    let Some(task) = account.tasks.get_mut(id) else { return };
    task.cloud_map_services.retain(|other_arn| other_arn != service_arn);
    task.cloud_map_services.extend(is_listed.then(|| service_arn.clone()));
    update_serving_state(account, id);
}

impl HandleRequest for GetService {
    const RATE_LIMITS: &[Limit] = &[Limit::CloudMapService];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.cloud_map.describe_service(&self.service_arn)
    }
}

impl HandleRequest for ListInstances {
    const RATE_LIMITS: &[Limit] = &[Limit::CloudMapList];

    fn handle_request(
        &self,
        account: &mut AccountState,
        as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.cloud_map.list_instances(self, as_of)
    }
}

impl HandleRequest for RegisterInstance {
    const RATE_LIMITS: &[Limit] = &[Limit::CloudMapRegister];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        register_instance(account, self, Owner::Client)
    }
}

impl HandleRequest for DeregisterInstance {
    const RATE_LIMITS: &[Limit] = &[Limit::CloudMapDeregister];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        deregister_instance(account, self, Owner::Client)
    }
}

impl HandleRequest for GetOperation {
    const RATE_LIMITS: &[Limit] = &[Limit::CloudMapOperation];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.cloud_map.get_operation_status(&self.operation)
    }
}
