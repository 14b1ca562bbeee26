//! RunTask: validation, rate limits and `clientToken` idempotency.

use std::sync::Arc;
use std::time::Duration;

use sha2::{Digest, Sha256};

use super::launch::{LaunchRequest, launch_task, resolve_images, validate_launch};
use super::placement::NO_CAPACITY;
use crate::model::api::{RunTask, RunTaskOutput};
use crate::model::{
    ApiErrorKind, ApiOperation, CapacityPool, ClusterName, IdempotencyToken, Limit, RunTaskFailure,
    Task, TaskId, TaskStatus, TaskStop, Time,
};
use crate::sim::fault_injection::sample_fault;
use crate::sim::ground_truth::queries::get_direct_membership;
use crate::sim::invariants::launch::check_launch;
use crate::sim::limits::{
    count_tokens, get_launch_bucket, is_over_provisioning_quota, try_consume_tokens,
};
use crate::sim::response::{ServiceResult, build_error, validate_parameter};
use crate::sim::services::handler::HandleRequest;
use crate::sim::state::{
    AccountState, IdempotencyRecord, InjectedFault, InsufficientTokensBehavior, Owner,
    PlacementOptions, STOPPED_TASK_RETENTION, SimulationEvent, build_blank_task,
};

const TOKEN_LIFETIME: Duration = Duration::from_hours(24);

fn hash_parameters(call: &RunTask) -> String {
    let RunTask {
        definition,
        count,
        started_by,
        group,
        capacity,
        network,
        command,
        extra_fields,
        ..
    } = call;
    let parameters =
        (definition, count, started_by, group, capacity, network, command, extra_fields);
    hex::encode(Sha256::digest(serde_json::to_vec(&parameters).unwrap_or_default()))
}

/// Removes the record of `token` once all of its tasks have expired.
pub fn expire_token(account: &mut AccountState, cluster: ClusterName, token: IdempotencyToken) {
    let key = (cluster, token);
    let is_expired =
        |record: &IdempotencyRecord| record.tasks.iter().all(|id| account.tasks.get(id).is_none());
    if account.idempotency_records.get(&key).is_some_and(is_expired) {
        account.idempotency_records.remove(&key);
    }
}

fn replay_run_task(
    account: &AccountState,
    record: &IdempotencyRecord,
    parameters_hash: &str,
    call: &RunTask,
) -> ServiceResult<RunTaskOutput> {
    if record.parameters_hash != parameters_hash {
        let message = "ConflictException: The clientToken is in use with other parameters.";
        return Err(build_error(ApiErrorKind::TokenInUse(record.tasks.clone()), message));
    }
    let get_replayed_task = |id: &TaskId| match account.tasks.get(id) {
        Some(task) if task.view.status != TaskStatus::Stopped => task.view.clone(),
        // ECS returns only the ARN and the status of a stopped task.
        _ => Arc::new(Task {
            status: TaskStatus::Stopped,
            stop: Some(TaskStop::new("", "")),
            ..build_blank_task(id.clone(), call.capacity.clone())
        }),
    };
    let tasks = record.tasks.iter().map(get_replayed_task).collect();
    Ok(RunTaskOutput { tasks, failures: record.failures.clone() })
}

fn build_launch_request(account: &AccountState, call: &RunTask) -> ServiceResult<LaunchRequest> {
    account.get_cluster(&call.cluster)?;
    validate_parameter((1..=10).contains(&call.count), "count must be between 1 and 10.")?;
    let is_valid_token = (1..=64).contains(&call.token.len())
        && call.token.chars().all(|character| character.is_ascii_graphic());
    validate_parameter(is_valid_token, "clientToken is not valid.")?;
    let is_valid_character =
        |character: char| character.is_ascii_alphanumeric() || "-_/".contains(character);
    let is_valid_started_by =
        call.started_by.len() <= 128 && call.started_by.chars().all(is_valid_character);
    validate_parameter(is_valid_started_by, "startedBy is not valid.")?;
    validate_parameter(!call.group.starts_with("service:"), "Invalid namespace for group.")?;
    let propagate_tags = call.extra_fields.get_string("propagateTags");
    validate_parameter(propagate_tags != Some("SERVICE"), "propagateTags cannot be SERVICE.")?;
    let definition = account.task_definitions.find_active_definition(&call.definition)?;
    let launch_spec = definition.launch_spec.clone();
    validate_launch(account, &call.cluster, &call.capacity, &launch_spec, call.network.as_ref())?;
    if let Some((container, _)) = &call.command {
        let has_container = launch_spec.summary.find_container(container).is_some();
        validate_parameter(
            has_container,
            "Override for a container that is not in the TaskDefinition.",
        )?;
    }
    if call.capacity.get_pool() == CapacityPool::Instances
        && account.iter_container_instances(&call.cluster).next().is_none()
    {
        let message =
            "InvalidParameterException: No Container Instances were found in your cluster.";
        return Err(build_error(ApiErrorKind::NoCapacity, message));
    }
    Ok(LaunchRequest {
        cluster: call.cluster.clone(),
        definition: definition.arn.clone(),
        resolved_images: resolve_images(account, &launch_spec),
        launch_spec,
        capacity: call.capacity.clone(),
        placement_options: PlacementOptions::new(call.network.as_ref(), &call.extra_fields),
        started_by: call.started_by.clone(),
        group: call.group.clone(),
        owner: Owner::Client,
        token: Some(call.token.clone()),
        membership: get_direct_membership(account, &call.cluster, &call.started_by, &call.group),
        command: call.command.clone(),
    })
}

/// Returns how many tasks of `call` the launch bucket and the PROVISIONING quota allow.
fn admit_launches(account: &mut AccountState, call: &RunTask) -> ServiceResult<u32> {
    let pool = call.capacity.get_pool();
    if pool == CapacityPool::AutoScaling
        && is_over_provisioning_quota(account, &call.cluster, call.count)
    {
        let message = "ClientException: Tasks provisioning capacity limit exceeded.";
        return Err(build_error(ApiErrorKind::QuotaReached, message));
    }
    let Some(bucket) = get_launch_bucket(pool) else { return Ok(call.count) };
    let admitted_count = match account.limits.insufficient_tokens_behavior {
        InsufficientTokensBehavior::RejectAll => call.count,
        InsufficientTokensBehavior::LaunchPartially => {
            count_tokens(account, bucket).clamp(1, call.count)
        }
    };
    try_consume_tokens(account, &[bucket], admitted_count)?;
    if admitted_count < call.count {
        account.stats.record_limit_hit(bucket);
    }
    Ok(admitted_count)
}

impl HandleRequest for RunTask {
    const RATE_LIMITS: &[Limit] = &[Limit::TaskWrite];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        let pool = self.capacity.get_pool();
        if pool.is_fargate() {
            try_consume_tokens(account, &[Limit::FargateRunTask], 1)?;
        }
        let key = (self.cluster.clone(), self.token.clone());
        let parameters_hash = hash_parameters(self);
        if let Some(record) =
            account.idempotency_records.get(&key).filter(|record| account.now < record.expires_at)
        {
            return replay_run_task(account, record, &parameters_hash, self);
        }
        let mut request = build_launch_request(account, self)?;
        let mut output = RunTaskOutput::default();
        let mut launch_count = admit_launches(account, self)?;
        if launch_count < self.count {
            output.failures.push(RunTaskFailure::new("Rate exceeded"));
        } else if sample_fault(account, InjectedFault::PartialLaunch, ApiOperation::RunTask) {
            launch_count = account.rng.sample_index(launch_count as usize) as u32;
            output.failures.push(RunTaskFailure::new(NO_CAPACITY));
        }
        // One call spreads its tasks over the subnets, but separate calls are not balanced against
        // each other.
        let subnet_count = request.placement_options.subnets.len();
        request.placement_options.subnets.rotate_left(account.rng.sample_index(subnet_count));
        for _ in 0..launch_count {
            request.placement_options.subnets.rotate_left(subnet_count.min(1));
            match launch_task(account, &request) {
                Ok(task) => output.tasks.push(task),
                Err(failure) => output.failures.push(failure),
            }
        }
        account.stats.rejected_task_count += u64::from(self.count) - output.tasks.len() as u64;
        check_launch(account, self, request.membership.as_ref(), &output.tasks);

        let tasks: Vec<TaskId> = output.tasks.iter().map(|task| task.id.clone()).collect();
        if tasks.is_empty() {
            account.event_queue.push(
                account.now + STOPPED_TASK_RETENTION,
                SimulationEvent::TokenExpired(key.0.clone(), key.1.clone()),
            );
        }
        let (failures, expires_at) = (output.failures.clone(), account.now + TOKEN_LIFETIME);
        account
            .idempotency_records
            .insert(key, IdempotencyRecord { parameters_hash, tasks, failures, expires_at });
        Ok(output)
    }
}
