//! The preconditions of `apply`, checked before any write.

mod alarms;
mod cluster;
mod ecs_service;
mod network;
mod traffic_sources;

use std::rc::Rc;

use itertools::Itertools;

use self::alarms::check_alarms;
use self::cluster::check_capacity_providers;
pub use self::cluster::check_cluster_exists;
pub use self::ecs_service::check_scheduler;
use self::ecs_service::{check_deployment_deadlock, check_immutable_fields};
use self::network::{check_network, read_security_group_vpcs};
pub use self::traffic_sources::check_dropped_registrations;
use self::traffic_sources::check_traffic_sources;
use super::intent::ServiceIntent;
use super::quota_check::check_quotas;
use crate::commands::action::Action;
use crate::commands::artifacts::check_artifacts;
use crate::controller::Controller;
use crate::model::{Diagnostic, Time};

/// Runs the checks that need all of `intents`. Returns the names of the firing alarms. A check
/// whose read IAM denies is skipped with a note.
pub async fn run_preflight_checks(
    controller: &Rc<Controller>,
    intents: &[ServiceIntent],
    since: Time,
) -> Result<Vec<String>, Vec<Diagnostic>> {
    let changed_intents = intents
        .iter()
        .filter(|intent| matches!(intent.action, Action::Create | Action::Update | Action::Scale))
        .collect_vec();
    let released_specs = changed_intents
        .iter()
        .filter(|intent| intent.action != Action::Scale)
        .map(|intent| &intent.spec)
        .collect_vec();
    let (security_group_vpcs, alarm_result, quota_result, artifact_diagnostics) = futures::join!(
        read_security_group_vpcs(controller, &released_specs),
        check_alarms(controller, &released_specs),
        check_quotas(controller, &changed_intents, since),
        check_artifacts(&controller.cx, &controller.identity, &released_specs)
    );
    let (security_group_vpcs, (firing_alarms, alarm_diagnostics), quota_diagnostics) =
        security_group_vpcs
            .and_then(|security_group_vpcs| Ok((security_group_vpcs, alarm_result?, quota_result?)))
            .map_err(|error| vec![error.into()])?;

    let resources = controller.get_resources();
    let resource_diagnostics = intents.iter().flat_map(|intent| {
        let diagnostics = [
            check_network(controller, intent, &resources, security_group_vpcs.as_ref()),
            check_traffic_sources(intent, &resources),
            check_capacity_providers(intent, &resources),
            check_immutable_fields(intent),
            check_deployment_deadlock(intent).into_iter().collect(),
        ];
        diagnostics.concat().into_iter().map(|diagnostic| Diagnostic {
            message: format!("{}: {diagnostic}", intent.spec.key),
            ..diagnostic
        })
    });
    let validation_diagnostics =
        resource_diagnostics.chain(alarm_diagnostics).chain(artifact_diagnostics).collect_vec();
    match if validation_diagnostics.is_empty() { quota_diagnostics } else { validation_diagnostics }
    {
        diagnostics if diagnostics.is_empty() => Ok(firing_alarms),
        diagnostics => Err(diagnostics),
    }
}
