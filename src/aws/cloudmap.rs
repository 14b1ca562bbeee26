//! AWS Cloud Map.

use aws_sdk_servicediscovery::operation::deregister_instance::DeregisterInstanceError;
use aws_sdk_servicediscovery::operation::register_instance::RegisterInstanceError;
use aws_sdk_servicediscovery::types;
use aws_sdk_servicediscovery::types::error::DuplicateRequest;

use super::convert::{build_page, require_member, to_count};
use super::error::{SendError, SendResult};
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::model::api::{
    DeregisterInstance, GetOperation, GetService, ListInstances, RegisterInstance,
};
use crate::model::{
    ApiErrorKind, CloudMapInstanceSummary, CloudMapService, OWNER_ATTRIBUTE, OperationStatus,
    get_short_name,
};

const PAGE_SIZE: i32 = 100;

impl SendRequest for GetService {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_cloudmap().get_service().id(get_short_name(&self.service_arn));
        let response = request.send().await?;
        let service = require_member(response.service(), "Service")?;
        let records = service.dns_config().map_or(&[][..], |dns_config| dns_config.dns_records());
        Ok(CloudMapService {
            namespace: service.namespace_id().unwrap_or_default().to_owned(),
            record_types: records
                .iter()
                .map(|record| record.r#type().as_str().to_owned())
                .collect(),
            ttl_seconds: to_count(records.iter().map(|record| record.ttl).max()),
            instance_count: to_count(service.instance_count),
        })
    }
}

impl SendRequest for ListInstances {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let response = clients
            .get_cloudmap()
            .list_instances()
            .service_id(get_short_name(&self.service_arn))
            .max_results(PAGE_SIZE)
            .set_next_token(self.page_token.clone())
            .send()
            .await?;
        let instances = require_member(response.instances, "Instances")?;
        let summaries = instances.into_iter().filter_map(|instance| {
            let owner =
                instance.attributes.and_then(|mut attributes| attributes.remove(OWNER_ATTRIBUTE));
            Some(CloudMapInstanceSummary { id: instance.id?, owner })
        });
        Ok(build_page(summaries, response.next_token.as_deref()))
    }
}

impl SendRequest for RegisterInstance {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients
            .get_cloudmap()
            .register_instance()
            .service_id(get_short_name(&self.service_arn))
            .instance_id(&self.instance.id)
            .set_attributes(Some((*self.instance.attributes).clone().into_iter().collect()))
            .creator_request_id(self.token.as_str());
        let response = request.send().await.map_err(|error| {
            SendError::from_sdk_error(error, |error| match error {
                RegisterInstanceError::DuplicateRequest(error) => Some(classify_duplicate(error)),
                _ => None,
            })
        })?;
        Ok(require_member(response.operation_id, "OperationId")?.into())
    }
}

impl SendRequest for DeregisterInstance {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients
            .get_cloudmap()
            .deregister_instance()
            .service_id(get_short_name(&self.service_arn))
            .instance_id(&self.instance_id);
        let response = request.send().await.map_err(|error| {
            SendError::from_sdk_error(error, |error| match error {
                DeregisterInstanceError::DuplicateRequest(error) => Some(classify_duplicate(error)),
                _ => None,
            })
        })?;
        Ok(require_member(response.operation_id, "OperationId")?.into())
    }
}

fn classify_duplicate(error: &DuplicateRequest) -> ApiErrorKind {
    ApiErrorKind::OperationInProgress(error.duplicate_operation_id().map(Into::into))
}

impl SendRequest for GetOperation {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_cloudmap().get_operation().operation_id(self.operation.as_str());
        let operation = require_member(request.send().await?.operation, "Operation")?;
        Ok(match operation.status {
            Some(types::OperationStatus::Success) => OperationStatus::Succeeded,
            Some(types::OperationStatus::Fail) => OperationStatus::Failed {
                code: operation.error_code.unwrap_or_default(),
                message: operation.error_message.unwrap_or_default(),
            },
            _ => OperationStatus::Pending,
        })
    }
}
