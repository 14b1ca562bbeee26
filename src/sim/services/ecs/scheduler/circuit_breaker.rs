//! Deployment failure detection and automatic rollback.

use crate::model::{DeploymentState, ServiceKey};
use crate::sim::state::{AccountState, DEPLOYED_FIELDS};

/// Fails the PRIMARY deployment if the circuit breaker trips or one of the service's alarms fires,
/// and rolls back if that is configured.
pub fn detect_deployment_failure(account: &mut AccountState, key: &ServiceKey) {
    let Some(service) = account.services.get_mut(key).filter(|service| service.is_deploying())
    else {
        return;
    };
    let Some(primary_deployment) = service.deployments.first() else { return };
    let breaker = service.get_deployment_setting("/deploymentCircuitBreaker");
    let alarms = service.get_deployment_setting("/alarms");
    let should_reset_on_healthy_task = breaker["resetOnHealthyTask"] != false;
    let failure_count = if should_reset_on_healthy_task {
        primary_deployment.consecutive_failure_count
    } else {
        primary_deployment.view.failed_task_count
    };
    let started_at = primary_deployment.view.created_at;
    // An alarm that was firing when the deployment began is ignored.
    let mut monitored_alarms = alarms["alarmNames"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|name| account.alarms.get(name.as_str()?));
    let is_rollback =
        service.last_completed_deployment.as_ref().is_some_and(|completed_deployment| {
            completed_deployment.view.id == primary_deployment.view.id
        });
    let (cause, reason, is_rollback_enabled) =
        if breaker["enable"] == true && failure_count >= service.get_circuit_breaker_threshold() {
            (
                "tasks failed to start",
                "ECS deployment circuit breaker: tasks failed to start.",
                breaker["rollback"] == true,
            )
        } else if alarms["enable"] == true
            && !is_rollback
            && monitored_alarms.any(|sim_alarm| {
                sim_alarm.alarm.is_firing && sim_alarm.alarm.state_changed_at > started_at
            })
        {
            ("alarm detected", "ECS deployment failed: alarm detected.", alarms["rollback"] == true)
        } else {
            return;
        };
    let id = primary_deployment.view.id.clone();
    if let Some(primary_deployment) = service.deployments.first_mut() {
        (primary_deployment.view.state, primary_deployment.view.state_reason) =
            (Some(DeploymentState::Failed), Some(reason.into()));
    }
    service.add_event(key, account.now, &format!("(deployment {id}) deployment failed: {cause}."));
    let Some(mut stable_deployment) =
        service.last_completed_deployment.clone().filter(|_| is_rollback_enabled && !is_rollback)
    else {
        return;
    };
    let id = stable_deployment.view.id.clone();
    stable_deployment.view.state = Some(DeploymentState::InProgress);
    stable_deployment.view.state_reason =
        Some(format!("ECS deployment circuit breaker: rolling back to deploymentId {id}."));
    for field in DEPLOYED_FIELDS {
        service.document.remove(field);
        service.document.extend(
            stable_deployment
                .document
                .get(field)
                .map(|field_value| (field.into(), field_value.clone())),
        );
    }
    service.deployments.retain(|other_deployment| other_deployment.view.id != id);
    service.deployments.insert(0, stable_deployment);
    service.add_event(key, account.now, &format!("rolling back to deployment {id}."));
}
