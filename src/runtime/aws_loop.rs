//! The event loop for AWS. Calls run on tokio worker threads, and the executor on the main thread.

use std::panic::AssertUnwindSafe;
use std::sync::mpsc::{Receiver, Sender, channel};

use boot_time::Instant;
use futures::FutureExt;
use jiff::Timestamp;
use tokio::runtime::Handle;

use super::event_loop::{BoxedCommand, EventLoop, MAX_SLEEP};
use crate::aws::{AwsClient, capture_date};
use crate::executor::{CallId, Process, ProcessSettings};
use crate::model::{AccountSpec, ApiError, ApiErrorKind, Call, Diagnostic, Event, Reply, Time};

/// The ID and result of a call, and the `Date` header of its response.
type CallResponse = (CallId, Result<Reply, ApiError>, Option<Time>);

pub struct AwsEventLoop {
    process: Process,
    wake_at: Time,
    client: AwsClient,
    runtime_handle: Handle,
    /// The wall clock is read once, so that a later adjustment cannot shorten a drain timer. The
    /// `Instant` keeps counting during system suspend, so that a lease expires during it.
    clock_origin: (Time, Instant),
    response_sender: Sender<CallResponse>,
    response_receiver: Receiver<CallResponse>,
}

impl AwsEventLoop {
    pub fn new(client: AwsClient, account: AccountSpec, runtime_handle: Handle) -> Self {
        let clock_origin = (Timestamp::now().into(), Instant::now());
        let region = client.get_region().to_owned();
        let settings = ProcessSettings { region, account, seed: fastrand::u64(..) };
        let (response_sender, response_receiver) = channel();
        Self {
            process: Process::new(settings, clock_origin.0),
            wake_at: Time::EPOCH,
            client,
            runtime_handle,
            clock_origin,
            response_sender,
            response_receiver,
        }
    }

    fn spawn_call(&self, call_id: CallId, call: Call) {
        let (client, response_sender) = (self.client.clone(), self.response_sender.clone());
        self.runtime_handle.spawn(async move {
            // Converts a panic to an error, because the caller blocks until it gets a response.
            let panic_error =
                ApiError::new(ApiErrorKind::Unavailable, call.get_operation(), "the SDK panicked");
            let response =
                AssertUnwindSafe(capture_date(client.send_call(call))).catch_unwind().await;
            let (result, date) = response.unwrap_or((Err(panic_error), None));
            let _ = response_sender.send((call_id, result, date));
        });
    }

    fn get_host_time(&self) -> Time {
        self.clock_origin.0 + self.clock_origin.1.elapsed()
    }
}

impl EventLoop for AwsEventLoop {
    fn get_time(&self) -> Time {
        self.process.to_aws_time(self.get_host_time())
    }

    fn start_command(&mut self, command: BoxedCommand) {
        self.process.spawn(command);
        self.wake_at = Time::EPOCH;
    }

    fn run_iteration(&mut self) -> Result<Vec<Event>, Diagnostic> {
        let timeout = (self.wake_at - self.get_host_time()).min(MAX_SLEEP);
        let first_response = self.response_receiver.recv_timeout(timeout);
        let responses = first_response.into_iter().chain(self.response_receiver.try_iter());
        for (call_id, result, date) in responses {
            self.process.deliver_response(self.get_host_time(), call_id, result, date);
        }
        let output = self.process.run_until_stalled(self.get_host_time());
        self.wake_at = output.wake_at;
        for (call_id, call) in output.calls {
            self.spawn_call(call_id, call);
        }
        Ok(output.events)
    }

    fn interrupt_command(&mut self) {
        self.process.request_shutdown();
        self.wake_at = Time::EPOCH;
    }
}
