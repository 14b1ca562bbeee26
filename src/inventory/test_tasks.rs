//! Tasks, registrations and records for the unit tests of the inventory and the planner.

use std::sync::Arc;

use super::launch::{Launch, LaunchState};
use super::registration::{Registration, RegistrationState, TrafficSource};
use super::tasks::TaskInventory;
use super::tracked_task::{Readiness, TrackedTask};
use crate::model::{
    Capacity, Container, ContainerHealth, ContainerSummary, LaunchType, LoadBalancer, NetworkMode,
    RolloutPolicy, Scheduler, ServiceFields, StopCause, Target, TargetHealth, Task,
    TaskDefinitionSummary, TaskStatus, TaskStop, Time, seconds,
};
use crate::rollout::test_records::{build_record, edit_record};
use crate::rollout::{LaunchIntent, ServiceRecord};

/// The current time of every test, long after the epoch so that subtracting a duration does not saturate.
pub const NOW: Time = Time::from_micros(2_000_000_000_000_000);
/// The stable revision of `build_routed_record`.
pub const OLD_REVISION: &str = "r1";
/// The requested revision of `build_routed_record`.
pub const NEW_REVISION: &str = "r2";
const TARGET_GROUP_ARN: &str = "arn:aws:elasticloadbalancing:us-east-1:1:targetgroup/web/1";

pub fn build_target_group() -> TrafficSource {
    TrafficSource::TargetGroup(TARGET_GROUP_ARN.into())
}

/// Builds a record whose revisions run 1 vCPU Fargate tasks in one target group, with 4 replicas,
/// `minReadySeconds` 30 and a rollout that started an hour before `NOW`.
pub fn build_routed_record(scheduler: Scheduler) -> ServiceRecord {
    edit_record(&build_record(scheduler), |record_data| {
        record_data.current_rollout.started_at = NOW - seconds(3600);
        record_data.current_rollout.desired_state.policy = RolloutPolicy::default();
        for revision in &mut record_data.revisions {
            revision.definition_summary = TaskDefinitionSummary {
                family: "web".to_owned(),
                network_mode: NetworkMode::Awsvpc,
                cpu_units: 1024,
                containers: vec![ContainerSummary {
                    name: "app".into(),
                    is_essential: true,
                    has_health_check: true,
                    ..ContainerSummary::default()
                }],
            };
            revision.fields = ServiceFields {
                launch_type: Some(LaunchType::Fargate),
                load_balancers: Some(vec![LoadBalancer {
                    target_group_arn: Some(TARGET_GROUP_ARN.into()),
                    container_name: "app".into(),
                    container_port: 80,
                    ..LoadBalancer::default()
                }]),
                ..ServiceFields::default()
            };
        }
    })
}

/// Returns the target of the task that `build_running_task` builds for `index`.
pub fn build_target(index: u32) -> Target {
    Target { id: format!("10.0.0.{index}").into(), port: 80 }
}

/// Builds task `t{index}`: launched 100 s before `NOW`, RUNNING for 90 s, healthy, observed at `NOW`,
/// and not registered.
pub fn build_running_task(index: u32, revision_id: &str) -> TrackedTask {
    let mut tracked_task = TrackedTask::from_id(
        format!("t{index}").as_str().into(),
        revision_id.into(),
        NOW - seconds(100),
    );
    edit_task(&mut tracked_task, |task| {
        task.status = TaskStatus::Running;
        task.capacity = Capacity::LaunchType(LaunchType::Fargate);
        task.cpu_units = 1024;
        task.zone = Some("a".into());
        task.ip = Some(build_target(index).id.to_string());
        task.containers = vec![Container {
            name: "app".into(),
            health: ContainerHealth::Healthy,
            ..Container::default()
        }];
    });
    tracked_task.running_since = Some(NOW - seconds(90));
    tracked_task
}

/// Builds a running task that has been available, with a healthy target observed at `NOW`.
pub fn build_ready_task(index: u32, revision_id: &str) -> TrackedTask {
    let mut tracked_task = build_running_task(index, revision_id);
    tracked_task.registrations.push(Registration {
        state: RegistrationState::Registered(TargetHealth::Healthy),
        changed_at: NOW - seconds(80),
        observed_at: NOW,
        is_listed: true,
        is_persisted: true,
        has_never_had_traffic: false,
        ..Registration::new(build_target_group(), build_target(index))
    });
    tracked_task.has_resolved_endpoints = true;
    tracked_task.passing_since = Some(NOW - seconds(70));
    tracked_task.available_since = Some(NOW - seconds(40));
    tracked_task.readiness = Readiness::Ready;
    tracked_task
}

/// Applies a description of `tracked_task`, changed by `apply_edit` and observed at `NOW`.
pub fn edit_task(tracked_task: &mut TrackedTask, apply_edit: impl FnOnce(&mut Task)) {
    let mut task = Task::clone(&tracked_task.task);
    apply_edit(&mut task);
    tracked_task.observe_description(&Arc::new(task), NOW, NOW);
}

/// Sets `tracked_task` to STOPPED, with exit code 1.
pub fn stop_task(tracked_task: &mut TrackedTask, cause: StopCause) {
    edit_task(tracked_task, |task| {
        task.status = TaskStatus::Stopped;
        task.stop = Some(TaskStop { cause, reason: "test".to_owned() });
        task.containers[0].exit_code = Some(1);
    });
}

/// Builds a launch of `task_count` tasks of `NEW_REVISION`.
pub fn build_launch(task_count: u32, state: LaunchState) -> Launch {
    let intent = LaunchIntent {
        token: "launch".into(),
        revision: NEW_REVISION.into(),
        definition: "web:2".into(),
        count: task_count,
        capacity: Capacity::LaunchType(LaunchType::Fargate),
        subnet: None,
        replicas: 4,
    };
    Launch { intent, state }
}

pub fn build_inventory(tasks: impl IntoIterator<Item = TrackedTask>) -> TaskInventory {
    let mut inventory = TaskInventory::default();
    inventory
        .tasks
        .extend(tasks.into_iter().map(|tracked_task| (tracked_task.task.id.clone(), tracked_task)));
    inventory
}
