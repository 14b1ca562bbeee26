//! Applies the active fault rules to calls and launches.

use super::response::{ServiceResult, build_error, build_throttling_error};
use super::state::{AccountState, InjectedFault};
use crate::model::{ApiErrorKind, ApiOperation};
use crate::sim::invariants::task_counts::extend_superseded_bounds;

pub fn clear_faults(account: &mut AccountState) {
    account.fault_rules.clear();
    account.network.failed_zones.clear();
}

/// Evaluates the rules for `fault` once, and returns whether to inject it into `operation`.
pub fn sample_fault(
    account: &mut AccountState,
    fault: InjectedFault,
    operation: ApiOperation,
) -> bool {
    for rule in &mut account.fault_rules {
        if rule.fault != fault
            || rule.operation.is_some_and(|rule_operation| rule_operation != operation)
        {
            continue;
        }
        rule.match_count += 1;
        if rule.remaining_count > 0
            && rule.match_count.is_multiple_of(rule.period)
            && account.rng.sample_bool(rule.probability)
        {
            rule.remaining_count -= 1;
            *account.stats.injected_faults.entry(fault).or_default() += 1;
            extend_superseded_bounds(account, operation);
            return true;
        }
    }
    false
}

pub fn sample_injected_error(
    account: &mut AccountState,
    operation: ApiOperation,
) -> ServiceResult<()> {
    if sample_fault(account, InjectedFault::ExpiredCredentials, operation) {
        let message =
            "ExpiredTokenException: The security token included in the request is expired";
        Err(build_error(ApiErrorKind::Credentials, message))
    } else if sample_fault(account, InjectedFault::Denied, operation) {
        let message = format!("AccessDeniedException: not authorized to perform: {operation}");
        Err(build_error(ApiErrorKind::Denied, message))
    } else if sample_fault(account, InjectedFault::Throttle, operation) {
        Err(build_throttling_error())
    } else if sample_fault(account, InjectedFault::ServerError, operation) {
        Err(build_error(ApiErrorKind::Unavailable, "ServerException: Service Unavailable"))
    } else {
        Ok(())
    }
}
