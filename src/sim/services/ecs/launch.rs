//! Launches one task, for RunTask or for the service scheduler.

use std::sync::Arc;
use std::time::Duration;

use super::managed_scaling::enqueue_waiting_task;
use super::placement::{
    NO_CAPACITY, PlacementRequest, select_fargate_placement, select_instance_placement,
};
use super::task_behavior::{sample_command_behavior, sample_task_behavior};
use crate::model::{
    ApiOperation, AwsVpcConfiguration, Capacity, CapacityPool, ClusterName, Container,
    ContainerName, ContainerSummary, DefinitionArn, IdempotencyToken, RunTaskFailure, Task, TaskId,
    TaskStatus, Time, get_short_name,
};
use crate::sim::fault_injection::sample_fault;
use crate::sim::limits::{
    ENI_RATE_LIMITS, get_vcpu_quota, is_eni_rate_limited, is_over_quota, try_consume_tokens,
};
use crate::sim::response::{ServiceResult, build_invalid_parameter_error, validate_parameter};
use crate::sim::services::ecs::lifecycle::provision::apply_placement;
use crate::sim::services::ecs::lifecycle::update::schedule_transition;
use crate::sim::state::{
    AccountState, ImageBehavior, InjectedFault, LaunchSpec, Owner, Placement, PlacementOptions,
    ResidualTraffic, ServiceMembership, SimTask, SimulationEvent, TaskTransition, build_blank_task,
};

/// Maximum time that a task waits in PROVISIONING for a container instance.
const PLACEMENT_TIMEOUT: Duration = Duration::from_mins(30);

/// The parameters of one task launch.
pub struct LaunchRequest {
    pub cluster: ClusterName,
    pub definition: DefinitionArn,
    pub launch_spec: Arc<LaunchSpec>,
    pub resolved_images: Vec<String>,
    pub capacity: Capacity,
    pub placement_options: PlacementOptions,
    pub started_by: String,
    pub group: String,
    pub owner: Owner,
    pub token: Option<IdempotencyToken>,
    pub membership: Option<ServiceMembership>,
    pub command: Option<(ContainerName, Vec<String>)>,
}

/// Returns the image that each container of `launch_spec` would pull now.
pub fn resolve_images(account: &AccountState, launch_spec: &LaunchSpec) -> Vec<String> {
    launch_spec
        .summary
        .containers
        .iter()
        .map(|container| account.images.resolve_image(&container.image))
        .collect()
}

pub fn validate_launch(
    account: &AccountState,
    cluster: &ClusterName,
    capacity: &Capacity,
    launch_spec: &LaunchSpec,
    network: Option<&AwsVpcConfiguration>,
) -> ServiceResult<()> {
    if let Capacity::Provider(name) = capacity {
        let message = "The specified capacity provider strategy cannot contain a capacity provider \
                       that is not associated with the cluster.";
        validate_parameter(account.get_cluster(cluster)?.providers.contains(name), message)?;
    }
    let is_compatible = !capacity.get_pool().is_fargate() || launch_spec.is_awsvpc();
    validate_parameter(is_compatible, "Task definition does not support launch_type FARGATE.")?;
    match (network, launch_spec.is_awsvpc()) {
        (Some(network), true) => account.network.validate_configuration(network),
        (None, false) => Ok(()),
        (None, true) => Err(build_invalid_parameter_error(
            "Network Configuration must be provided when networkMode 'awsvpc' is specified.",
        )),
        (Some(_), false) => Err(build_invalid_parameter_error(
            "Network Configuration is not valid for the given networkMode of this task definition.",
        )),
    }
}

/// Launches one task. The caller must have consumed the launch bucket's token.
pub fn launch_task(
    account: &mut AccountState,
    request: &LaunchRequest,
) -> Result<Arc<Task>, RunTaskFailure> {
    let LaunchRequest { cluster, launch_spec, capacity, .. } = request;
    let pool = capacity.get_pool();
    let placement = find_placement(account, request)?;
    let id = TaskId::from(format!(
        "{:016x}{:016x}",
        account.rng.next_u64(),
        account.tasks.created_count
    ));
    let is_ready_to_pull = pool == CapacityPool::Instances && !launch_spec.is_awsvpc();
    let build_container = |summary: &ContainerSummary| Container {
        name: summary.name.clone(),
        image: summary.image.clone(),
        ..Container::default()
    };
    let view = Task {
        version: 1,
        definition: request.definition.clone(),
        group: request.group.clone(),
        started_by: request.started_by.clone(),
        status: if is_ready_to_pull { TaskStatus::Pending } else { TaskStatus::Provisioning },
        cpu_units: launch_spec.cpu_units,
        containers: launch_spec.summary.containers.iter().map(build_container).collect(),
        created_at: Some(account.now),
        ..build_blank_task(id.clone(), capacity.clone())
    };
    let (behavior, behavior_container_index) = sample_launch_behavior(account, request);
    let task = SimTask {
        visible_at: account.sample_future_time(account.timings.visibility_delay),
        token: request.token.clone(),
        resolved_images: request.resolved_images.clone(),
        behavior,
        behavior_container_index,
        command: request.command.as_ref().map(|(_, command)| command.clone()),
        ..create_task(account, cluster, view, request.owner, request.membership.clone())
    };
    insert_task(account, task);
    account.stats.launched_task_count += 1;

    let is_throttled = is_eni_rate_limited(account, launch_spec, pool)
        && try_consume_tokens(account, &ENI_RATE_LIMITS, 1).is_err();
    if is_throttled {
        let reason =
            "Rate limit exceeded while preparing network interface to be attached to instance";
        schedule_transition(
            account,
            &id,
            account.timings.instance_start,
            TaskTransition::Fail(reason.into()),
        );
    } else if let Some(placement) = placement {
        apply_placement(account, &id, placement);
    } else if let Capacity::Provider(name) = capacity {
        enqueue_waiting_task(account, cluster, name, id.clone(), request.placement_options.clone());
        account.event_queue.push(
            account.now + PLACEMENT_TIMEOUT,
            SimulationEvent::TaskTransition(id.clone(), TaskTransition::PlacementTimeout),
        );
    }
    account.get_task(&id).cloned().ok_or_else(|| RunTaskFailure::new(NO_CAPACITY))
}

/// Returns `None` if the task must wait for managed scaling.
fn find_placement(
    account: &mut AccountState,
    request: &LaunchRequest,
) -> Result<Option<Placement>, RunTaskFailure> {
    let LaunchRequest { cluster, launch_spec, capacity, group, placement_options, .. } = request;
    let pool = capacity.get_pool();
    if sample_fault(account, InjectedFault::NoCapacity, ApiOperation::RunTask)
        || (pool == CapacityPool::Spot
            && sample_fault(account, InjectedFault::NoSpotCapacity, ApiOperation::RunTask))
    {
        return Err(RunTaskFailure::new(NO_CAPACITY));
    }
    let Some(used_cpu_units) = account.tasks.get_cpu_usage_mut(pool).copied() else {
        let placement_request =
            PlacementRequest { cluster, capacity, group, launch_spec, options: placement_options };
        return match select_instance_placement(account, &placement_request) {
            Err(_) if pool == CapacityPool::AutoScaling => Ok(None),
            placement => placement.map(Some),
        };
    };
    let vcpus = (used_cpu_units + u64::from(launch_spec.cpu_units)).div_ceil(1024);
    if is_over_quota(account, get_vcpu_quota(pool == CapacityPool::Spot), vcpus as u32) {
        let reason = "You’ve reached the limit on the number of vCPUs you can run concurrently";
        return Err(RunTaskFailure::new(reason));
    }
    select_fargate_placement(account, placement_options).map(Some)
}

fn sample_launch_behavior(
    account: &mut AccountState,
    request: &LaunchRequest,
) -> (ImageBehavior, usize) {
    let summary = &request.launch_spec.summary;
    match (sample_task_behavior(account, summary, &request.resolved_images), &request.command) {
        ((behavior, _), Some((name, command))) if behavior != ImageBehavior::PullFailure => {
            let container_index =
                summary.containers.iter().position(|container| container.name == *name);
            (sample_command_behavior(account, command), container_index.unwrap_or(0))
        }
        (sampled_behavior, _) => sampled_behavior,
    }
}

/// Creates a healthy task that has no resources yet.
pub fn create_task(
    account: &mut AccountState,
    cluster: &ClusterName,
    view: Task,
    owner: Owner,
    membership: Option<ServiceMembership>,
) -> SimTask {
    account.tasks.created_count += 1;
    let family = get_short_name(&view.definition).split(':').next();
    SimTask {
        family: family.unwrap_or_default().to_owned(),
        view: Arc::new(view),
        stale_view: None,
        visible_at: Time::EPOCH,
        serial: account.tasks.created_count,
        cluster: cluster.clone(),
        owner,
        token: None,
        membership,
        resolved_images: Vec::new(),
        behavior: ImageBehavior::Healthy,
        behavior_container_index: 0,
        command: None,
        address: None,
        host_ports: Vec::new(),
        endpoints: Vec::new(),
        is_unhealthy: false,
        cloud_map_services: Vec::new(),
        traffic: ResidualTraffic::default(),
        serving_since: None,
        externally_stopped_at: None,
        registration_delay: Duration::ZERO,
    }
}

/// Stores `task`, and counts it against its quotas and its service.
pub fn insert_task(account: &mut AccountState, task: SimTask) {
    if let Some(used_cpu_units) = account.tasks.get_cpu_usage_mut(task.get_pool()) {
        *used_cpu_units += u64::from(task.view.cpu_units);
    }
    if task.get_pool() == CapacityPool::AutoScaling && task.view.status == TaskStatus::Provisioning
    {
        account.cluster_capacity.entry(task.cluster.clone()).or_default().provisioning_count += 1;
    }
    if let Some(membership) = &task.membership {
        account.ground_truth.entry(membership.service.clone()).or_default().add_task(&task);
    }
    account.tasks.insert(task);
}
