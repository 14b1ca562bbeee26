//! Service Quotas.

use super::convert::{build_page, require_member};
use super::error::{SendError, SendResult};
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::ListServiceQuotas;

const PAGE_SIZE: i32 = 100;

impl SendRequest for ListServiceQuotas {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients
            .get_quotas()
            .list_service_quotas()
            .service_code(&self.service)
            .set_quota_code(self.code.clone())
            .max_results(PAGE_SIZE)
            .set_next_token(self.page_token.clone());
        let response = match request.send().await.map_err(SendError::from) {
            // `service` or `code` does not exist in this Region, so there is no applied value.
            Err(error) if error.has_code("NoSuchResourceException") => {
                return Ok(build_page([], None));
            }
            result => result?,
        };
        let applied_values = require_member(response.quotas.as_ref(), "Quotas")?
            .iter()
            .filter(|quota| quota.error_reason().is_none())
            .filter_map(|quota| Some((quota.quota_code()?.to_owned(), quota.value?)));
        Ok(build_page(applied_values, response.next_token()))
    }
}
