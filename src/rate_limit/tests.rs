use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;
use strum::IntoEnumIterator;

use super::*;
use crate::model::{
    AccountSpec, ApiError, ApiErrorKind, ApiOperation, CapacityPool, Limit, LimitValue, Rate, Time,
    seconds,
};

const START: Time = Time::from_micros(1_000_000_000);

fn build_rate_limiter() -> RateLimiter {
    RateLimiter::new("us-east-1", &AccountSpec::default(), 1)
}

fn build_launch_cost(task_count: u32) -> Cost {
    Cost::from_run_task(CapacityPool::Fargate, task_count, false)
}

/// Enqueues `waiter` at `Priority::Rollout`, outside any fair queue.
fn enqueue_call<T>(queue: &mut AdmissionQueue<T>, cost: Cost, waiter: T) {
    queue.enqueue(Priority::Rollout, VirtualFinishTime::default(), cost, waiter);
}

fn admit_waiters<T>(
    queue: &mut AdmissionQueue<T>,
    rate_limiter: &mut RateLimiter,
    now: Time,
) -> Vec<T> {
    queue.admit_waiters(rate_limiter, now).waiters.into_iter().map(|(waiter, _)| waiter).collect()
}

/// AWS's Fargate launch bucket. Another client consumes `competing_rate` tokens per second.
struct ServerBucket {
    token_count: f64,
    refilled_at: Time,
    competing_rate: f64,
}

impl ServerBucket {
    fn try_consume_tokens(&mut self, tokens: u32, now: Time) -> bool {
        let added_tokens = (now - self.refilled_at).as_secs_f64() * (20.0 - self.competing_rate);
        self.token_count = (self.token_count + added_tokens).min(100.0);
        self.refilled_at = now;
        let has_tokens = self.token_count + 1e-9 >= f64::from(tokens);
        if has_tokens {
            self.token_count -= f64::from(tokens);
        }
        has_tokens
    }
}

struct LaunchSimulation {
    rate_limiter: RateLimiter,
    server_bucket: ServerBucket,
    now: Time,
    rng: fastrand::Rng,
}

impl LaunchSimulation {
    fn new(competing_rate: f64, seed: u64) -> LaunchSimulation {
        LaunchSimulation {
            rate_limiter: build_rate_limiter(),
            server_bucket: ServerBucket { token_count: 100.0, refilled_at: START, competing_rate },
            now: START,
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    /// Launches `batch_count` batches of 10 tasks, with a random one-way latency of up to
    /// `max_latency_millis`. Returns the elapsed seconds and the number of throttled calls.
    fn launch_batches(&mut self, batch_count: u32, max_latency_millis: u64) -> (f64, u32) {
        let (started_at, mut queue, mut throttle_count) = (self.now, AdmissionQueue::default(), 0);
        (0..batch_count).for_each(|_| enqueue_call(&mut queue, build_launch_cost(10), ()));
        // Keyed by arrival time. The `Option` is `None` for a request and `Some` for a response.
        let mut messages: BTreeMap<(Time, u64), (Time, Option<bool>)> = BTreeMap::new();
        let sample_latency =
            |rng: &mut fastrand::Rng| Duration::from_millis(rng.u64(1..=max_latency_millis));
        loop {
            let admission = queue.admit_waiters(&mut self.rate_limiter, self.now);
            for _ in &admission.waiters {
                let key = (self.now + sample_latency(&mut self.rng), self.rng.u64(..));
                messages.insert(key, (self.now, None));
            }
            let Some(message) =
                messages.first_entry().filter(|message| message.key().0 <= admission.retry_at)
            else {
                if admission.retry_at == Time::NEVER {
                    return ((self.now - started_at).as_secs_f64(), throttle_count);
                }
                self.now = admission.retry_at;
                continue;
            };
            let ((now, call_id), (sent_at, is_accepted)) = message.remove_entry();
            self.now = now;
            let cost = build_launch_cost(10);
            match is_accepted {
                None => {
                    let key = (now + sample_latency(&mut self.rng), call_id);
                    let is_accepted = self.server_bucket.try_consume_tokens(10, now);
                    messages.insert(key, (sent_at, Some(is_accepted)));
                }
                Some(true) => self.rate_limiter.record_response(cost, sent_at, None, now),
                Some(false) => {
                    let error = ApiError::new(ApiErrorKind::Throttled, cost.api, "Rate exceeded");
                    self.rate_limiter.record_response(cost.clone(), sent_at, Some(&error), now);
                    enqueue_call(&mut queue, cost, ());
                    throttle_count += 1;
                }
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn launches_at_rate_limit_without_throttling(batch_count in 11..300_u32, max_latency_millis in 1..400_u64, seed: u64) {
        let (elapsed_seconds, throttle_count) = LaunchSimulation::new(0.0, seed).launch_batches(batch_count, max_latency_millis);
        prop_assert_eq!(throttle_count, 0);
        prop_assert!(elapsed_seconds <= f64::from(batch_count - 10) / 2.0 + 1.7, "elapsed: {elapsed_seconds} s");
    }

    #[test]
    fn converges_to_rate_not_used_by_competing_client(competing_rate in 2.0..16.0, seed: u64) {
        let (elapsed_seconds, throttle_count) = LaunchSimulation::new(competing_rate, seed).launch_batches(100, 30);
        let min_elapsed = 900.0 / (20.0 - competing_rate);
        prop_assert!(elapsed_seconds <= min_elapsed * 1.1 + 3.0, "elapsed: {elapsed_seconds} s, lower bound: {min_elapsed} s");
        prop_assert!(f64::from(throttle_count) <= 4.0 + elapsed_seconds / 8.0, "{throttle_count} throttles in {elapsed_seconds} s");
    }
}

#[test]
fn restores_full_rate_after_competing_client_stops() {
    let mut simulation = LaunchSimulation::new(15.0, 1);
    simulation.launch_batches(40, 30);
    simulation.server_bucket.competing_rate = 0.0;
    simulation.launch_batches(30, 30);
    let (elapsed_seconds, throttle_count) = simulation.launch_batches(100, 30);
    assert!(elapsed_seconds < 51.0, "elapsed: {elapsed_seconds} s");
    assert_eq!(throttle_count, 0);
}

#[test]
fn blocks_only_later_waiters_that_use_exhausted_limit() {
    let (mut rate_limiter, mut queue) = (build_rate_limiter(), AdmissionQueue::default());
    rate_limiter.consume_tokens(Limit::FargateLaunch, 95.0, START);
    let update_cost = Cost::from_operation(ApiOperation::UpdateService);
    enqueue_call(&mut queue, build_launch_cost(10), "large");
    enqueue_call(&mut queue, update_cost.with_launches(CapacityPool::Fargate, 1, false), "small");
    enqueue_call(&mut queue, Cost::from_operation(ApiOperation::StopTask), "stop");
    assert_eq!(admit_waiters(&mut queue, &mut rate_limiter, START), ["stop"]);
    assert_eq!(
        admit_waiters(&mut queue, &mut rate_limiter, START + seconds(1)),
        ["large", "small"]
    );
}

#[test]
fn reduces_bucket_capacity_by_scheduler_reservation() {
    let (mut rate_limiter, mut queue) = (build_rate_limiter(), AdmissionQueue::default());
    rate_limiter.consume_tokens(Limit::FargateLaunch, 30.0, START);
    rate_limiter.reserve_scheduler_tokens(Limit::FargateLaunch, 30.0, START);
    rate_limiter.reserve_scheduler_tokens(Limit::FargateLaunch, -30.0, START + seconds(5));
    (0..10).for_each(|_| enqueue_call(&mut queue, build_launch_cost(10), "batch"));
    assert_eq!(admit_waiters(&mut queue, &mut rate_limiter, START + seconds(5)).len(), 7);
}

#[test]
fn admits_critical_priority_before_rollout_priority() {
    let (mut rate_limiter, mut queue) = (build_rate_limiter(), AdmissionQueue::default());
    rate_limiter.consume_tokens(Limit::FargateLaunch, 90.0, START);
    enqueue_call(&mut queue, build_launch_cost(10), "rollout");
    queue.enqueue(Priority::Critical, Default::default(), build_launch_cost(10), "critical");
    assert_eq!(admit_waiters(&mut queue, &mut rate_limiter, START), ["critical"]);
}

#[test]
fn backs_off_failed_operation_then_admits_one_probe() {
    let (mut rate_limiter, mut queue) = (build_rate_limiter(), AdmissionQueue::default());
    let cost = Cost::from_operation(ApiOperation::RegisterTargets);
    enqueue_call(&mut queue, cost.clone(), "first");
    admit_waiters(&mut queue, &mut rate_limiter, START);
    let error = ApiError::new(ApiErrorKind::Unavailable, cost.api, "500");
    rate_limiter.record_response(cost.clone(), START, Some(&error), START);
    enqueue_call(&mut queue, cost.clone(), "probe");
    enqueue_call(&mut queue, cost, "next");
    enqueue_call(&mut queue, Cost::from_operation(ApiOperation::DeregisterTargets), "other");
    assert_eq!(admit_waiters(&mut queue, &mut rate_limiter, START), ["other"]);
    assert_eq!(admit_waiters(&mut queue, &mut rate_limiter, START + seconds(1)), ["probe"]);
}

#[test]
fn prefers_manifest_override_to_service_quotas_and_scales_rates_by_share() {
    let build_value = |burst, rate| LimitValue::Rate(Rate { burst, rate });
    let limits = [(Limit::FargateLaunch, build_value(200.0, 40.0))].into();
    let account = AccountSpec { rate_share_percent: 50, limits, ..AccountSpec::default() };
    let mut rate_limiter = RateLimiter::new("af-south-1", &account, 1);
    rate_limiter.set_applied_value(Limit::FargateLaunch, build_value(100.0, 20.0));
    assert_eq!(
        rate_limiter.get_rate(Limit::FargateLaunch),
        Some(Rate { burst: 100.0, rate: 20.0 })
    );
    assert_eq!(rate_limiter.get_rate(Limit::SpotLaunch), Some(Rate { burst: 12.5, rate: 2.5 }));
    assert_eq!(rate_limiter.get_quota(Limit::FargateVcpus), None);
}

#[test]
fn restores_applied_value_when_override_is_removed() {
    let mut rate_limiter = build_rate_limiter();
    rate_limiter.set_applied_value(Limit::FargateVcpus, LimitValue::Quota(4000));
    let limits = [(Limit::FargateVcpus, LimitValue::Quota(6))].into();
    rate_limiter.configure_account(&AccountSpec { limits, ..AccountSpec::default() });
    assert_eq!(rate_limiter.get_quota(Limit::FargateVcpus), Some(6));
    rate_limiter.configure_account(&AccountSpec::default());
    assert_eq!(rate_limiter.get_quota(Limit::FargateVcpus), Some(4000));
}

#[test]
fn charges_tokens_for_every_operation_except_setup_calls_and_publish_batch() {
    use ApiOperation::{CreateTable, GetCallerIdentity, PublishBatch, UpdateContinuousBackups};
    let unlimited_operations: Vec<_> = ApiOperation::iter()
        .filter(|&operation| Cost::from_operation(operation).tokens.is_empty())
        .collect();
    assert_eq!(
        unlimited_operations,
        [CreateTable, UpdateContinuousBackups, GetCallerIdentity, PublishBatch]
    );
}

#[test]
fn charges_operations_only_to_rate_limits() {
    for operation in ApiOperation::iter() {
        assert!(Cost::from_operation(operation).iter_limits().all(Limit::is_rate), "{operation}");
    }
}

#[test]
fn orders_subqueue_by_finish_time_without_delaying_other_subqueues() {
    let (mut rate_limiter, mut queue) = (build_rate_limiter(), AdmissionQueue::default());
    let fair_queue = FairQueue::default();
    let (large_wave, small_wave) = (fair_queue.enqueue(500), fair_queue.enqueue(20));
    queue.enqueue(Priority::Rollout, large_wave.get_finish_time(), build_launch_cost(10), "large");
    enqueue_call(&mut queue, Cost::from_operation(ApiOperation::StopTask), "stop");
    queue.enqueue(Priority::Rollout, small_wave.get_finish_time(), build_launch_cost(10), "small");
    assert_eq!(admit_waiters(&mut queue, &mut rate_limiter, START), ["small", "stop", "large"]);
}

/// Returns the finish tick of each of `waves`, given as `(arrival_tick, task_count)`, when one task
/// is launched per tick.
fn simulate_fair_queue(waves: &[(u32, u32)]) -> Vec<u32> {
    let (fair_queue, mut queue_entries) = (FairQueue::default(), BTreeMap::new());
    let mut finish_ticks = vec![0; waves.len()];
    for tick in 0.. {
        for (index, wave) in waves.iter().enumerate().filter(|(_, wave)| wave.0 == tick) {
            let queue_entry = fair_queue.enqueue(wave.1);
            queue_entries.insert(queue_entry.get_finish_time(), (index, queue_entry));
        }
        if let Some((finish_time, (index, queue_entry))) = queue_entries.pop_first() {
            match queue_entry.record_launches(1) {
                Some(queue_entry) => drop(queue_entries.insert(finish_time, (index, queue_entry))),
                None => finish_ticks[index] = tick + 1,
            }
        }
        if !finish_ticks.contains(&0) {
            break;
        }
    }
    finish_ticks
}

fn simulate_round_robin(waves: &[(u32, u32)]) -> Vec<u32> {
    let mut remaining_tasks: Vec<f64> =
        waves.iter().map(|&(_, task_count)| task_count.into()).collect();
    let (mut tick, mut finish_ticks) = (0, vec![0; waves.len()]);
    while finish_ticks.contains(&0) {
        let is_active = |&index: &usize| waves[index].0 <= tick && finish_ticks[index] == 0;
        let active_indexes: Vec<usize> = (0..waves.len()).filter(is_active).collect();
        tick += 1;
        for &index in &active_indexes {
            remaining_tasks[index] -= 1.0 / active_indexes.len() as f64;
            finish_ticks[index] = if remaining_tasks[index] < 1e-6 { tick } else { 0 };
        }
    }
    finish_ticks
}

#[test]
fn serves_equal_waves_sequentially_and_small_wave_first() {
    let finish_ticks = simulate_fair_queue(&[(0, 100), (0, 100), (0, 100), (150, 5)]);
    assert_eq!(finish_ticks, [100, 205, 305, 155]);
}

#[test]
fn does_not_starve_large_wave_under_stream_of_small_waves() {
    let small_waves = (0..200).map(|index| (index * 10, 10));
    let waves: Vec<_> = [(0, 50)].into_iter().chain(small_waves).collect();
    assert!(simulate_fair_queue(&waves)[0] <= simulate_round_robin(&waves)[0]);
}

#[test]
fn excludes_dropped_entry_from_tasks_ahead() {
    let fair_queue = FairQueue::default();
    let (first_entry, second_entry) = (fair_queue.enqueue(40), fair_queue.enqueue(50));
    assert_eq!(fair_queue.count_tasks_ahead(second_entry.get_finish_time()), 40);
    drop(first_entry);
    assert_eq!(fair_queue.count_tasks_ahead(second_entry.get_finish_time()), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn finishes_no_wave_later_than_round_robin(waves in prop::collection::vec((0..300_u32, 1..200_u32), 1..12)) {
        // Both simulations round to whole ticks, which can add one tick per wave.
        let tolerance = waves.len() as u32;
        for (fair_queue_tick, round_robin_tick) in simulate_fair_queue(&waves).into_iter().zip(simulate_round_robin(&waves)) {
            prop_assert!(fair_queue_tick <= round_robin_tick + tolerance, "fair queue: tick {fair_queue_tick}, round-robin: tick {round_robin_tick}");
        }
    }
}

#[test]
fn shares_fair_queue_only_between_costs_with_same_limits() {
    let mut rate_limiter = build_rate_limiter();
    let mut get_fair_queue = |pool, should_charge_enis| {
        rate_limiter.get_fair_queue(&Cost::from_run_task(pool, 10, should_charge_enis))
    };
    let _first_entry = get_fair_queue(CapacityPool::Instances, false).enqueue(40);
    let mut count_tasks_ahead = |pool, should_charge_enis| {
        let fair_queue = get_fair_queue(pool, should_charge_enis);
        fair_queue.count_tasks_ahead(fair_queue.enqueue(50).get_finish_time())
    };
    assert_eq!(count_tasks_ahead(CapacityPool::AutoScaling, false), 40);
    assert_eq!(count_tasks_ahead(CapacityPool::Instances, true), 0);
}
