//! Requests to AWS Security Token Service.

#[derive(Clone, Debug, PartialEq)]
pub struct GetCallerIdentity;
