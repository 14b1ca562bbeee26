//! Sends StopTask calls, and handles their responses.

use std::rc::Rc;

use crate::controller::cache::ServiceInventory;
use crate::controller::reconciler::plan_cache::PlanCache;
use crate::controller::reconciler::worker_pool::{WorkerKey, WorkerPool};
use crate::executor::Context;
use crate::inventory::StopState;
use crate::model::api::StopTask;
use crate::model::{
    ApiError, ApiErrorKind, ApiOperation, STOP_REASON_PREFIX, TaskId, WriteOutcome, timing,
};
use crate::rate_limit::{Cost, Priority};

pub async fn stop_tasks(
    cx: &Context,
    inventory: &Rc<ServiceInventory>,
    plan_cache: &PlanCache,
    pool: &Rc<WorkerPool>,
) {
    let key = inventory.get_key();
    while plan_cache.get_actions().has_stops() {
        let cost = Cost::from_operation(ApiOperation::StopTask);
        let permit = pool.acquire_write_permit(&WorkerKey::Stop, Priority::Rollout, cost).await;
        let Some(task_id) = plan_cache.take_action(|actions| actions.take_stop()) else { continue };
        let previous_state = inventory.update_tasks(|inventory| {
            let tracked_task = inventory.tasks.get_mut(&task_id)?;
            Some(std::mem::replace(&mut tracked_task.stop_state, StopState::InFlight))
        });
        let Some(previous_state) = previous_state else { continue };
        let generation = inventory.get_record().current_rollout.generation;
        let reason = format!("{STOP_REASON_PREFIX} by generation {generation} of {}", key.name);
        let request = StopTask { cluster: key.cluster.clone(), task: task_id.clone(), reason };
        let (cx, inventory, handler_pool) = (cx.clone(), inventory.clone(), pool.clone());
        pool.spawn_response_handler(permit.send(request), move |response| {
            handle_response(&cx, &inventory, &handler_pool, &task_id, previous_state, response)
        });
    }
}

fn handle_response(
    cx: &Context,
    inventory: &ServiceInventory,
    pool: &WorkerPool,
    task_id: &TaskId,
    previous_state: StopState,
    response: Result<(), ApiError>,
) {
    let (stop_state, retry_at) = match response {
        Ok(()) => (StopState::Accepted, None),
        // A new task can be briefly unknown to ECS. If it stays MISSING, polling marks it as lost.
        Err(ApiError { kind: ApiErrorKind::NotFound, .. }) => {
            (previous_state, Some(cx.now() + timing::MAX_POLL_INTERVAL))
        }
        Err(error) => match error.get_write_outcome() {
            WriteOutcome::NotApplied => (previous_state, None),
            WriteOutcome::Unknown => (StopState::Unconfirmed, None),
            WriteOutcome::Rejected => {
                pool.handle_rejection(WorkerKey::Stop, error);
                (previous_state, None)
            }
        },
    };
    inventory.update_tasks(|inventory| {
        if let Some(tracked_task) = inventory.tasks.get_mut(task_id) {
            tracked_task.stop_state = stop_state;
            tracked_task.stoppable_at = retry_at.unwrap_or(tracked_task.stoppable_at);
        }
    });
}
