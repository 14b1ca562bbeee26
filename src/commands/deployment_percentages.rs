//! Converts `strategy.rollingUpdate` to the `deploymentConfiguration` of an ECS service.

use serde_json::json;

use super::live_service::LiveService;
use crate::model::ServiceSpec;
use crate::planner::Bounds;
use crate::planner::native::get_deployment_percentages;

/// Sets `minimumHealthyPercent` and `maximumPercent` in `spec.fields`. Keeps the percentages of
/// `live_service` if they give the same bounds, so that an unchanged manifest has no drift.
pub fn set_deployment_percentages(spec: &mut ServiceSpec, live_service: Option<&LiveService>) {
    let Some(rolling_update) = spec.policy.rolling_update else { return };
    let live_count = live_service.map(|live_service| live_service.service.desired_count);
    let replicas = spec.replicas.or(live_count).unwrap_or(1).max(1);
    let bounds = Bounds::from_rolling_update(replicas, Some(rolling_update));
    let (minimum_percent, maximum_percent) = live_service
        .map(|live_service| get_deployment_percentages(&live_service.fields))
        .filter(|&(minimum_percent, maximum_percent)| {
            Bounds::from_percentages(replicas, minimum_percent, maximum_percent) == bounds
        })
        .unwrap_or(bounds.to_percentages(replicas));
    let configuration =
        spec.fields.other_fields.entry("deploymentConfiguration").or_insert(json!({}));
    if let Some(configuration) = configuration.as_object_mut() {
        configuration.extend([
            ("minimumHealthyPercent".into(), minimum_percent.into()),
            ("maximumPercent".into(), maximum_percent.into()),
        ]);
    }
}
