//! Service Quotas.

use super::handler::HandleRequest;
use crate::model::api::ListServiceQuotas;
use crate::model::{Limit, LimitValue, Time};
use crate::sim::limits::get_limit;
use crate::sim::response::{ServiceResult, paginate_by_index};
use crate::sim::state::AccountState;

/// Service code, quota codes and limit. A rate has two codes: its burst and then its refill rate.
const QUOTA_CODES: &[(&str, &[&str], Limit)] = &[
    ("fargate", &["L-6BAD92DD", "L-551A4E9D"], Limit::FargateLaunch),
    ("fargate", &["L-F6E37E82", "L-FAA52651"], Limit::SpotLaunch),
    ("fargate", &["L-3032A538"], Limit::FargateVcpus),
    ("fargate", &["L-36FBB829"], Limit::SpotVcpus),
    ("ecs", &["L-3B4FAC68", "L-C3AEE9D2"], Limit::TaskWrite),
    ("ecs", &["L-281CBA4C", "L-80627E8A"], Limit::TaskRead),
    ("ecs", &["L-CDF9F16B", "L-1E6DEB89"], Limit::DefinitionWrite),
    ("ecs", &["L-924E3D47", "L-538D7426"], Limit::DefinitionRead),
    ("ecs", &["L-AA0D4951", "L-C5297B3A"], Limit::ServiceWrite),
    ("ecs", &["L-22AE4B75", "L-321A0372"], Limit::ServiceRead),
    ("ecs", &["L-35D944A8", "L-43D4E76A"], Limit::ClusterRead),
    ("ecs", &["L-B7718569"], Limit::Provisioning),
    ("ecs", &["L-92E49DE3"], Limit::TasksPerService),
    ("ecs", &["L-86C34207"], Limit::ContainerInstancesPerCluster),
    ("vpc", &["L-DF5E4CA3"], Limit::Interfaces),
    ("ec2", &["L-0263D0A3"], Limit::ElasticIps),
    ("elasticloadbalancing", &["L-A0D0B863"], Limit::TargetsPerGroup),
    ("elasticloadbalancing", &["L-7E6692B2"], Limit::TargetsPerAlb),
    ("elasticloadbalancing", &["L-EEF1AD04"], Limit::TargetsPerNlb),
    ("elasticloadbalancing", &["L-B211E961"], Limit::TargetsPerNlbZone),
    ("AWSCloudMap", &["L-D95E8A57"], Limit::InstancesPerNamespace),
];

impl HandleRequest for ListServiceQuotas {
    const RATE_LIMITS: &[Limit] = &[Limit::QuotaRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        let quota_rows = QUOTA_CODES.iter().filter(|(service, ..)| *service == self.service);
        let applied_quotas = quota_rows.flat_map(|&(_, codes, limit)| {
            let quota_values = match get_limit(account, limit) {
                LimitValue::Rate(rate) => vec![rate.burst, rate.rate],
                LimitValue::Quota(quota) => vec![quota.into()],
            };
            codes.iter().map(|code| code.to_string()).zip(quota_values)
        });
        let is_requested =
            |code: &String| self.code.as_ref().is_none_or(|requested_code| requested_code == code);
        paginate_by_index(
            applied_quotas.filter(|(code, _)| is_requested(code)),
            &self.page_token,
            100,
        )
    }
}
