//! AWS Security Token Service.

use super::convert::require_member;
use super::error::SendResult;
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::CallerIdentity;
use crate::model::api::GetCallerIdentity;

impl SendRequest for GetCallerIdentity {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let response = clients.get_sts().get_caller_identity().send().await?;
        Ok(CallerIdentity {
            account: require_member(response.account, "Account")?,
            arn: require_member(response.arn, "Arn")?,
        })
    }
}
