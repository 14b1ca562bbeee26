//! Application Auto Scaling. No scaling policy runs: a test sets the desired count itself.

use super::handler::HandleRequest;
use crate::model::api::DescribeScalableTargets;
use crate::model::{Limit, Time};
use crate::sim::response::{ServiceResult, paginate_by_index, validate_batch_size};
use crate::sim::state::AccountState;

impl HandleRequest for DescribeScalableTargets {
    const RATE_LIMITS: &[Limit] = &[Limit::ScalableTargetRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        validate_batch_size("ResourceIds", self.services.len(), 50)?;
        let targets = self.services.iter().filter(|key| account.scalable_targets.contains(key));
        paginate_by_index(targets.cloned(), &self.page_token, 50)
    }
}
