//! The lifecycle of a call: admission, the outbox, and delivery of the response.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use futures::channel::oneshot;

use super::clock::Clock;
use crate::model::{ApiError, ApiErrorKind, Call, Reply, Request, Time, WaitReason};
use crate::rate_limit::{AdmissionQueue, Cost, Priority, RateLimiter, VirtualFinishTime};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(u64);

/// Grants permits, and routes each response to the future that sent the call.
pub struct CallDispatcher {
    clock: Rc<Clock>,
    rate_limiter: RefCell<RateLimiter>,
    admission_queue: RefCell<AdmissionQueue<oneshot::Sender<Permit>>>,
    sent_calls: RefCell<SentCalls>,
}

#[derive(Default)]
struct SentCalls {
    /// Calls that the event loop has not taken yet.
    outbox: Vec<(CallId, Call)>,
    in_flight_calls: BTreeMap<CallId, InFlightCall>,
    last_call_id: u64,
}

struct InFlightCall {
    cost: Cost,
    sent_at: Time,
    response_sender: oneshot::Sender<Result<Reply, ApiError>>,
}

impl CallDispatcher {
    pub fn new(clock: Rc<Clock>, rate_limiter: RateLimiter) -> CallDispatcher {
        CallDispatcher {
            clock,
            rate_limiter: RefCell::new(rate_limiter),
            admission_queue: RefCell::default(),
            sent_calls: RefCell::default(),
        }
    }

    pub fn with_rate_limiter<T>(&self, callback: impl FnOnce(&mut RateLimiter) -> T) -> T {
        callback(&mut self.rate_limiter.borrow_mut())
    }

    pub async fn acquire_permit(
        &self,
        priority: Priority,
        finish_time: VirtualFinishTime,
        cost: Cost,
    ) -> Permit {
        let (sender, receiver) = oneshot::channel();
        self.admission_queue.borrow_mut().enqueue(priority, finish_time, cost, sender);
        receiver.await.unwrap_or(Permit { dispatcher: Weak::new(), cost: None })
    }

    pub fn get_admission_delay(&self) -> Option<WaitReason> {
        let rate_limiter = &mut self.rate_limiter.borrow_mut();
        self.admission_queue.borrow().get_admission_delay(rate_limiter, self.clock.now())
    }

    pub fn get_write_admission_delay(&self, cost: &Cost, call_count: u32) -> Option<WaitReason> {
        let total_cost = self.admission_queue.borrow().add_queued_write_cost(cost, call_count);
        self.rate_limiter.borrow_mut().get_admission_delay(&total_cost, 1, self.clock.now())
    }

    /// Sends a permit to each admitted waiter. If no waiter was admitted, returns when to retry.
    pub fn grant_permits(self: &Rc<Self>) -> Option<Time> {
        let admission = self.with_rate_limiter(|rate_limiter| {
            self.admission_queue.borrow_mut().admit_waiters(rate_limiter, self.clock.now())
        });
        let retry_at = admission.waiters.is_empty().then_some(admission.retry_at);
        for (sender, cost) in admission.waiters {
            // If the waiter was cancelled, the permit is dropped here and releases its tokens.
            let _ = sender.send(Permit { dispatcher: Rc::downgrade(self), cost: Some(cost) });
        }
        retry_at
    }

    fn push_call(
        &self,
        call: Call,
        cost: Cost,
        response_sender: oneshot::Sender<Result<Reply, ApiError>>,
    ) {
        let mut sent_calls = self.sent_calls.borrow_mut();
        sent_calls.last_call_id += 1;
        let call_id = CallId(sent_calls.last_call_id);
        sent_calls.outbox.push((call_id, call));
        let sent_at = self.clock.now();
        sent_calls.in_flight_calls.insert(call_id, InFlightCall { cost, sent_at, response_sender });
    }

    pub fn take_outbox(&self) -> Vec<(CallId, Call)> {
        std::mem::take(&mut self.sent_calls.borrow_mut().outbox)
    }

    /// Returns `None` if `call_id` is not in flight.
    pub fn get_sent_time(&self, call_id: CallId) -> Option<Time> {
        self.sent_calls.borrow().in_flight_calls.get(&call_id).map(|call| call.sent_at)
    }

    /// Consumes the reserved tokens of `call_id`, and wakes its caller with `response`.
    pub fn complete_call(&self, call_id: CallId, response: Result<Reply, ApiError>) {
        let call = self.sent_calls.borrow_mut().in_flight_calls.remove(&call_id);
        let Some(InFlightCall { cost, sent_at, response_sender }) = call else { return };
        let now = self.clock.now();
        match &response {
            Ok(_) => tracing::trace!(api = %cost.api, elapsed = ?(now - sent_at), "call succeeded"),
            Err(error) => tracing::debug!(api = %cost.api, kind = ?error.kind, "{}", error.message),
        }
        self.rate_limiter.borrow_mut().record_response(cost, sent_at, response.as_ref().err(), now);
        let _ = response_sender.send(response);
    }
}

/// Permit for one call. Reserves the tokens in `cost`; `drop` releases them unless `send` was called.
///
/// Build the request after acquiring the permit, because state may change during the wait.
pub struct Permit {
    dispatcher: Weak<CallDispatcher>,
    cost: Option<Cost>,
}

impl Permit {
    /// Sends `request` immediately and without retries, even if the returned future is never polled.
    pub fn send<R: Request>(
        mut self,
        request: R,
    ) -> impl Future<Output = Result<R::Output, ApiError>> {
        let (sender, receiver) = oneshot::channel();
        if let (Some(dispatcher), Some(cost)) = (self.dispatcher.upgrade(), self.cost.take()) {
            dispatcher.push_call(request.into_call(), cost, sender);
        }
        async {
            let reply = receiver.await.ok().transpose()?;
            reply.and_then(R::extract_output).ok_or_else(|| {
                ApiError::new(ApiErrorKind::Unavailable, R::OPERATION, "no response was received")
            })
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if let (Some(dispatcher), Some(cost)) = (self.dispatcher.upgrade(), self.cost.take()) {
            dispatcher.rate_limiter.borrow_mut().release_tokens(&cost, dispatcher.clock.now());
        }
    }
}
