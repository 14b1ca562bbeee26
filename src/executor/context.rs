//! The interface between the executor and the futures that it runs.

use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures::future::{Either, select};
use futures::task::LocalSpawnExt;
use futures::{Stream, TryStreamExt, stream};

use super::dispatcher::Permit;
use super::process_state::ProcessState;
use crate::model::api::PaginatedRequest;
use crate::model::{
    AccountSpec, ApiError, ApiErrorKind, Diagnostic, Event, IdempotencyToken, Request, ServiceKey,
    Time, WaitReason,
};
use crate::rate_limit::{Cost, Priority, RateLimiter, VirtualFinishTime};

/// How long `Unavailable` errors are retried, unless `with_retry_timeout` overrides it.
const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(120);
/// The default retry timeout for `Throttled` errors. Exceeds `DEFAULT_RETRY_TIMEOUT`, because the
/// cause is another client's temporary burst.
const DEFAULT_THROTTLE_RETRY_TIMEOUT: Duration = Duration::from_mins(30);
/// Maximum attempts of a call when AWS rejects credentials that it accepted earlier. The retries
/// give the credential provider time to refresh them.
const MAX_CREDENTIAL_ATTEMPTS: u32 = 4;

/// Gives a command or a control loop access to the clock, timers, AWS calls and event output.
#[derive(Clone)]
pub struct Context {
    state: Rc<ProcessState>,
    priority: Priority,
    finish_time: VirtualFinishTime,
    retry_timeout: Option<Duration>,
}

impl Context {
    pub(super) fn new(state: Rc<ProcessState>) -> Context {
        Context {
            state,
            priority: Priority::BlockingRead,
            finish_time: VirtualFinishTime::default(),
            retry_timeout: None,
        }
    }

    /// Returns a context whose calls have `priority`. The default is `Priority::BlockingRead`.
    pub fn with_priority(&self, priority: Priority) -> Context {
        Context { priority, ..self.clone() }
    }

    /// Returns a context whose calls are ordered by a launch wave's `finish_time`.
    pub fn with_finish_time(&self, finish_time: VirtualFinishTime) -> Context {
        Context { finish_time, ..self.clone() }
    }

    /// Returns a context that retries `Throttled` and `Unavailable` errors for `retry_timeout`.
    pub fn with_retry_timeout(&self, retry_timeout: Duration) -> Context {
        Context { retry_timeout: Some(retry_timeout), ..self.clone() }
    }

    pub fn get_region(&self) -> &str {
        &self.state.region
    }

    pub fn get_account(&self) -> AccountSpec {
        self.state.account.borrow().clone()
    }

    pub fn set_account(&self, account: AccountSpec) {
        self.with_rate_limiter(|rate_limiter| rate_limiter.configure_account(&account));
        self.state.account.replace(account);
    }

    pub fn with_rate_limiter<T>(&self, callback: impl FnOnce(&mut RateLimiter) -> T) -> T {
        self.state.dispatcher.with_rate_limiter(callback)
    }

    pub fn with_rng<T>(&self, callback: impl FnOnce(&mut fastrand::Rng) -> T) -> T {
        callback(&mut self.state.rng.borrow_mut())
    }

    /// Generates a token of 24 random hexadecimal digits.
    pub fn generate_token(&self) -> IdempotencyToken {
        self.with_rng(|rng| format!("{:016x}{:08x}", rng.u64(..), rng.u32(..))).into()
    }

    pub fn now(&self) -> Time {
        self.state.clock.now()
    }

    /// Steps `now` to the `Date` header of the last response. Call it only while no other call or
    /// timer is pending, and discard the times that were read before it.
    pub fn synchronize_clock(&self) {
        let correction_micros = self.state.clock_offset.borrow_mut().apply_correction();
        if correction_micros != 0 {
            tracing::debug!(correction_micros, "stepped the clock to AWS's time");
            self.state.clock.step_clock(correction_micros);
            // Token buckets and circuit breakers store times of the uncorrected clock.
            let seed = self.with_rng(|rng| rng.u64(..));
            let new_rate_limiter = RateLimiter::new(self.get_region(), &self.get_account(), seed);
            self.with_rate_limiter(|rate_limiter| *rate_limiter = new_rate_limiter);
            self.emit_event(Event::ClockStepped);
        }
    }

    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.now() + duration).await;
    }

    pub async fn sleep_until(&self, deadline: Time) {
        self.state.clock.sleep_until(deadline).await;
    }

    /// Returns the output of `future`, or cancels it and returns `None` at `deadline`.
    pub async fn run_with_deadline<T>(
        &self,
        deadline: Time,
        future: impl Future<Output = T>,
    ) -> Option<T> {
        match select(pin!(future), pin!(self.sleep_until(deadline))).await {
            Either::Left((output, _)) => Some(output),
            Either::Right(_) => None,
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.state.is_interrupted.get()
    }

    pub async fn wait_for_interrupt(&self) {
        self.state.interrupt_signal.wait_until(|| self.is_interrupted()).await;
    }

    /// Returns the output of `future`, or cancels it and returns `None` on an interrupt.
    pub async fn run_until_interrupted<T>(&self, future: impl Future<Output = T>) -> Option<T> {
        run_until_cancelled(self.wait_for_interrupt(), future).await
    }

    /// Runs `future` concurrently with the caller, until it completes or the process is dropped.
    pub fn spawn(&self, future: impl Future<Output = ()> + 'static) {
        // `spawn_local` fails only after the process has been dropped.
        let _ = self.state.spawner.spawn_local(future);
    }

    pub fn emit_event(&self, event: Event) {
        self.state.events.borrow_mut().push(event);
    }

    pub fn emit_note(&self, service: Option<&ServiceKey>, message: impl Into<String>) {
        self.emit_event(Event::Note { service: service.cloned(), text: message.into() });
    }

    pub fn emit_warning(&self, service: Option<&ServiceKey>, diagnostic: impl Into<Diagnostic>) {
        self.emit_event(Event::Warning {
            service: service.cloned(),
            diagnostic: diagnostic.into(),
        });
    }

    /// Like `emit_warning`, but emits each distinct `diagnostic.message` only once.
    pub fn emit_warning_once(&self, service: Option<&ServiceKey>, diagnostic: Diagnostic) {
        if self.state.emitted_warnings.borrow_mut().insert(diagnostic.message.clone()) {
            self.emit_warning(service, diagnostic);
        }
    }

    /// Waits in the admission queue until all tokens of `cost` are reserved.
    pub async fn acquire_permit(&self, cost: Cost) -> Permit {
        self.state.dispatcher.acquire_permit(self.priority, self.finish_time, cost).await
    }

    /// Acquires a permit and sends `request` without retries.
    pub async fn send_once<R: Request>(&self, request: R) -> Result<R::Output, ApiError> {
        self.acquire_permit(Cost::from_operation(R::OPERATION)).await.send(request).await
    }

    /// Sends an idempotent `request`. Retries `Throttled` and `Unavailable` errors until
    /// `retry_timeout` elapses.
    pub async fn send_with_retry<R: Request>(&self, request: R) -> Result<R::Output, ApiError> {
        self.send_with_retry_and_cost(Cost::from_operation(R::OPERATION), request).await
    }

    /// Like `send_with_retry`, but each attempt consumes `cost`.
    pub async fn send_with_retry_and_cost<R: Request>(
        &self,
        cost: Cost,
        request: R,
    ) -> Result<R::Output, ApiError> {
        let (mut first_failure_at, mut credential_error_count) = (None, 0);
        loop {
            // The operation's circuit breaker adds the backoff delay between attempts.
            let error = match self.acquire_permit(cost.clone()).await.send(request.clone()).await {
                Ok(output) => return Ok(output),
                Err(error) => error,
            };
            let elapsed = self.now() - *first_failure_at.get_or_insert(self.now());
            credential_error_count += u32::from(error.kind == ApiErrorKind::Credentials);
            let should_retry = match error.kind {
                ApiErrorKind::Throttled => {
                    elapsed < self.retry_timeout.unwrap_or(DEFAULT_THROTTLE_RETRY_TIMEOUT)
                }
                ApiErrorKind::Unavailable => {
                    elapsed < self.retry_timeout.unwrap_or(DEFAULT_RETRY_TIMEOUT)
                }
                ApiErrorKind::Credentials => {
                    credential_error_count < MAX_CREDENTIAL_ATTEMPTS
                        && self.state.credential_monitor.has_authenticated()
                }
                _ => false,
            };
            if !should_retry {
                return Err(error);
            }
        }
    }

    /// Returns the items of all pages of `request`, or the first error. Never a partial result.
    pub async fn list_all_pages<R: PaginatedRequest>(
        &self,
        request: R,
    ) -> Result<Vec<R::Item>, ApiError> {
        self.stream_pages(request).try_concat().await
    }

    pub fn stream_pages<R: PaginatedRequest>(
        &self,
        request: R,
    ) -> impl Stream<Item = Result<Vec<R::Item>, ApiError>> {
        stream::try_unfold(Some(request), move |request| async move {
            let Some(request) = request else { return Ok(None) };
            let page = self.send_with_retry(request.clone()).await?;
            Ok(Some((page.items, page.next_token.map(|token| request.with_page_token(token)))))
        })
    }

    /// Returns the backoff or rate limit that delays the calls in the admission queue, if any.
    pub fn get_admission_delay(&self) -> Option<WaitReason> {
        self.state.dispatcher.get_admission_delay()
    }

    /// Returns what would delay `call_count` writes of `cost` that follow the queued writes.
    pub fn get_write_admission_delay(&self, cost: &Cost, call_count: u32) -> Option<WaitReason> {
        self.state.dispatcher.get_write_admission_delay(cost, call_count)
    }

    /// Returns AWS's latest error once it has rejected the credentials for `duration`, with no
    /// successful call in between.
    pub async fn wait_for_credential_failure(&self, duration: Duration) -> ApiError {
        self.state.credential_monitor.wait_for_failure(&self.state.clock, duration).await
    }
}

/// Returns the output of `future`, or `None` if `cancellation` completes first. `cancellation` is
/// polled first, so `future` is never polled after it is ready.
pub async fn run_until_cancelled<T>(
    cancellation: impl Future,
    future: impl Future<Output = T>,
) -> Option<T> {
    match select(pin!(cancellation), pin!(future)).await {
        Either::Left(_) => None,
        Either::Right((output, _)) => Some(output),
    }
}
