//! Aggregates a command's events into time series for the HTML report.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;

use crate::model::{
    CallResult, Event, Limit, Rate, ServiceKey, ServiceStatus, TaskCounts, Time, WaitReason,
};

/// Task counts are downsampled to one per interval, which is finer than the charts' resolution.
const SAMPLE_INTERVAL_MILLIS: u128 = 100;

/// Every `Duration` in a timeline is an offset from `started_at`.
#[derive(Default)]
pub struct Timeline {
    started_at: Option<Time>,
    pub(super) duration: Duration,
    pub(super) account_and_region: Option<String>,
    pub(super) services: BTreeMap<ServiceKey, ServiceTimeline>,
    pub(super) rates: BTreeMap<Limit, RateUsage>,
}

#[derive(Default)]
pub(super) struct ServiceTimeline {
    pub replicas: u32,
    pub task_counts: Vec<(Duration, TaskCounts)>,
    /// Each wait reason applies from its offset to the offset of the next entry.
    waits: Vec<(Duration, Option<WaitReason>)>,
    pub rolled_back_at: Option<Duration>,
    pub ended_at: Option<Duration>,
}

/// An interval during which `service` had one wait reason.
#[derive(Clone, Copy)]
pub(super) struct WaitInterval<'a> {
    pub service: &'a ServiceKey,
    pub start: Duration,
    pub end: Duration,
    pub reason: &'a WaitReason,
}

#[derive(Default)]
pub(super) struct RateUsage {
    pub rate: Option<Rate>,
    /// Tokens consumed, keyed by the offset in whole seconds.
    pub tokens_by_second: BTreeMap<u64, u64>,
    pub throttle_times: Vec<Duration>,
}

impl RateUsage {
    pub fn sum_tokens(&self) -> u64 {
        self.tokens_by_second.values().sum()
    }

    /// Returns the consumed tokens as a multiple of the burst size, or 0 if `rate` is unknown.
    pub fn count_bursts(&self) -> f64 {
        self.rate.map_or(0.0, |rate| self.sum_tokens() as f64 / rate.burst)
    }
}

impl Timeline {
    pub fn handle_events(&mut self, now: Time, events: &[Event]) {
        if events.contains(&Event::ClockStepped) {
            *self = Timeline::default();
        }
        let offset = now - *self.started_at.get_or_insert(now);
        self.duration = offset;
        for event in events {
            match event {
                Event::TargetResolved { account, region, .. } => {
                    self.account_and_region = Some(format!("account {account}, {region}"));
                }
                Event::StatusChanged(status) => {
                    self.get_service_mut(&status.key).record_status(offset, status);
                }
                Event::RollbackStarted { service, .. } => {
                    self.get_service_mut(service).rolled_back_at = Some(offset);
                }
                Event::RolloutFinished { service, .. } => {
                    let service_timeline = self.get_service_mut(service);
                    service_timeline.ended_at = Some(offset);
                    service_timeline.waits.push((offset, None));
                }
                Event::RateChanged { limit, rate } => {
                    self.rates.entry(*limit).or_default().rate = Some(*rate);
                }
                Event::CallCompleted { result, cost, .. } => {
                    for (limit, token_count) in cost {
                        let usage = self.rates.entry(*limit).or_default();
                        if *result == CallResult::Throttled {
                            usage.throttle_times.push(offset);
                        } else {
                            *usage.tokens_by_second.entry(offset.as_secs()).or_default() +=
                                u64::from(*token_count);
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn get_service_mut(&mut self, service: &ServiceKey) -> &mut ServiceTimeline {
        self.services.entry(service.clone()).or_default()
    }

    pub(super) fn list_wait_intervals(&self, service: &ServiceKey) -> Vec<WaitInterval<'_>> {
        let Some((service, ServiceTimeline { waits, .. })) = self.services.get_key_value(service)
        else {
            return Vec::new();
        };
        let end_offsets = waits.iter().skip(1).map(|(offset, _)| *offset).chain([self.duration]);
        (waits.iter().zip(end_offsets))
            .filter(|((start, _), end)| start < end)
            .filter_map(|((start, reason), end)| {
                Some(WaitInterval { service, start: *start, end, reason: reason.as_ref()? })
            })
            .collect()
    }

    /// Returns the services that have a wait interval, by descending end of their last interval.
    pub(super) fn list_services_slowest_first(&self) -> Vec<&ServiceKey> {
        (self.services.keys())
            .filter_map(|service| Some((self.list_wait_intervals(service).last()?.end, service)))
            .sorted_by_key(|&(end, service)| (Reverse(end), service))
            .map(|(_, service)| service)
            .collect()
    }

    /// Returns the wait intervals of the last service to finish. Each `WaitReason::Dependency`
    /// interval is replaced by that dependency's own intervals over the same period.
    pub(super) fn compute_critical_path(&self) -> Vec<WaitInterval<'_>> {
        let slowest_service = self.list_services_slowest_first().first().copied();
        slowest_service.map_or_else(Vec::new, |service| {
            self.resolve_dependency_waits(&[service], Duration::ZERO, self.duration)
        })
    }

    /// Clips the intervals of the last service in `chain` to `start..end`, and recurses into its
    /// dependencies. `chain` holds the services visited so far, which prevents infinite recursion.
    fn resolve_dependency_waits(
        &self,
        chain: &[&ServiceKey],
        start: Duration,
        end: Duration,
    ) -> Vec<WaitInterval<'_>> {
        (chain.last().into_iter().flat_map(|service| self.list_wait_intervals(service)))
            .map(|interval| WaitInterval {
                start: interval.start.max(start),
                end: interval.end.min(end),
                ..interval
            })
            .filter(|interval| interval.start < interval.end)
            .flat_map(|interval| match interval.reason {
                WaitReason::Dependency { service }
                    if !chain.contains(&service)
                        && !self.list_wait_intervals(service).is_empty() =>
                {
                    let extended_chain = [chain, &[service]].concat();
                    self.resolve_dependency_waits(&extended_chain, interval.start, interval.end)
                }
                _ => vec![interval],
            })
            .collect()
    }
}

impl ServiceTimeline {
    fn record_status(&mut self, offset: Duration, status: &ServiceStatus) {
        self.replicas = status.replicas;
        if self
            .task_counts
            .last()
            .is_none_or(|(_, last_task_counts)| *last_task_counts != status.tasks)
        {
            let to_sample_index = |offset: Duration| offset.as_millis() / SAMPLE_INTERVAL_MILLIS;
            self.task_counts.pop_if(|(last_offset, _)| {
                to_sample_index(*last_offset) == to_sample_index(offset)
            });
            self.task_counts.push((offset, status.tasks));
        }
        let get_label = |reason: &Option<WaitReason>| reason.as_ref().map(WaitReason::get_label);
        let is_same_wait = |last_reason: &Option<WaitReason>| match last_reason {
            Some(WaitReason::Dependency { .. }) => *last_reason == status.wait_reason,
            _ => get_label(last_reason) == get_label(&status.wait_reason),
        };
        if !self.waits.last().is_some_and(|(_, last_reason)| is_same_wait(last_reason)) {
            self.waits.push((offset, status.wait_reason.clone()));
        }
    }
}

/// Sums the durations of `intervals` by wait reason label, and sorts the sums in descending order.
pub(super) fn sum_durations_by_reason<'a>(
    intervals: &[WaitInterval<'a>],
) -> Vec<(&'a WaitReason, Duration)> {
    let mut durations_by_reason = BTreeMap::new();
    for interval in intervals {
        let (_, total_duration) = durations_by_reason
            .entry(interval.reason.get_label())
            .or_insert((interval.reason, Duration::ZERO));
        *total_duration += interval.end - interval.start;
    }
    durations_by_reason
        .into_values()
        .sorted_by_key(|&(_, total_duration)| Reverse(total_duration))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Phase, Scheduler, seconds};

    fn build_event(name: &str, wait_reason: Option<WaitReason>) -> Event {
        Event::StatusChanged(ServiceStatus {
            key: ServiceKey::new("prod", name),
            scheduler: Scheduler::Direct,
            generation: 1,
            revision: 1,
            phase: Phase::Rolling,
            replicas: 1,
            tasks: TaskCounts::default(),
            wait_reason,
        })
    }

    #[test]
    fn attributes_dependency_wait_to_wait_reasons_of_dependency() {
        let dependency = Some(WaitReason::Dependency { service: ServiceKey::new("prod", "api") });
        let pre_deploy = Some(WaitReason::PreDeploy { name: "migrate".to_owned() });
        let starting_reason = Some(WaitReason::Starting { tasks: 1 });
        let stopping_reason = Some(WaitReason::Stopping { tasks: 1 });
        let mut timeline = Timeline::default();
        for (second, events) in [
            (0, vec![build_event("web", dependency), build_event("api", pre_deploy)]),
            (50, vec![build_event("api", starting_reason.clone())]),
            (60, vec![build_event("api", stopping_reason), build_event("web", starting_reason)]),
            (70, vec![build_event("api", None)]),
            (80, vec![build_event("web", None)]),
        ] {
            timeline.handle_events(Time::EPOCH + seconds(second), &events);
        }
        let durations_by_reason = sum_durations_by_reason(&timeline.compute_critical_path());
        let seconds_by_label = durations_by_reason
            .iter()
            .map(|(reason, total_duration)| (reason.get_label(), total_duration.as_secs()))
            .collect_vec();
        assert_eq!(seconds_by_label, [("pre-deploy", 50), ("starting", 30)]);
    }
}
