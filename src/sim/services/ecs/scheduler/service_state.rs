//! Updates an ECS service's events and its desired release.

use crate::model::{EcsServiceStatus, ServiceKey};
use crate::sim::state::{AccountState, SimService};

pub fn add_service_event(account: &mut AccountState, key: &ServiceKey, event_message: &str) {
    if let Some(service) = account.services.get_mut(key) {
        service.add_event(key, account.now, event_message);
    }
}

/// Updates a daemon service's desired count, and the ground truth's desired release.
pub fn update_desired_release(account: &mut AccountState, key: &ServiceKey) {
    let active_instances = account
        .iter_container_instances(&key.cluster)
        .filter(|instance| !instance.view.is_draining);
    let is_daemon =
        |service: &SimService| service.is_daemon() && service.status == EcsServiceStatus::Active;
    let daemon_count =
        account.services.get(key).is_some_and(is_daemon).then(|| active_instances.count() as u32);
    let Some(service) = account.services.get_mut(key) else { return };
    service.desired_count = daemon_count.unwrap_or(service.desired_count);
    let desired_release = service
        .deployments
        .first()
        .map(|primary_deployment| (primary_deployment.view.id.to_string(), service.desired_count));
    account
        .ground_truth
        .entry(key.clone())
        .or_default()
        .set_desired_release(desired_release, account.now);
}
