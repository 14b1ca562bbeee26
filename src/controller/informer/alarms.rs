//! Polls the CloudWatch alarms of all rollouts in shared batches.

use std::cell::Cell;
use std::rc::Rc;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::controller::cache::{InventoryRegistry, ReconcileUrgency};
use crate::executor::Context;
use crate::model::api::DescribeAlarms;
use crate::model::{Alarm, ApiError, ServiceKey, timing};
use crate::planner::is_monitoring_alarms;

/// Bounds the recursion, because composite alarms can refer to each other in a cycle.
const MAX_COMPOSITE_DEPTH: u32 = 4;

pub struct AlarmInformer {
    cx: Context,
    inventories: Rc<InventoryRegistry>,
    is_polling: Cell<bool>,
}

impl AlarmInformer {
    pub fn new(cx: &Context, inventories: &Rc<InventoryRegistry>) -> AlarmInformer {
        AlarmInformer {
            cx: cx.clone(),
            inventories: inventories.clone(),
            is_polling: Cell::new(false),
        }
    }

    /// Starts the polling loop if it is not running. It ends when no rollout monitors an alarm.
    pub fn start_polling(self: &Rc<Self>) {
        if !self.is_polling.replace(true) {
            let informer = self.clone();
            self.cx.spawn(async move {
                while informer.poll_alarms().await {
                    informer.cx.sleep(timing::ALARM_POLL_INTERVAL).await;
                }
                informer.is_polling.set(false);
            });
        }
    }

    /// Returns false if no rollout monitors an alarm.
    async fn poll_alarms(&self) -> bool {
        let services = (self.inventories.list_inventories().into_iter())
            .map(|inventory| (inventory.get_record(), inventory))
            .filter(|(record, _)| is_monitoring_alarms(record))
            .collect_vec();
        let policies =
            services.iter().map(|(record, _)| &record.current_rollout.desired_state.policy);
        let alarm_names = policies.flat_map(|policy| &policy.rollback_on_alarms).unique();
        let requested_at = self.cx.now();
        let response = describe_alarms(&self.cx, &alarm_names.cloned().collect_vec()).await;
        for (record, inventory) in &services {
            if inventory.get_record().current_rollout.request_token
                != record.current_rollout.request_token
            {
                continue;
            }
            match &response {
                Ok(alarms) => {
                    let alarm_names =
                        &record.current_rollout.desired_state.policy.rollback_on_alarms;
                    let alarms = alarms.iter().filter(|alarm| alarm_names.contains(&alarm.name));
                    let urgency = match alarms.clone().any(|alarm| alarm.is_firing) {
                        true => ReconcileUrgency::Immediate,
                        false => ReconcileUrgency::Debounced,
                    };
                    inventory.update_observations(|observations| {
                        observations.alarms = Some((alarms.cloned().collect(), requested_at))
                    });
                    inventory.request_reconcile(urgency);
                }
                Err(error) if error.is_rejection() => {
                    inventory.report_permanent_error(error.clone())
                }
                Err(_) => inventory.request_reconcile(ReconcileUrgency::Debounced),
            }
        }
        !services.is_empty()
    }
}

/// A composite alarm gets the `has_no_data` and `ecs_services` that all of its children share.
pub async fn describe_alarms(cx: &Context, alarm_names: &[String]) -> Result<Vec<Alarm>, ApiError> {
    describe_alarm_trees(cx, alarm_names, MAX_COMPOSITE_DEPTH).await
}

async fn describe_alarm_trees(
    cx: &Context,
    alarm_names: &[String],
    max_depth: u32,
) -> Result<Vec<Alarm>, ApiError> {
    let requests = alarm_names
        .chunks(DescribeAlarms::MAX_BATCH_SIZE)
        .map(|batch| cx.send_with_retry(DescribeAlarms { names: batch.to_vec() }));
    let mut alarms = try_join_all(requests).await?.concat();
    let child_names =
        alarms.iter().flat_map(|alarm| &alarm.children).unique().cloned().collect_vec();
    if max_depth == 0 || child_names.is_empty() {
        return Ok(alarms);
    }
    let descendants = Box::pin(describe_alarm_trees(cx, &child_names, max_depth - 1)).await?;
    for alarm in &mut alarms {
        let children = descendants.iter().filter(|child| alarm.children.contains(&child.name));
        let Some(first_child) = children.clone().next() else { continue };
        let is_shared = |service: &&ServiceKey| {
            children.clone().all(|child| child.ecs_services.contains(service))
        };
        alarm.ecs_services = first_child.ecs_services.iter().filter(is_shared).cloned().collect();
        alarm.has_no_data = children.clone().all(|child| child.has_no_data);
    }
    Ok(alarms)
}
