//! STS.

use super::handler::HandleRequest;
use crate::model::api::GetCallerIdentity;
use crate::model::{CallerIdentity, Limit, Time};
use crate::sim::response::ServiceResult;
use crate::sim::state::AccountState;

pub fn get_caller_identity(account: &AccountState) -> CallerIdentity {
    CallerIdentity {
        account: account.id.clone(),
        arn: format!("arn:aws:iam::{}:user/sandbox", account.id),
    }
}

impl HandleRequest for GetCallerIdentity {
    const RATE_LIMITS: &[Limit] = &[];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        Ok(get_caller_identity(account))
    }
}
