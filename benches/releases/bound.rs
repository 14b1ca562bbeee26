//! Computes a lower bound on a release's duration, independently of the planner.
//!
//! Start times are random, and the slowest task determines the duration, so the bound applies to
//! one run. It takes that run's tasks in launch order, each with its sampled delays, and computes
//! when they would have served with no call latency, polling interval or scheduling delay.

use std::collections::BTreeMap;
use std::time::Duration;

use ecs_roll::model::{CapacityPool, Limit, LimitValue, Scheduler, ServiceSpec, Task};
use ecs_roll::sim::Account;
use itertools::Itertools;

/// Seconds for which ECS runs a task without a health check before counting it as healthy.
const ECS_UNCHECKED_READY_SECONDS: f64 = 40.0;

pub struct Bound {
    pub time_to_serve: Duration,
    pub time_to_complete: Duration,
}

/// A token bucket that starts full. Times are in seconds.
struct Bucket {
    burst: f64,
    rate: f64,
    tokens: f64,
    updated_at: f64,
}

impl Bucket {
    fn from_limit(account: &Account, limit: Limit) -> Bucket {
        let LimitValue::Rate(rate_limit) = account.get_limit(limit) else {
            panic!("{limit} is not a rate limit")
        };
        Bucket {
            burst: rate_limit.burst,
            rate: rate_limit.rate,
            tokens: rate_limit.burst,
            updated_at: 0.0,
        }
    }

    /// Takes `tokens` requested at `time_seconds`, after all earlier requests, and returns when they are
    /// available.
    fn take_tokens(&mut self, time_seconds: f64, tokens: f64) -> f64 {
        let time_seconds = time_seconds.max(self.updated_at);
        let available_tokens =
            (self.tokens + (time_seconds - self.updated_at) * self.rate).min(self.burst);
        (self.updated_at, self.tokens) = (
            time_seconds + (tokens - available_tokens).max(0.0) / self.rate,
            (available_tokens - tokens).max(0.0),
        );
        self.updated_at
    }
}

/// Computes the bound for the release that has just deployed `specs` to `account`.
pub fn compute_bound(account: &Account, specs: &[ServiceSpec], is_update: bool) -> Bound {
    let tasks = specs.iter().flat_map(|spec| {
        account
            .list_service_tasks(&spec.key)
            .into_iter()
            .map(move |task| (task.created_at, spec, task))
    });
    let tasks = tasks.sorted_by_key(|(created_at, ..)| *created_at);
    let mut buckets = BTreeMap::new();
    let mut take_tokens = |limit, time_seconds, tokens| {
        buckets
            .entry(limit)
            .or_insert_with(|| Bucket::from_limit(account, limit))
            .take_tokens(time_seconds, tokens)
    };
    let scheduler_delay_seconds = account.get_timings().scheduler_reaction.min.as_secs_f64();

    // The task definition of the largest service is registered first.
    let specs_by_size = specs.iter().sorted_by_key(|spec| std::cmp::Reverse(spec.replicas));
    let registration_times: BTreeMap<_, _> = specs_by_size
        .map(|spec| (&spec.key, take_tokens(Limit::DefinitionWrite, 0.0, 1.0)))
        .collect();
    let (mut time_to_serve, mut time_to_complete, mut write_calls) = (0_f64, 0_f64, Vec::new());
    for (_, spec, task) in tasks {
        let mut launched_at = registration_times[&spec.key];
        match spec.scheduler {
            // Each task costs 0.1 RunTask tokens.
            Scheduler::Direct => launched_at = take_tokens(Limit::TaskWrite, launched_at, 0.1),
            Scheduler::Native => launched_at += scheduler_delay_seconds,
        }
        match task.capacity.get_pool() {
            CapacityPool::Fargate => {
                launched_at = take_tokens(Limit::FargateLaunch, launched_at, 1.0)
            }
            CapacityPool::Spot => launched_at = take_tokens(Limit::SpotLaunch, launched_at, 1.0),
            CapacityPool::Instances | CapacityPool::AutoScaling => {}
        }
        let serving_at = launched_at + get_time_to_serve(account, &task);
        let ready_at = serving_at + f64::from(spec.policy.min_ready_seconds);
        (time_to_serve, time_to_complete) =
            (time_to_serve.max(serving_at), time_to_complete.max(ready_at));
        match spec.scheduler {
            Scheduler::Direct if is_update => {
                write_calls
                    .extend([(launched_at, 0.1), (ready_at + get_drain_time(account, spec), 1.0)]);
            }
            Scheduler::Direct => {}
            Scheduler::Native => {
                let has_health_check = spec.fields.list_target_groups().next().is_some();
                let healthy_at =
                    serving_at + if has_health_check { 0.0 } else { ECS_UNCHECKED_READY_SECONDS };
                let stop_duration = get_drain_time(account, spec)
                    + account.get_timings().shutdown.min.as_secs_f64();
                time_to_complete = time_to_complete.max(if is_update {
                    healthy_at + stop_duration + scheduler_delay_seconds
                } else {
                    healthy_at
                });
            }
        }
    }
    // Each ready new task allows one old task to stop, and StopTask shares a bucket with RunTask.
    let mut bucket = Bucket::from_limit(account, Limit::TaskWrite);
    for (time_seconds, tokens) in
        write_calls.into_iter().sorted_by(|left, right| left.0.total_cmp(&right.0))
    {
        time_to_complete = time_to_complete.max(bucket.take_tokens(time_seconds, tokens));
    }
    Bound {
        time_to_serve: Duration::from_secs_f64(time_to_serve),
        time_to_complete: Duration::from_secs_f64(time_to_complete),
    }
}

/// Returns the seconds that `task` needed to start, pass its first load balancer check and finish
/// its Cloud Map operation.
fn get_time_to_serve(account: &Account, task: &Task) -> f64 {
    let start_duration = task.started_at.unwrap() - task.created_at.unwrap();
    (start_duration + account.get_registration_delay(&task.id)).as_secs_f64()
}

/// Returns the seconds from an old task's deregistration until it may be stopped.
fn get_drain_time(account: &Account, spec: &ServiceSpec) -> f64 {
    let timings = account.get_timings();
    let deregistration_delays =
        spec.fields.list_target_groups().map(|_| timings.deregistration_delay.min);
    let cloud_map_delays = spec
        .fields
        .get_service_registries()
        .iter()
        .map(|_| timings.operation.min + timings.dns_ttl.min);
    deregistration_delays.chain(cloud_map_delays).max().unwrap_or_default().as_secs_f64()
}
