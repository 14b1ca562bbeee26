//! The order in which launch waves that share a rate limit are served. A wave is the set of tasks
//! that one rollout is ready to launch.
//!
//! Under round-robin scheduling, all concurrent waves would finish late and at the same time. This
//! queue serves each wave to completion, in the order in which they would finish under round-robin.
//! No wave finishes later, most finish earlier, a small wave overtakes a large one, and small waves
//! cannot starve a large one. This is the Fair Sojourn Protocol of Friedman and Henderson.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Fixed-point scale of virtual time: each launch is divided among all active waves.
const TICKS_PER_TASK: u64 = 1 << 20;

/// Orders calls with the same operation and priority, lowest first. The default value precedes
/// every wave.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct VirtualFinishTime {
    /// The virtual time at which the wave would finish under round-robin scheduling.
    ticks: u64,
    sequence_number: u64,
}

#[derive(Clone, Default)]
pub struct FairQueue(Rc<RefCell<FairQueueState>>);

#[derive(Default)]
struct FairQueueState {
    /// The ticks that a continuously active wave would have received under round-robin scheduling.
    virtual_time: u64,
    last_sequence_number: u64,
    /// A finished wave keeps an entry of 0 until `virtual_time` reaches its finish time.
    remaining_tasks: BTreeMap<VirtualFinishTime, u32>,
}

/// One wave in a [`FairQueue`]. Dropping the entry cancels the wave's remaining tasks.
pub struct FairQueueEntry {
    queue: FairQueue,
    finish_time: VirtualFinishTime,
}

impl FairQueue {
    pub fn enqueue(&self, task_count: u32) -> FairQueueEntry {
        let mut state = self.0.borrow_mut();
        if state.remaining_tasks.values().all(|&remaining_task_count| remaining_task_count == 0) {
            state.remaining_tasks.clear();
        }
        state.last_sequence_number += 1;
        let finish_time = VirtualFinishTime {
            ticks: state.virtual_time + u64::from(task_count) * TICKS_PER_TASK,
            sequence_number: state.last_sequence_number,
        };
        state.remaining_tasks.insert(finish_time, task_count);
        FairQueueEntry { queue: self.clone(), finish_time }
    }

    /// Counts the remaining tasks of the waves that precede `finish_time`.
    pub fn count_tasks_ahead(&self, finish_time: VirtualFinishTime) -> u32 {
        let state = self.0.borrow();
        let remaining_task_counts = state
            .remaining_tasks
            .range(..finish_time)
            .map(|(_, &remaining_task_count)| remaining_task_count);
        remaining_task_counts.fold(0, u32::saturating_add)
    }
}

impl FairQueueEntry {
    pub fn get_finish_time(&self) -> VirtualFinishTime {
        self.finish_time
    }

    /// Advances virtual time by `task_count` launches. Returns `None` if the wave is complete.
    pub fn record_launches(self, task_count: u32) -> Option<FairQueueEntry> {
        let mut state = self.queue.0.borrow_mut();
        let FairQueueState { virtual_time, remaining_tasks, .. } = &mut *state;
        remaining_tasks.retain(|finish_time, remaining_task_count| {
            *remaining_task_count > 0 || finish_time.ticks > *virtual_time
        });
        let active_wave_count =
            remaining_tasks.keys().filter(|finish_time| finish_time.ticks > *virtual_time).count();
        *virtual_time += u64::from(task_count) * TICKS_PER_TASK / active_wave_count.max(1) as u64;
        let remaining_count = remaining_tasks.entry(self.finish_time).or_default();
        *remaining_count = remaining_count.saturating_sub(task_count);
        let has_remaining_tasks = *remaining_count > 0;
        drop(state);
        has_remaining_tasks.then_some(self)
    }
}

impl Drop for FairQueueEntry {
    fn drop(&mut self) {
        let mut state = self.queue.0.borrow_mut();
        state
            .remaining_tasks
            .entry(self.finish_time)
            .and_modify(|remaining_task_count| *remaining_task_count = 0);
    }
}
