//! The identity of a service.

use serde::{Deserialize, Serialize};

use crate::model::{ClusterName, Scheduler, ServiceKey, ServiceName};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::store) struct ServiceKeyV1 {
    cluster: ClusterName,
    name: ServiceName,
}

impl From<ServiceKey> for ServiceKeyV1 {
    fn from(key: ServiceKey) -> Self {
        Self { cluster: key.cluster, name: key.name }
    }
}

impl From<ServiceKeyV1> for ServiceKey {
    fn from(dto: ServiceKeyV1) -> Self {
        Self { cluster: dto.cluster, name: dto.name }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(in crate::store) enum SchedulerV1 {
    Direct,
    Native,
}

impl From<Scheduler> for SchedulerV1 {
    fn from(scheduler: Scheduler) -> Self {
        match scheduler {
            Scheduler::Direct => Self::Direct,
            Scheduler::Native => Self::Native,
        }
    }
}

impl From<SchedulerV1> for Scheduler {
    fn from(dto: SchedulerV1) -> Self {
        match dto {
            SchedulerV1::Direct => Self::Direct,
            SchedulerV1::Native => Self::Native,
        }
    }
}
