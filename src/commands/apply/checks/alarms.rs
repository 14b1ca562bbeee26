//! Checks the alarms in `rollbackOnAlarms`.

use itertools::Itertools;

use crate::controller::Controller;
use crate::model::{ApiError, Diagnostic, ServiceSpec};

/// Returns the firing alarms of `specs`, and a diagnostic for each unusable alarm. A denied read is
/// an error, because the rollout could not enforce `rollbackOnAlarms`.
pub async fn check_alarms(
    controller: &Controller,
    specs: &[&ServiceSpec],
) -> Result<(Vec<String>, Vec<Diagnostic>), ApiError> {
    let alarm_names = specs
        .iter()
        .flat_map(|spec| &spec.policy.rollback_on_alarms)
        .unique()
        .cloned()
        .collect_vec();
    let alarms = controller.describe_alarms(&alarm_names).await?;
    let missing_alarms = alarm_names
        .iter()
        .filter(|name| alarms.iter().all(|alarm| alarm.name != **name))
        .map(|name| {
            Diagnostic::from_invalid_input(format!(
                "CloudWatch alarm {name} was not found in {}",
                controller.cx.get_region()
            ))
            .with_hint(format!("create the alarm, or remove {name} from `rollbackOnAlarms`"))
        });
    let direct_specs =
        specs.iter().filter(|spec| !spec.scheduler.get_capabilities().has_ecs_service);
    let ineffective_alarms = direct_specs.cartesian_product(&alarms).filter(|(spec, alarm)| {
        spec.policy.rollback_on_alarms.contains(&alarm.name)
            && alarm.ecs_services.contains(&spec.key)
    });
    let ineffective_alarms =
        ineffective_alarms.map(|(spec, alarm)| {
            Diagnostic::from_invalid_input(format!(
            "{}: alarm {} in `rollbackOnAlarms` can never fire, because it reads a per-service ECS \
             metric and a `direct` service has none",
            spec.key, alarm.name
        ))
        .with_hint("use a load balancer, application or log alarm, or a Container Insights metric \
         by TaskDefinitionFamily")
        });
    let diagnostics = missing_alarms.chain(ineffective_alarms).collect();
    Ok((
        alarms.into_iter().filter(|alarm| alarm.is_firing).map(|alarm| alarm.name).collect(),
        diagnostics,
    ))
}
