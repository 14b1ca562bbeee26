//! Requests to AWS Cloud Map.

use crate::model::{CloudMapInstance, IdempotencyToken, OperationId, RegistryArn};

#[derive(Clone, Debug, PartialEq)]
pub struct GetService {
    pub service_arn: RegistryArn,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ListInstances {
    pub service_arn: RegistryArn,
    pub page_token: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RegisterInstance {
    pub service_arn: RegistryArn,
    pub instance: CloudMapInstance,
    pub token: IdempotencyToken,
}

/// Also fails with `NotFound` while the registration of `instance_id` is still in progress.
#[derive(Clone, Debug, PartialEq)]
pub struct DeregisterInstance {
    pub service_arn: RegistryArn,
    pub instance_id: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GetOperation {
    pub operation: OperationId,
}
