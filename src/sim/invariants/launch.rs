//! Runs the checks that apply to a RunTask call.

use std::sync::Arc;

use super::intents::check_launch_intent;
use super::pre_deploy::check_pre_deploy_launch;
use super::task_counts::check_max_total;
use crate::model::api::RunTask;
use crate::model::{ServiceKey, Task};
use crate::sim::state::{AccountState, ServiceMembership};

pub fn check_launch(
    account: &mut AccountState,
    call: &RunTask,
    membership: Option<&ServiceMembership>,
    tasks: &[Arc<Task>],
) {
    if let Some(ServiceMembership { service, .. }) = membership {
        check_launch_intent(account, service, call);
        if !tasks.is_empty() {
            check_max_total(account, service);
        }
    }
    if let Some(name) = call.started_by.strip_prefix("ecs-roll-run/") {
        let key = ServiceKey::new(&call.cluster, name);
        tasks.iter().for_each(|task| check_pre_deploy_launch(account, &key, call, &task.id));
    }
}
