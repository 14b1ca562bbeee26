//! Detects file changes by polling.
//!
//! File system notifications do not report a symlink swap by git-sync, or changes on most mounted
//! volumes.

use std::thread;
use std::time::{Duration, Instant};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The watcher sleeps at least this multiple of a read's duration, to bound CPU use on a large tree.
const SLEEP_TO_READ_RATIO: u32 = 30;

/// Spawns a thread that polls `read_value`, and calls `on_change` with each debounced new value.
pub fn spawn_file_watcher<T: PartialEq + Send + 'static>(
    initial_value: T,
    read_value: impl Fn() -> T + Send + 'static,
    mut on_change: impl FnMut(&T) + Send + 'static,
) {
    let mut debouncer = Debouncer { confirmed_value: initial_value, candidate: None };
    thread::spawn(move || {
        loop {
            let started_at = Instant::now();
            if let Some(value) = debouncer.add_sample(read_value()) {
                on_change(value);
            }
            thread::sleep(match debouncer.candidate {
                Some(_) => POLL_INTERVAL,
                None => POLL_INTERVAL.max(started_at.elapsed() * SLEEP_TO_READ_RATIO),
            });
        }
    });
}

struct Debouncer<T> {
    confirmed_value: T,
    candidate: Option<T>,
}

impl<T: PartialEq> Debouncer<T> {
    /// Returns a new value after two consecutive equal samples. A single sample may be a torn read
    /// that overlapped a write or a symlink swap.
    fn add_sample(&mut self, sample: T) -> Option<&T> {
        let candidate = self.candidate.take();
        if sample == self.confirmed_value {
            None
        } else if candidate.is_some_and(|candidate| candidate == sample) {
            self.confirmed_value = sample;
            Some(&self.confirmed_value)
        } else {
            self.candidate = Some(sample);
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reports_each_change_once_and_ignores_torn_reads() {
        let mut debouncer = Debouncer { confirmed_value: "a", candidate: None };
        let samples = ["a", "torn", "b", "b", "b", "invalid", "invalid", "invalid", "b", "b"];
        let changes: Vec<_> = samples
            .into_iter()
            .filter_map(|sample| debouncer.add_sample(sample).copied())
            .collect();
        assert_eq!(changes, ["b", "invalid", "b"]);
    }
}
