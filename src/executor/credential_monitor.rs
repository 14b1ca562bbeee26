//! Tracks whether AWS accepts the credentials of a process.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use super::clock::Clock;
use super::signal::Signal;
use crate::model::{ApiError, ApiErrorKind, Time};

#[derive(Default)]
pub struct CredentialMonitor {
    has_authenticated: Cell<bool>,
    /// The time of the first `Credentials` error since the last success, and the latest such error.
    failure: RefCell<Option<(Time, ApiError)>>,
    failure_signal: Signal,
}

impl CredentialMonitor {
    /// Returns whether any call of this process has succeeded.
    pub fn has_authenticated(&self) -> bool {
        self.has_authenticated.get()
    }

    pub fn record_response(&self, error: Option<&ApiError>, now: Time) {
        let mut failure = self.failure.borrow_mut();
        match error {
            Some(error) if error.kind == ApiErrorKind::Credentials => {
                let failing_since =
                    failure.as_ref().map_or(now, |(first_failure_at, _)| *first_failure_at);
                *failure = Some((failing_since, error.clone()));
                self.failure_signal.notify_all();
            }
            Some(_) => {}
            None => {
                self.has_authenticated.set(true);
                *failure = None;
            }
        }
    }

    /// Returns the latest `Credentials` error once no call has succeeded for `duration` after the
    /// first one.
    pub async fn wait_for_failure(&self, clock: &Clock, duration: Duration) -> ApiError {
        loop {
            let failure = self.failure.borrow().clone();
            match failure {
                Some((failing_since, error)) if clock.now() >= failing_since + duration => {
                    return error;
                }
                Some((failing_since, _)) => clock.sleep_until(failing_since + duration).await,
                None => self.failure_signal.listen().await,
            }
        }
    }
}
