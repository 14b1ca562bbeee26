//! Cloud Map services, instances and operations.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::owner::Owner;
use crate::model::api::{ListInstances, Page};
use crate::model::{
    CloudMapInstance, CloudMapInstanceSummary, CloudMapService, IdempotencyToken, OWNER_ATTRIBUTE,
    OperationId, OperationStatus, RegistryArn, TaskId, Time,
};
use crate::sim::response::{
    ServiceError, ServiceResult, build_not_found_error, paginate_by_key, parse_page_token,
};

pub const ADDRESS_ATTRIBUTE: &str = "AWS_INSTANCE_IPV4";

pub const PORT_ATTRIBUTE: &str = "AWS_INSTANCE_PORT";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct CloudMap {
    #[serde(rename = "registries")]
    pub services: BTreeMap<RegistryArn, SimCloudMapService>,
    pub operations: BTreeMap<OperationId, Operation>,
    #[serde(rename = "by_token")]
    pub operations_by_token: BTreeMap<IdempotencyToken, OperationId>,
}

impl CloudMap {
    pub fn get_service(&self, arn: &RegistryArn) -> ServiceResult<&SimCloudMapService> {
        self.services.get(arn).ok_or_else(build_service_not_found_error)
    }

    pub fn get_instance_mut(&mut self, arn: &RegistryArn, id: &str) -> Option<&mut SimInstance> {
        self.services.get_mut(arn)?.instances.get_mut(id)
    }

    pub fn describe_service(&self, arn: &RegistryArn) -> ServiceResult<CloudMapService> {
        let service = self.get_service(arn)?;
        Ok(CloudMapService {
            instance_count: service.instances.len() as u32,
            ..service.view.clone()
        })
    }

    pub fn list_instances(
        &self,
        call: &ListInstances,
        as_of: Time,
    ) -> ServiceResult<Page<CloudMapInstanceSummary>> {
        let sim_instances = self
            .get_service(&call.service_arn)?
            .instances
            .range(parse_page_token::<String>(&call.page_token)?..);
        let listed_instances = sim_instances.filter(|(_, sim_instance)| {
            sim_instance.listed_at.is_some_and(|listed_at| listed_at <= as_of)
        });
        let listed_instances = listed_instances.map(|(id, sim_instance)| {
            let owner = sim_instance.instance.attributes.get(OWNER_ATTRIBUTE).cloned();
            (id, CloudMapInstanceSummary { id: id.clone(), owner })
        });
        Ok(paginate_by_key(listed_instances, 100))
    }

    pub fn get_operation_status(&self, id: &OperationId) -> ServiceResult<OperationStatus> {
        let build_missing_error = || {
            build_not_found_error("OperationNotFound: No operation exists with the specified ID.")
        };
        Ok(match self.operations.get(id).ok_or_else(build_missing_error)? {
            Operation { is_complete: false, .. } => OperationStatus::Pending,
            Operation { is_failing: false, .. } => OperationStatus::Succeeded,
            Operation { is_failing: true, .. } => OperationStatus::Failed {
                code: "THROTTLED_REQUEST".into(),
                message: "Rate exceeded".into(),
            },
        })
    }

    /// Returns the service and the instance ID of operation `id`, if it is a registration.
    pub fn find_registration(&self, id: &OperationId) -> Option<(RegistryArn, String)> {
        let operation = self.operations.get(id).filter(|operation| operation.token.is_some())?;
        Some((operation.service_arn.clone(), operation.instance_id.clone()))
    }

    pub fn remove_operation(&mut self, id: &OperationId) {
        if let Some(token) = self.operations.remove(id).and_then(|operation| operation.token) {
            self.operations_by_token.remove(&token);
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimCloudMapService {
    #[serde(rename = "registry")]
    pub view: CloudMapService,
    #[serde(rename = "entries")]
    pub instances: BTreeMap<String, SimInstance>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SimInstance {
    pub instance: CloudMapInstance,
    pub owner: Owner,
    /// The task that has this instance's address.
    pub task: Option<TaskId>,
    /// `None` until the first registration succeeds.
    pub listed_at: Option<Time>,
    pub operation: Option<OperationId>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Operation {
    #[serde(rename = "registry")]
    pub service_arn: RegistryArn,
    #[serde(rename = "instance")]
    pub instance_id: String,
    /// `None` for a deregistration.
    pub token: Option<IdempotencyToken>,
    #[serde(rename = "fails")]
    pub is_failing: bool,
    #[serde(rename = "has_ended")]
    pub is_complete: bool,
}

fn build_service_not_found_error() -> ServiceError {
    build_not_found_error("ServiceNotFound: No service exists with the specified ID.")
}
