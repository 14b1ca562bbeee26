//! Checks that subnets and security groups exist and share a VPC.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use itertools::Itertools;

use crate::commands::action::Action;
use crate::commands::apply::intent::ServiceIntent;
use crate::controller::Controller;
use crate::inventory::Resources;
use crate::model::api::{DescribeSecurityGroups, MAX_EC2_FILTER_VALUES};
use crate::model::{ApiError, ApiOperation, Diagnostic, ServiceFields, ServiceSpec};

/// Maps each security group of `specs` to its VPC. Returns `None` if IAM denies the read.
pub async fn read_security_group_vpcs(
    controller: &Controller,
    specs: &[&ServiceSpec],
) -> Result<Option<BTreeMap<String, String>>, ApiError> {
    let ids = specs
        .iter()
        .filter_map(|spec| spec.fields.get_awsvpc_configuration())
        .flat_map(|awsvpc| &awsvpc.security_groups)
        .unique()
        .cloned()
        .collect_vec();
    let calls = ids
        .chunks(MAX_EC2_FILTER_VALUES)
        .map(|ids| controller.cx.send_with_retry(DescribeSecurityGroups { ids: ids.to_vec() }));
    let groups = controller.skip_if_denied(try_join_all(calls).await)?;
    Ok(groups
        .map(|groups| groups.into_iter().flatten().map(|group| (group.id, group.vpc)).collect()))
}

pub fn find_vpc<'a>(fields: &ServiceFields, resources: &'a Resources) -> Option<&'a String> {
    fields
        .get_subnets()
        .iter()
        .find_map(|subnet| resources.subnets.get(subnet))
        .map(|subnet| &subnet.vpc)
}

pub fn check_network(
    controller: &Controller,
    intent: &ServiceIntent,
    resources: &Resources,
    security_group_vpcs: Option<&BTreeMap<String, String>>,
) -> Vec<Diagnostic> {
    let (fields, region) = (&intent.spec.fields, controller.cx.get_region());
    let vpc = find_vpc(fields, resources);
    let check_vpc = |resource_type: &str, id: &str, resource_vpc: Option<&String>| {
        let Some(resource_vpc) = resource_vpc else {
            let message = format!("{resource_type} {id} was not found in {region}");
            let hint = format!("check {id} in `networkConfiguration`, and the Region");
            return Some(Diagnostic::from_invalid_input(message).with_hint(hint));
        };
        let service_vpc = vpc.filter(|service_vpc| *service_vpc != resource_vpc)?;
        let message = format!(
            "{resource_type} {id} is in {resource_vpc}, which is not the VPC of the first subnet \
             ({service_vpc})"
        );
        let hint = "a service's subnets and security groups must share one VPC";
        Some(Diagnostic::from_invalid_input(message).with_hint(hint))
    };
    let subnets = fields
        .get_subnets()
        .iter()
        .filter(|_| !controller.is_operation_skipped(ApiOperation::DescribeSubnets));
    let subnets = subnets.filter_map(|id| {
        check_vpc("subnet", id, resources.subnets.get(id).map(|subnet| &subnet.vpc))
    });
    let is_release = matches!(intent.action, Action::Create | Action::Update);
    let security_group_ids = fields
        .get_awsvpc_configuration()
        .into_iter()
        .flat_map(|awsvpc| &awsvpc.security_groups)
        .filter(|_| is_release);
    subnets
        .chain(
            security_group_ids
                .filter_map(|id| check_vpc("security group", id, security_group_vpcs?.get(id))),
        )
        .collect()
}
