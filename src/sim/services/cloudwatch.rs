//! CloudWatch alarms and the Fargate vCPU usage metric.

use super::handler::HandleRequest;
use crate::model::api::{DescribeAlarms, GetMetricStatistics};
use crate::model::{Alarm, Limit, ServiceKey, Time};
use crate::sim::limits::{get_external_usage, get_vcpu_quota};
use crate::sim::response::{ServiceResult, validate_batch_size};
use crate::sim::services::ecs::scheduler::wakeup::wake_scheduler;
use crate::sim::state::{AccountState, SimAlarm};

pub fn add_alarm(account: &mut AccountState, alarm: Alarm) {
    let sim_alarm = SimAlarm { is_forced: alarm.is_firing, alarm, monitored_services: Vec::new() };
    account.alarms.insert(sim_alarm.alarm.name.clone(), sim_alarm);
}

pub fn set_alarm_state(account: &mut AccountState, name: &str, is_firing: bool) {
    ensure_alarm(account, name).is_forced = is_firing;
    evaluate_alarms(account);
}

pub fn ensure_alarm<'a>(account: &'a mut AccountState, name: &str) -> &'a mut SimAlarm {
    account.alarms.entry(name.to_owned()).or_insert_with(|| SimAlarm {
        alarm: Alarm {
            name: name.into(),
            is_firing: false,
            state_changed_at: Some(account.now),
            reason: format_state_reason(false),
            ..Alarm::default()
        },
        is_forced: false,
        monitored_services: Vec::new(),
    })
}

pub fn evaluate_alarms(account: &mut AccountState) {
    let is_alarming = |key: &ServiceKey| {
        account
            .ground_truth
            .get(key)
            .is_some_and(|service_ground_truth| service_ground_truth.alarm_task_count > 0)
    };
    let mut affected_services = Vec::new();
    for SimAlarm { alarm, is_forced, monitored_services } in account.alarms.values_mut() {
        let is_firing = *is_forced || monitored_services.iter().any(is_alarming);
        if is_firing != alarm.is_firing {
            (alarm.is_firing, alarm.state_changed_at, alarm.reason) =
                (is_firing, Some(account.now), format_state_reason(is_firing));
            affected_services.extend(monitored_services.iter().cloned());
        }
    }
    affected_services.iter().for_each(|key| wake_scheduler(account, key));
}

fn format_state_reason(is_firing: bool) -> String {
    let negation = if is_firing { "" } else { "not " };
    format!("Threshold Crossed: 1 datapoint was {negation}greater than the threshold.")
}

fn get_vcpu_metric(account: &AccountState, is_spot: bool) -> Option<f64> {
    let cpu_units =
        if is_spot { account.tasks.spot_cpu_units } else { account.tasks.on_demand_cpu_units };
    let vcpus =
        cpu_units as f64 / 1024.0 + f64::from(get_external_usage(account, get_vcpu_quota(is_spot)));
    // CloudWatch has no data point while no task runs.
    (vcpus > 0.0).then_some(vcpus)
}

impl HandleRequest for DescribeAlarms {
    const RATE_LIMITS: &[Limit] = &[Limit::AlarmRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        validate_batch_size("AlarmNames", self.names.len(), 100)?;
        let sim_alarms = self.names.iter().filter_map(|name| account.alarms.get(name));
        Ok(sim_alarms.map(|sim_alarm| sim_alarm.alarm.clone()).collect())
    }
}

impl HandleRequest for GetMetricStatistics {
    const RATE_LIMITS: &[Limit] = &[Limit::AlarmRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        Ok(get_vcpu_metric(account, self.is_spot))
    }
}
