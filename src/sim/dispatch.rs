//! Routes a client's call to its handler, after fault injection and rate limiting.

use super::fault_injection::{sample_fault, sample_injected_error};
use super::limits::try_consume_tokens;
use super::response::ServiceResult;
use super::state::{AccountState, Caller, InjectedFault};
use super::timings::DurationRange;
use crate::model::api::dispatch_call;
use crate::model::{ApiError, ApiErrorKind, Call, Reply};
use crate::sim::invariants::observations::observe_response;
use crate::sim::services::cloudtrail::record_throttle;
use crate::sim::services::handler::HandleRequest;
use crate::sim::services::sts::get_caller_identity;

/// Handles `call`, which `caller` sent and which arrives now.
pub fn handle_call(
    account: &mut AccountState,
    caller: Caller,
    call: &Call,
) -> Result<Reply, ApiError> {
    let operation = call.get_operation();
    (account.checker.is_client_call, account.checker.caller) = (true, caller);
    let handler_result = dispatch_call!(call, |request| run_handler(account, request));
    account.checker.is_client_call = false;
    let error_kind = handler_result.as_ref().err().map(|error| &error.kind);
    account.stats.record_call(operation, error_kind);
    if error_kind == Some(&ApiErrorKind::Throttled) {
        record_throttle(account, operation, &get_caller_identity(account).arn);
    }
    handler_result.map_err(|error| ApiError::new(error.kind, operation, error.message))
}

/// Handles a `call` from outside any simulated process, and delivers its response immediately.
pub fn handle_local_call(account: &mut AccountState, call: &Call) -> Result<Reply, ApiError> {
    let caller = Caller { process_id: 0, sent_at: account.now };
    handle_call(account, caller, call)
        .inspect(|reply| observe_response(account, caller.process_id, call, reply))
}

fn run_handler<R: HandleRequest>(account: &mut AccountState, request: &R) -> ServiceResult<Reply> {
    sample_injected_error(account, R::OPERATION)?;
    try_consume_tokens(account, R::RATE_LIMITS, 1)?;
    let is_stale = sample_fault(account, InjectedFault::StaleRead, R::OPERATION);
    let staleness = if is_stale { account.timings.staleness } else { DurationRange::ZERO };
    let as_of = account.now - account.rng.sample_duration(staleness);
    request.handle_request(account, as_of).map(R::into_reply)
}
