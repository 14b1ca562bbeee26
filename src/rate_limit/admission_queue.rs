//! The priority queue through which every call is admitted.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap, VecDeque};

use itertools::Itertools;

use super::cost::Cost;
use super::fair_queue::VirtualFinishTime;
use super::rate_limiter::RateLimiter;
use crate::model::{ApiOperation, Limit, Time, WaitReason};

/// The admission order when a rate limit is exhausted, highest priority first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    /// A call that restores availability or renews a lease.
    Critical,
    /// A call that advances a rollout.
    Rollout,
    /// A read that blocks a command or a rollout.
    BlockingRead,
    /// A call that blocks neither a command nor a rollout.
    Background,
}

/// Within a priority, waiters with equal virtual finish times are admitted in FIFO order.
pub struct AdmissionQueue<T> {
    /// Waiters that use the same limits share a subqueue, so only its head has to be checked.
    subqueues: BTreeMap<(Priority, ApiOperation, Vec<Limit>), Subqueue<T>>,
    last_sequence_number: u64,
}

/// `sequence_numbers` orders this subqueue against the others, and `waiters` selects the waiter to
/// admit. Virtual finish times therefore never delay another subqueue.
struct Subqueue<T> {
    sequence_numbers: VecDeque<u64>,
    waiters: BTreeMap<(VirtualFinishTime, u64), (T, Cost)>,
    /// The total cost of the waiters that are not in a fair queue.
    unordered_tokens: BTreeMap<Limit, i64>,
}

impl<T> Subqueue<T> {
    fn new() -> Subqueue<T> {
        Subqueue {
            sequence_numbers: VecDeque::new(),
            waiters: BTreeMap::new(),
            unordered_tokens: BTreeMap::new(),
        }
    }

    fn push_waiter(
        &mut self,
        finish_time: VirtualFinishTime,
        sequence_number: u64,
        waiter: T,
        cost: Cost,
    ) {
        self.update_unordered_tokens(finish_time, &cost, 1);
        self.sequence_numbers.push_back(sequence_number);
        self.waiters.insert((finish_time, sequence_number), (waiter, cost));
    }

    fn update_unordered_tokens(&mut self, finish_time: VirtualFinishTime, cost: &Cost, sign: i64) {
        if finish_time == VirtualFinishTime::default() {
            for &(limit, tokens) in &cost.tokens {
                *self.unordered_tokens.entry(limit).or_default() += sign * i64::from(tokens);
            }
        }
    }

    fn peek_cost(&self) -> Option<&Cost> {
        self.waiters.values().next().map(|(_, cost)| cost)
    }

    fn pop_waiter(&mut self) -> Option<(T, Cost)> {
        self.sequence_numbers.pop_front();
        let ((finish_time, _), (waiter, cost)) = self.waiters.pop_first()?;
        self.update_unordered_tokens(finish_time, &cost, -1);
        Some((waiter, cost))
    }
}

pub struct AdmissionResult<T> {
    /// The admitted waiters. The cost of each is reserved.
    pub waiters: Vec<(T, Cost)>,
    /// The earliest time at which a refill or the end of a backoff may admit another waiter.
    pub retry_at: Time,
}

impl<T> Default for AdmissionQueue<T> {
    fn default() -> AdmissionQueue<T> {
        AdmissionQueue { subqueues: BTreeMap::new(), last_sequence_number: 0 }
    }
}

impl<T> AdmissionQueue<T> {
    pub fn enqueue(
        &mut self,
        priority: Priority,
        finish_time: VirtualFinishTime,
        cost: Cost,
        waiter: T,
    ) {
        self.last_sequence_number += 1;
        let key = (priority, cost.api, cost.iter_limits().collect());
        let subqueue = self.subqueues.entry(key).or_insert_with(Subqueue::new);
        subqueue.push_waiter(finish_time, self.last_sequence_number, waiter, cost);
    }

    /// Returns what delays the waiters: an operation in backoff, or else the rate limit with the
    /// longest backlog.
    pub fn get_admission_delay(
        &self,
        rate_limiter: &mut RateLimiter,
        now: Time,
    ) -> Option<WaitReason> {
        let wait_reasons = self.subqueues.values().filter_map(|subqueue| {
            let call_count = subqueue.sequence_numbers.len() as u32;
            rate_limiter.get_admission_delay(subqueue.peek_cost()?, call_count, now)
        });
        wait_reasons.max_by_key(|wait_reason| match wait_reason {
            WaitReason::RateLimit { until, .. } => *until,
            _ => Time::NEVER,
        })
    }

    /// Returns `call_count` times `cost`, plus the tokens of the same limits that queued writes
    /// outside a fair queue require. A new call is admitted after those writes, even if its own
    /// tokens are available.
    pub fn add_queued_write_cost(&self, cost: &Cost, call_count: u32) -> Cost {
        let write_subqueues =
            self.subqueues.iter().filter(|((priority, ..), _)| *priority <= Priority::Rollout);
        let sum_tokens = |&(limit, tokens): &(Limit, u32)| {
            let queued_tokens: i64 = (write_subqueues.clone())
                .filter_map(|(_, subqueue)| subqueue.unordered_tokens.get(&limit))
                .sum();
            let queued_tokens = u32::try_from(queued_tokens).unwrap_or(u32::MAX);
            (limit, tokens.saturating_mul(call_count).saturating_add(queued_tokens))
        };
        Cost { api: cost.api, tokens: cost.tokens.iter().map(sum_tokens).collect() }
    }

    /// Admits every waiter whose cost can be reserved at `now`. An exhausted limit also blocks the
    /// later waiters that use it, so small calls cannot starve a large batch. Waiters that use only
    /// other limits are not blocked.
    pub fn admit_waiters(
        &mut self,
        rate_limiter: &mut RateLimiter,
        now: Time,
    ) -> AdmissionResult<T> {
        let mut admission = AdmissionResult { waiters: Vec::new(), retry_at: Time::NEVER };
        let mut exhausted_limits: Vec<Limit> = Vec::new();
        let mut subqueues = (self.subqueues.iter_mut())
            .map(|((priority, ..), subqueue)| (*priority, subqueue))
            .collect_vec();
        let build_heap_key = |index: usize, priority: Priority, subqueue: &Subqueue<T>| {
            let sequence_number = *subqueue.sequence_numbers.front()?;
            Some(Reverse((priority, sequence_number, index)))
        };
        let mut subqueue_heap: BinaryHeap<_> = (subqueues.iter().enumerate())
            .filter_map(|(index, (priority, subqueue))| build_heap_key(index, *priority, subqueue))
            .collect();
        while let Some(Reverse((priority, _, index))) = subqueue_heap.pop() {
            let Some((_, subqueue)) = subqueues.get_mut(index) else { continue };
            let is_unblocked =
                |cost: &&Cost| !cost.iter_limits().any(|limit| exhausted_limits.contains(&limit));
            let Some(cost) = subqueue.peek_cost().filter(is_unblocked) else { continue };
            match rate_limiter.reserve_tokens(cost, now) {
                Ok(()) => {
                    admission.waiters.extend(subqueue.pop_waiter());
                    subqueue_heap.extend(build_heap_key(index, priority, subqueue));
                }
                Err(error) => {
                    admission.retry_at = admission.retry_at.min(error.retry_at);
                    exhausted_limits.extend(error.exhausted_limits);
                }
            }
        }
        if !admission.waiters.is_empty() {
            self.subqueues.retain(|_, subqueue| !subqueue.sequence_numbers.is_empty());
        }
        admission
    }
}
