//! Requests to Service Quotas.

/// Lists pairs of quota code and applied value. The reply omits quotas with no applied value.
#[derive(Clone, Debug, PartialEq)]
pub struct ListServiceQuotas {
    pub service: String,
    pub code: Option<String>,
    pub page_token: Option<String>,
}
