//! The interface between the executor and an event loop.

use std::cell::RefCell;
use std::rc::Rc;

use futures::executor::LocalPool;

use super::clock_offset::DateSample;
use super::context::Context;
use super::dispatcher::CallId;
use super::process_state::{ProcessSettings, ProcessState};
use crate::model::{ApiError, Call, Event, Reply, Time};

/// The output of one [`Process::run_until_stalled`].
#[derive(Debug)]
pub struct ProcessOutput {
    /// The event loop must send these immediately, and pass a response or a timeout error for each
    /// to [`Process::deliver_response`].
    pub calls: Vec<(CallId, Call)>,
    pub events: Vec<Event>,
    /// When to run the process again if no response arrives earlier. `Time::NEVER` if no timer is set.
    pub wake_at: Time,
}

/// One ecs-roll process. Dropping it is equivalent to a crash: no cleanup runs.
///
/// Its methods take and return times of the host's clock. Its commands and events use AWS's clock.
pub struct Process {
    pool: LocalPool,
    state: Rc<ProcessState>,
}

/// Holds the output of a spawned command after the command finishes.
pub struct JoinHandle<T>(Rc<RefCell<Option<T>>>);

impl<T> JoinHandle<T> {
    pub fn is_finished(&self) -> bool {
        self.0.borrow().is_some()
    }

    pub fn take_output(&self) -> Option<T> {
        self.0.take()
    }
}

impl<T> Clone for JoinHandle<T> {
    fn clone(&self) -> JoinHandle<T> {
        JoinHandle(self.0.clone())
    }
}

impl Process {
    pub fn new(settings: ProcessSettings, now: Time) -> Process {
        let pool = LocalPool::new();
        let state = Rc::new(ProcessState::new(settings, pool.spawner(), now));
        Process { pool, state }
    }

    /// Spawns `command`. Its future is first polled by the next `run_until_stalled`.
    pub fn spawn<T: 'static, F>(&self, command: impl FnOnce(Context) -> F) -> JoinHandle<T>
    where
        F: Future<Output = T> + 'static,
    {
        let (cx, handle) = (Context::new(self.state.clone()), JoinHandle(Rc::default()));
        let (output_cell, future) = (handle.0.clone(), command(cx.clone()));
        cx.spawn(async move {
            let output = future.await;
            output_cell.replace(Some(output));
        });
        handle
    }

    pub fn to_aws_time(&self, host_time: Time) -> Time {
        self.state.clock_offset.borrow().to_aws_time(host_time)
    }

    /// Completes `call_id`. Its caller resumes in the next `run_until_stalled`. `date` is the
    /// response's `Date` header.
    pub fn deliver_response(
        &mut self,
        now: Time,
        call_id: CallId,
        response: Result<Reply, ApiError>,
        date: Option<Time>,
    ) {
        let state = &self.state;
        state.clock.advance_clock_to(self.to_aws_time(now));
        let Some(sent_at) = state.dispatcher.get_sent_time(call_id) else { return };
        let received_at = state.clock.now();
        if let Some(date) = date {
            state.clock_offset.borrow_mut().record_sample(DateSample {
                sent_at,
                received_at,
                date,
            });
        }
        state.credential_monitor.record_response(response.as_ref().err(), received_at);
        state.dispatcher.complete_call(call_id, response);
    }

    /// Requests a graceful shutdown, for SIGINT or SIGTERM. Commands observe the request in the next
    /// `run_until_stalled`.
    pub fn request_shutdown(&mut self) {
        self.state.is_interrupted.set(true);
        self.state.interrupt_signal.notify_all();
    }

    /// Advances the clock to `now`, then polls futures and grants permits until none can progress.
    pub fn run_until_stalled(&mut self, now: Time) -> ProcessOutput {
        let state = &self.state;
        state.clock.advance_clock_to(self.to_aws_time(now));
        let admission_retry_at = loop {
            self.pool.run_until_stalled();
            if let Some(retry_at) = state.dispatcher.grant_permits() {
                break retry_at;
            }
        };
        let mut events: Vec<Event> =
            state.dispatcher.with_rate_limiter(|rate_limiter| rate_limiter.take_events().collect());
        events.append(&mut state.events.borrow_mut());
        let wake_at = admission_retry_at.min(state.clock.get_next_deadline());
        ProcessOutput {
            calls: state.dispatcher.take_outbox(),
            events,
            wake_at: state.clock_offset.borrow().to_host_time(wake_at),
        }
    }
}
