//! Placement constraints and strategies, and the result of placing a task.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{AwsVpcConfiguration, ContainerInstanceArn, Document, SubnetId, Zone};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlacementOptions {
    /// In order of preference.
    pub subnets: Vec<SubnetId>,
    #[serde(rename = "is_distinct")]
    pub has_distinct_instance_constraint: bool,
    pub expressions: Vec<String>,
    pub strategies: Vec<PlacementStrategy>,
}

impl PlacementOptions {
    /// Reads the options from the `fields` of a RunTask or CreateService request.
    pub fn new(network: Option<&AwsVpcConfiguration>, fields: &Document) -> PlacementOptions {
        let iter_entries =
            |field| fields.get(field).and_then(Value::as_array).into_iter().flatten();
        let parse_strategy = |strategy: &Value| {
            let field = strategy["field"].as_str()?.to_ascii_lowercase();
            match strategy["type"].as_str()? {
                "spread" if field.ends_with("zone") => Some(PlacementStrategy::SpreadZones),
                "spread" => Some(PlacementStrategy::SpreadInstances),
                "binpack" if field == "cpu" => Some(PlacementStrategy::BinpackCpu),
                "binpack" => Some(PlacementStrategy::BinpackMemory),
                _ => None,
            }
        };
        PlacementOptions {
            subnets: network.map(|network| network.subnets.clone()).unwrap_or_default(),
            has_distinct_instance_constraint: iter_entries("placementConstraints")
                .any(|constraint| constraint["type"] == "distinctInstance"),
            expressions: iter_entries("placementConstraints")
                .filter_map(|constraint| constraint["expression"].as_str().map(str::to_owned))
                .collect(),
            strategies: iter_entries("placementStrategy").filter_map(parse_strategy).collect(),
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum PlacementStrategy {
    SpreadZones,
    #[serde(rename = "SpreadHosts")]
    SpreadInstances,
    #[serde(rename = "PackCpu")]
    BinpackCpu,
    #[serde(rename = "PackMemory")]
    BinpackMemory,
}

#[derive(Default)]
pub struct Placement {
    pub zone: Option<Zone>,
    pub subnet: Option<SubnetId>,
    pub container_instance: Option<ContainerInstanceArn>,
}
