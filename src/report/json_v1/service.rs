//! Service identifiers, and the output of `validate`.

use serde::Serialize;

use crate::model::{Scheduler, ServiceKey, ServiceSpec};

#[derive(Serialize)]
pub struct ServiceKeyV1<'a> {
    cluster: &'a str,
    name: &'a str,
}

impl<'a> From<&'a ServiceKey> for ServiceKeyV1<'a> {
    fn from(key: &'a ServiceKey) -> Self {
        Self { cluster: &key.cluster, name: &key.name }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub enum SchedulerV1 {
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

#[derive(Serialize)]
pub struct ValidationV1<'a> {
    services: Vec<ServiceKeyV1<'a>>,
}

impl<'a> From<&'a [ServiceSpec]> for ValidationV1<'a> {
    fn from(specs: &'a [ServiceSpec]) -> Self {
        Self { services: specs.iter().map(|spec| (&spec.key).into()).collect() }
    }
}
