//! The current time and the timers of a process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Poll, Waker};

use crate::model::Time;

/// A clock that advances only when the event loop calls `advance_clock_to`.
#[derive(Default)]
pub struct Clock {
    now: Cell<Time>,
    /// Keyed by deadline and sequence number, so equal deadlines fire in creation order.
    timers: RefCell<BTreeMap<(Time, u64), Waker>>,
    timer_count: Cell<u64>,
}

impl Clock {
    pub fn now(&self) -> Time {
        self.now.get()
    }

    /// Sets the time to `now`, unless that is in the past, and wakes the expired timers.
    pub fn advance_clock_to(&self, now: Time) {
        self.now.set(self.now().max(now));
        let mut timers = self.timers.borrow_mut();
        while let Some(timer) = timers.first_entry().filter(|timer| timer.key().0 <= self.now()) {
            timer.remove().wake();
        }
    }

    /// Adds `offset_micros`, which may be negative, to the time. Timers keep their absolute deadlines.
    pub fn step_clock(&self, offset_micros: i64) {
        self.now.update(|now| now.add_micros(offset_micros));
    }

    pub fn get_next_deadline(&self) -> Time {
        self.timers.borrow().keys().next().map_or(Time::NEVER, |&(deadline, _)| deadline)
    }

    pub async fn sleep_until(&self, deadline: Time) {
        self.timer_count.update(|count| count + 1);
        let guard = TimerGuard { clock: self, key: (deadline, self.timer_count.get()) };
        poll_fn(|task_context| {
            if self.now() >= deadline {
                return Poll::Ready(());
            }
            self.timers.borrow_mut().insert(guard.key, task_context.waker().clone());
            Poll::Pending
        })
        .await;
    }
}

/// Removes the timer at `key` when its `sleep_until` future is dropped.
struct TimerGuard<'a> {
    clock: &'a Clock,
    key: (Time, u64),
}

impl Drop for TimerGuard<'_> {
    fn drop(&mut self) {
        self.clock.timers.borrow_mut().remove(&self.key);
    }
}
