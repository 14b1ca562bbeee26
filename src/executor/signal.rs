//! A condition variable for futures.

use event_listener::{Event, EventListener};

/// Wakes the futures that wait for a change to shared state.
#[derive(Debug, Default)]
pub struct Signal(Event);

impl Signal {
    pub fn notify_all(&self) {
        self.0.notify(usize::MAX);
    }

    /// Completes at the first `notify_all` after this call, even one that precedes the first poll.
    pub fn listen(&self) -> EventListener {
        self.0.listen()
    }

    pub async fn wait_until(&self, mut predicate: impl FnMut() -> bool) {
        while !predicate() {
            self.listen().await;
        }
    }
}
