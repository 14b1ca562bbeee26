use ecs_roll::controller::quotas::read_quotas;
use ecs_roll::model::{AccountSpec, ApiOperation, Limit, LimitSource, LimitValue, Rate, seconds};
use ecs_roll::sim::{InjectedFault, Simulation};
use strum::IntoEnumIterator;

use super::{CommandOutput, create_simulation, run_command};

type ResolvedLimit = Option<(LimitValue, LimitSource)>;

/// Reads all limits from Service Quotas, and returns the resulting value and source of `limit`.
fn read_limit(simulation: &mut Simulation, limit: Limit) -> CommandOutput<ResolvedLimit> {
    run_command(simulation, async move |cx| {
        read_quotas(cx, &Limit::iter().collect::<Vec<_>>()).await;
        cx.with_rate_limiter(|rate_limiter| rate_limiter.get_limit_value(limit))
    })
}

fn build_applied_rate(burst: f64, rate: f64) -> ResolvedLimit {
    Some((LimitValue::Rate(Rate { burst, rate }), LimitSource::ServiceQuotas))
}

#[test]
fn reads_applied_values_with_one_call_per_aws_service() {
    let mut simulation = create_simulation(1, &[]);
    simulation.account.set_rate(Limit::FargateLaunch, 200.0, 40.0);
    assert_eq!(
        read_limit(&mut simulation, Limit::FargateLaunch).result,
        build_applied_rate(200.0, 40.0)
    );
    assert_eq!(simulation.account.get_stats().count_calls_to(ApiOperation::ListServiceQuotas), 6);
}

#[test]
fn accepts_zero_quota_and_ignores_non_positive_rate() {
    let mut simulation = create_simulation(1, &[]);
    simulation.account.set_quota(Limit::SpotVcpus, 0);
    simulation.account.set_rate(Limit::FargateLaunch, 200.0, 0.0);
    simulation.account.set_rate(Limit::SpotLaunch, -1.0, 0.0);
    let expected_limit = (LimitValue::Quota(0), LimitSource::ServiceQuotas);
    assert_eq!(read_limit(&mut simulation, Limit::SpotVcpus).result, Some(expected_limit));
    assert_eq!(
        read_limit(&mut simulation, Limit::FargateLaunch).result,
        build_applied_rate(200.0, 20.0)
    );
    assert_eq!(
        read_limit(&mut simulation, Limit::SpotLaunch).result.unwrap().1,
        LimitSource::Default
    );
}

#[test]
fn makes_no_call_for_fixed_or_overridden_limits() {
    let mut simulation = create_simulation(1, &[]);
    run_command(&mut simulation, async |cx| {
        let limits = [(Limit::FargateVcpus, LimitValue::Quota(9))].into();
        cx.set_account(AccountSpec { limits, ..AccountSpec::default() });
        read_quotas(cx, &[Limit::FargateVcpus, Limit::Provisioning, Limit::ElbAccount]).await;
    });
    assert_eq!(simulation.account.get_stats().count_calls(), 0);
}

#[test]
fn leaves_quotas_unknown_and_emits_one_note_when_denied() {
    let mut simulation = create_simulation(1, &[]);
    simulation.account.inject_fault(InjectedFault::Denied.to_rule());
    let output = read_limit(&mut simulation, Limit::FargateVcpus);
    assert_eq!((output.result, output.notes.len(), output.warnings.len()), (None, 1, 0));
}

#[test]
fn times_out_within_three_seconds_during_outage() {
    for fault in [InjectedFault::Throttle, InjectedFault::ServerError, InjectedFault::LostRequest] {
        let mut simulation = create_simulation(1, &[]);
        simulation.account.inject_fault(fault.to_rule());
        let output = read_limit(&mut simulation, Limit::FargateVcpus);
        assert_eq!(output.result, None);
        assert!(output.elapsed <= seconds(3), "{fault:?}: {:?}", output.elapsed);
    }
}
