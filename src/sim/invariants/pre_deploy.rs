//! Checks that a `preDeploy` task runs at most once for each generation.

use super::violations::record_violation;
use crate::model::api::RunTask;
use crate::model::{ServiceKey, TaskId};
use crate::rollout::{Claim, RolloutState};
use crate::sim::state::{AccountState, Invariant, PreDeployLaunch};
use crate::store::ItemBody;

/// Returns the generation and the name of the `preDeploy` task that the one-off `call` launches.
fn identify_pre_deploy(
    account: &AccountState,
    key: &ServiceKey,
    call: &RunTask,
) -> Option<(u64, String)> {
    // The token identifies the generation even after a newer request has superseded it.
    let items = account.table.iter_items_from(&key.cluster, "");
    let claims = items.filter(|item| item.body.contains(call.token.as_str()));
    let mut runs = claims.filter_map(|item| Claim::decode_body(&item.body).ok()?.pre_deploy_run);
    if let Some(run) = runs.find(|run| run.launch_intent.token == call.token) {
        return Some((run.generation, run.name));
    }
    // A launch that arrives after the table was deleted belongs to no stored generation.
    account.table.items.first_key_value()?;
    let rollout = &account.get_record(key)?.current_rollout;
    let (_, command) =
        call.command.as_ref().filter(|_| rollout.state == RolloutState::Progressing)?;
    let pre_deploy = rollout
        .desired_state
        .policy
        .pre_deploy
        .iter()
        .find(|pre_deploy| pre_deploy.command == *command)?;
    Some((rollout.generation, pre_deploy.name.clone()))
}

pub fn check_pre_deploy_launch(
    account: &mut AccountState,
    key: &ServiceKey,
    call: &RunTask,
    task_id: &TaskId,
) {
    let Some((generation, name)) = identify_pre_deploy(account, key, call) else { return };
    let has_never_run = |id: &TaskId| {
        account.tasks.get(id).is_some_and(|task| !task.is_alive() && task.view.started_at.is_none())
    };
    let launches = &mut account.ground_truth.entry(key.clone()).or_default().pre_deploy_launches;
    launches
        .retain(|launch| launch.generation + 10 > generation && !has_never_run(&launch.task_id));
    let is_repeat =
        launches.iter().any(|launch| launch.generation == generation && launch.name == name);
    launches.push(PreDeployLaunch { generation, name: name.clone(), task_id: task_id.clone() });
    if is_repeat {
        let detail =
            format!("{key}: preDeploy task {name} was launched twice for generation {generation}");
        record_violation(account, Invariant::RepeatedPreDeploy, detail);
    }
}
