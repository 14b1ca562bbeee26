//! The trait that connects a row of the operation table to the SDK.

use super::error::SendResult;
use super::sdk_clients::SdkClients;
use crate::model::{Document, Request};

pub trait SendRequest: Request {
    /// Sends the request through the SDK and converts the response. The caller applies the timeout.
    fn send_request(
        &self,
        clients: &SdkClients,
    ) -> impl Future<Output = SendResult<Self::Output>> + Send;

    /// Returns the request fields that may contain secrets, to be redacted from error messages.
    fn get_sensitive_fields(&self) -> Option<&Document> {
        None
    }
}
