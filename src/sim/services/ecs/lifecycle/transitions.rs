//! Applies a task's scheduled transitions.

use super::health::set_task_unhealthy;
use super::provision::schedule_start;
use super::start::start_containers;
use super::stop::{
    exit_containers, exit_essential_container, fail_task_start, release_task_resources,
};
use super::update::update_task;
use crate::model::{ContainerHealth, TaskId, TaskStatus};
use crate::sim::services::ecs::run_task::expire_token;
use crate::sim::services::ecs::scheduler::registration::try_register_service_task;
use crate::sim::state::{AccountState, TaskTransition};

pub fn apply_task_transition(account: &mut AccountState, id: &TaskId, transition: TaskTransition) {
    let Some(task) = account.tasks.get(id) else { return };
    let view = task.view.clone();
    match transition {
        TaskTransition::Exit => exit_containers(account, id),
        TaskTransition::Stopped => release_task_resources(account, id),
        TaskTransition::Expire => {
            if let Some(task) = account.tasks.remove(id)
                && let Some(token) = task.token
            {
                expire_token(account, task.cluster, token);
            }
        }
        // A task with a stop request makes no further startup or health transitions.
        _ if view.stop.is_some() => {}
        TaskTransition::Provisioned => {
            let address = task.address.clone();
            update_task(account, id, |view| {
                (view.status, view.ip) = (TaskStatus::Pending, address)
            });
            schedule_start(account, &view);
        }
        TaskTransition::Start => start_containers(account, &view),
        TaskTransition::Fail(reason) => fail_task_start(account, id, &reason),
        TaskTransition::PlacementTimeout if view.container_instance.is_none() => {
            fail_task_start(account, id, "TaskFailedToStart: RESOURCE:CPU");
        }
        TaskTransition::PlacementTimeout => {}
        TaskTransition::SetUnhealthy(is_unhealthy) => set_task_unhealthy(account, id, is_unhealthy),
        TaskTransition::HealthCheck(index) => {
            let is_failing = task.is_unhealthy;
            let health =
                if is_failing { ContainerHealth::Unhealthy } else { ContainerHealth::Healthy };
            if view.containers.get(index).is_some_and(|container| container.health != health) {
                update_task(account, id, |view| {
                    view.containers
                        .get_mut(index)
                        .into_iter()
                        .for_each(|container| container.health = health);
                });
                try_register_service_task(account, id);
            }
        }
        TaskTransition::Crash(exit_code) => exit_essential_container(account, id, exit_code),
    }
}
