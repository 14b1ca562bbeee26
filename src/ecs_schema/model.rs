//! The parts of ECS's API model that manifests need, read from `ecs_model.json`.
//!
//! The file is generated from the SDK (see `generator.rs`), so that a build without the `aws`
//! feature validates manifests in the same way.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

pub(super) const MODEL_JSON: &str = include_str!("ecs_model.json");

/// Parsed on first use.
pub static ECS_MODEL: LazyLock<EcsModel> = LazyLock::new(|| {
    serde_json::from_str(MODEL_JSON).expect("ecs_model.json is generated from an `EcsModel`")
});

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'static"))]
pub struct EcsModel {
    pub register_task_definition_input: Vec<Member>,
    pub create_service_input: Vec<Member>,
    pub update_service_input_names: Vec<&'static str>,
    pub run_task_input_names: Vec<&'static str>,
    /// The members of the `Service` structure that DescribeServices returns.
    pub service_names: Vec<&'static str>,
}

#[derive(Serialize, Deserialize)]
#[serde(bound(deserialize = "'de: 'static"))]
pub struct Member {
    pub name: String,
    #[serde(rename = "type")]
    pub member_type: MemberType,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'static"))]
pub enum MemberType {
    String,
    Enum(Vec<&'static str>),
    Boolean,
    /// At most 32 bits.
    Integer,
    Long,
    Double,
    /// Any JSON value.
    Document,
    List(Box<MemberType>),
    /// Holds the type of the values. Keys are strings.
    Map(Box<MemberType>),
    /// Members are in the SDK's order.
    Structure(Vec<Member>),
}
