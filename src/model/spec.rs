//! Validated manifests.

use std::collections::BTreeMap;

use super::{
    Limit, LimitValue, RolloutPolicy, Scheduler, ServiceFields, ServiceKey, TaskDefinition,
};

pub type Labels = BTreeMap<String, String>;

/// A valid `Service` manifest, with its defaults merged and its placeholders replaced.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceSpec {
    pub key: ServiceKey,
    pub labels: Labels,
    pub scheduler: Scheduler,
    pub replicas: Option<u32>,
    pub task_definition: TaskDefinition,
    pub fields: ServiceFields,
    pub policy: RolloutPolicy,
}

/// The `Account` manifest. The default value applies if there is no such manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct AccountSpec {
    pub id: Option<String>,
    pub region: Option<String>,
    /// The percentage of each rate limit that ecs-roll may use, from 1 to 100.
    pub rate_share_percent: u32,
    pub limits: BTreeMap<Limit, LimitValue>,
    /// The SNS topics that receive rollout notifications.
    pub topic_arns: Vec<String>,
}

impl Default for AccountSpec {
    fn default() -> AccountSpec {
        AccountSpec {
            id: None,
            region: None,
            rate_share_percent: 100,
            limits: BTreeMap::new(),
            topic_arns: Vec::new(),
        }
    }
}
