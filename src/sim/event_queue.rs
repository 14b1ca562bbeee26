use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::Time;

/// Scheduled entries, ordered by due time and then by insertion order.
#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(serialize = "T: Serialize", deserialize = "T: DeserializeOwned"))]
pub struct EventQueue<T> {
    #[serde(with = "super::map_as_pairs")]
    entries: BTreeMap<(Time, u64), T>,
    #[serde(rename = "added")]
    sequence_number: u64,
}

impl<T> Default for EventQueue<T> {
    fn default() -> EventQueue<T> {
        EventQueue { entries: BTreeMap::new(), sequence_number: 0 }
    }
}

impl<T> EventQueue<T> {
    pub fn push(&mut self, due_at: Time, entry: T) {
        self.sequence_number += 1;
        self.entries.insert((due_at, self.sequence_number), entry);
    }

    pub fn get_next_time(&self) -> Time {
        self.entries.first_key_value().map_or(Time::NEVER, |((due_at, _), _)| *due_at)
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(Time, T)> {
        let first_entry =
            self.entries.first_entry().filter(|first_entry| first_entry.key().0 <= now)?;
        Some((first_entry.key().0, first_entry.remove()))
    }
}
