//! ECR.

use super::handler::HandleRequest;
use crate::model::api::DescribeImages;
use crate::model::{Limit, Time};
use crate::sim::response::ServiceResult;
use crate::sim::state::AccountState;

impl HandleRequest for DescribeImages {
    const RATE_LIMITS: &[Limit] = &[Limit::ImageRead];

    fn handle_request(
        &self,
        account: &mut AccountState,
        _as_of: Time,
    ) -> ServiceResult<Self::Output> {
        account.images.describe_image(self)
    }
}
