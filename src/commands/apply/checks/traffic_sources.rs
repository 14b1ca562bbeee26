//! Checks the target groups and Cloud Map services of a manifest.

use super::network::find_vpc;
use crate::commands::apply::intent::ServiceIntent;
use crate::commands::records::filter_undeleted;
use crate::inventory::{Resources, TrafficSource};
use crate::model::{Diagnostic, NetworkMode, ServiceSpec, TargetGroup, TargetKind};
use crate::planner::quotas;
use crate::rollout::ServiceRecord;

/// Rejects a `direct` manifest that omits `loadBalancers` or `serviceRegistries` while the deployed
/// revision has them. Removal requires an explicit `[]`, because an absent field usually means that
/// a `Defaults` file was not read.
pub fn check_dropped_registrations(
    spec: &ServiceSpec,
    record: Option<&ServiceRecord>,
) -> Result<(), Diagnostic> {
    let record = filter_undeleted(record)
        .filter(|record| record.scheduler.get_capabilities().manages_registrations);
    let Some(deployed_revision) =
        record.and_then(|record| record.get_stable_revision().or(record.get_desired_revision()))
    else {
        return Ok(());
    };
    let registration_fields = [
        (
            "loadBalancers",
            spec.fields.load_balancers.is_none()
                && !deployed_revision.fields.get_load_balancers().is_empty(),
        ),
        (
            "serviceRegistries",
            spec.fields.service_registries.is_none()
                && !deployed_revision.fields.get_service_registries().is_empty(),
        ),
    ];
    match registration_fields.into_iter().find(|(_, is_dropped)| *is_dropped) {
        Some((field, _)) => Err(Diagnostic::from_invalid_input(format!(
            "{} runs with `{field}`, and its manifest no longer has `{field}`",
            spec.key
        ))
        .with_hint(format!(
            "restore `{field}`, or the `Defaults` that set that field; to deregister the tasks, \
             write `{field}: []`"
        ))),
        None => Ok(()),
    }
}

pub fn check_traffic_sources(intent: &ServiceIntent, resources: &Resources) -> Vec<Diagnostic> {
    let diagnostics = quotas::list_traffic_sources(&intent.spec.fields).filter_map(|source| {
        let diagnostic = match &source {
            _ if resources.missing_traffic_sources.contains(&source) => {
                build_error("does not exist", "check the ARN and the Region")
            }
            TrafficSource::TargetGroup(arn) => {
                check_target_group(intent, resources, resources.target_groups.get(arn)?)?
            }
            TrafficSource::CloudMapService(arn) => {
                let mut registries = intent.spec.fields.get_service_registries().iter();
                let registry = registries.find(|registry| registry.registry_arn == *arn)?;
                let has_port = registry.port.or(registry.container_port).is_some();
                check_record_types(
                    intent,
                    &resources.cloud_map_services.get(arn)?.record_types,
                    has_port,
                )?
            }
        };
        Some(Diagnostic { message: format!("{source} {diagnostic}"), ..diagnostic })
    });
    diagnostics.collect()
}

fn check_target_group(
    intent: &ServiceIntent,
    resources: &Resources,
    group: &TargetGroup,
) -> Option<Diagnostic> {
    let fields = &intent.spec.fields;
    let (required_kind, required_target_type) = match intent.summary.network_mode {
        NetworkMode::Awsvpc => (TargetKind::Ip, "ip"),
        _ => (TargetKind::Instance, "instance"),
    };
    let vpc = find_vpc(fields, resources);
    if group.kind != required_kind {
        let hint = format!(
            "the task's network mode requires a target group of type `{required_target_type}`"
        );
        let reason = format!("has an incompatible target type, expected `{required_target_type}`");
        Some(build_error(&reason, &hint))
    } else if let Some((subnet_vpc, group_vpc)) = vpc.zip(group.vpc.as_ref())
        && subnet_vpc != group_vpc
    {
        Some(build_error(
            &format!("is not in the VPC of the subnets ({subnet_vpc}), but in {group_vpc}"),
            &format!("use a target group in {subnet_vpc}"),
        ))
    } else if group.load_balancers.is_empty() && !fields.is_blue_green() {
        Some(build_error(
            "is not attached to a load balancer",
            "add a listener or a rule that forwards to the target group",
        ))
    } else {
        None
    }
}

/// Checks the DNS `record_types` of a Cloud Map service. `has_port` is whether its
/// `serviceRegistries` entry sets `port` or `containerPort`.
fn check_record_types(
    intent: &ServiceIntent,
    record_types: &[String],
    has_port: bool,
) -> Option<Diagnostic> {
    let has_srv_record = record_types.iter().any(|record_type| record_type == "SRV");
    let is_awsvpc = intent.summary.network_mode == NetworkMode::Awsvpc;
    if has_srv_record && !has_port {
        Some(build_error(
            "has SRV records, which require a port",
            "add `containerName` and `containerPort` to the `serviceRegistries` entry",
        ))
    } else if !has_srv_record && !record_types.is_empty() && !is_awsvpc {
        Some(build_error(
            "has no SRV record, which tasks without `networkMode: awsvpc` require",
            "use a Cloud Map service with SRV records",
        ))
    } else {
        None
    }
}

/// `check_traffic_sources` prefixes `reason` with the name of the traffic source.
fn build_error(reason: &str, hint: &str) -> Diagnostic {
    Diagnostic::from_invalid_input(reason.to_owned()).with_hint(hint.to_owned())
}
