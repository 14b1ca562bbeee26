use crate::inventory::test_tasks::NOW;
use crate::inventory::{QuotaConsumer, QuotaKey, QuotaUsage, Usage};
use crate::model::{Limit, ServiceKey, timing};

fn build_service_key(name: &str) -> ServiceKey {
    ServiceKey { cluster: "prod".into(), name: name.into() }
}

fn build_vcpu_quota() -> QuotaKey {
    QuotaKey::new(Limit::FargateVcpus, "")
}

#[test]
fn replaces_a_consumers_usage_instead_of_accumulating_it() {
    let (mut quota_usage, quota) = (QuotaUsage::default(), build_vcpu_quota());
    let [web_consumer, api_consumer] =
        ["web", "api"].map(|name| QuotaConsumer::Service(build_service_key(name)));
    for (consumer, units) in [(&web_consumer, 5), (&api_consumer, 3), (&web_consumer, 2)] {
        quota_usage.set_usage(consumer, [(quota.clone(), units)].into());
    }
    assert_eq!(quota_usage.get_used_units(&quota), 5);
    quota_usage.set_usage(&api_consumer, Usage::new());
    assert_eq!((quota_usage.get_used_units(&quota), quota_usage.iter_consumers().count()), (2, 1));
}

#[test]
fn applies_a_lower_inferred_limit_until_it_expires() {
    let (mut quota_usage, quota) = (QuotaUsage::default(), build_vcpu_quota());
    quota_usage.record_inferred_limit(quota.clone(), 1024, NOW);
    assert_eq!(quota_usage.get_limit(&quota, Some(4), NOW), Some(1024));
    assert_eq!(
        quota_usage.get_limit(&quota, Some(4), NOW + timing::INFERRED_QUOTA_TTL),
        Some(4096)
    );
}

#[test]
fn keeps_an_exhausted_subnet_at_zero_until_it_is_measured_again() {
    let (mut quota_usage, quota) =
        (QuotaUsage::default(), QuotaKey::new(Limit::SubnetAddresses, "subnet-a"));
    let expired_at = NOW + timing::INFERRED_QUOTA_TTL;
    quota_usage.set_available_units(quota.clone(), 10);
    quota_usage.mark_exhausted(quota.clone(), NOW);
    assert_eq!(quota_usage.get_limit(&quota, None, expired_at), Some(0));
    quota_usage.set_available_units(quota.clone(), 3);
    assert_eq!(quota_usage.get_limit(&quota, None, expired_at), Some(3));
}

#[test]
fn attributes_a_quota_to_another_rollout_only_while_that_rollout_is_active() {
    let (mut quota_usage, [web_service, api_service]) =
        (QuotaUsage::default(), ["web", "api"].map(build_service_key));
    let quota_keys = [build_vcpu_quota(), QuotaKey::new(Limit::SubnetAddresses, "subnet-a")];
    let check_service_quotas = |quota_usage: &QuotaUsage, service| {
        quota_keys.each_ref().map(|quota| quota_usage.is_used_by_other_rollout(quota, service))
    };
    quota_usage
        .set_usage(&QuotaConsumer::Service(api_service.clone()), [(build_vcpu_quota(), 1)].into());
    quota_usage.set_active_rollout(&api_service, vec![quota_keys[1].clone()]);
    assert_eq!(check_service_quotas(&quota_usage, &web_service), [true; 2]);
    assert_eq!(check_service_quotas(&quota_usage, &api_service), [false; 2]);
    quota_usage.remove_active_rollout(&api_service);
    assert_eq!(check_service_quotas(&quota_usage, &web_service), [false; 2]);
}
