//! Task definitions, and the summary of one that a record stores.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ContainerName, Diagnostic, Digests, Document, Task};

/// The input of RegisterTaskDefinition. Each scalar has the JSON type that ECS expects.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TaskDefinition(pub Document);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NetworkMode {
    Awsvpc,
    #[default]
    Bridge,
    Host,
    None,
}

/// The fields of a task definition that a rollout needs. They contain no secrets, so a record may
/// store them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskDefinitionSummary {
    pub family: String,
    pub network_mode: NetworkMode,
    /// 1,024 units per vCPU, or 0 if the task definition has no `cpu`.
    pub cpu_units: u32,
    pub containers: Vec<ContainerSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerSummary {
    pub name: ContainerName,
    pub image: String,
    #[serde(rename = "essential")]
    pub is_essential: bool,
    pub has_health_check: bool,
    /// False for `versionConsistency: disabled` and for an image that is referenced by digest.
    #[serde(rename = "pinDigest")]
    pub is_digest_pinning_enabled: bool,
    pub ports: Vec<u16>,
}

impl TaskDefinition {
    pub fn get_family(&self) -> &str {
        self.0.get_string("family").unwrap_or_default()
    }

    pub fn list_containers(&self) -> impl Iterator<Item = &Value> {
        let containers = self.0.get("containerDefinitions").and_then(Value::as_array);
        containers.into_iter().flatten()
    }

    /// The definition of the container `name`. The error lists the valid names.
    pub fn find_container(&self, name: &str) -> Result<&Value, Diagnostic> {
        self.list_containers().find(|container| container["name"] == name).ok_or_else(|| {
            let container_names: Vec<_> =
                self.list_containers().filter_map(|container| container["name"].as_str()).collect();
            Diagnostic::from_invalid_input(format!(
                "task definition {} has no container `{name}`",
                self.get_family()
            ))
            .with_hint(format!(
                "the containers of {} are: {}",
                self.get_family(),
                container_names.join(", ")
            ))
        })
    }

    pub fn to_summary(&self) -> TaskDefinitionSummary {
        TaskDefinitionSummary {
            family: self.get_family().to_owned(),
            network_mode: match self.0.get_string("networkMode") {
                Some("awsvpc") => NetworkMode::Awsvpc,
                Some("host") => NetworkMode::Host,
                Some("none") => NetworkMode::None,
                _ => NetworkMode::Bridge,
            },
            cpu_units: self.0.get_string("cpu").and_then(parse_cpu_units).unwrap_or(0),
            containers: self.list_containers().map(summarize_container).collect(),
        }
    }

    /// A copy in which each container that is a key of `images` uses the corresponding image.
    pub fn with_images(&self, images: &BTreeMap<ContainerName, String>) -> TaskDefinition {
        let mut definition = self.clone();
        let containers = definition.0.get_mut("containerDefinitions").and_then(Value::as_array_mut);
        for container in containers.into_iter().flatten().filter_map(Value::as_object_mut) {
            let name = container.get("name").and_then(Value::as_str);
            if let Some(image) = name.and_then(|name| images.get(name)) {
                container.insert("image".into(), image.as_str().into());
            }
        }
        definition
    }
}

fn summarize_container(container: &Value) -> ContainerSummary {
    let image = container["image"].as_str().unwrap_or_default();
    let port_mappings = container["portMappings"].as_array().into_iter().flatten();
    let health_check = &container["healthCheck"];
    ContainerSummary {
        name: container["name"].as_str().unwrap_or_default().into(),
        image: image.to_owned(),
        is_essential: container["essential"].as_bool().unwrap_or(true),
        has_health_check: health_check.is_object() && health_check["command"][0] != "NONE",
        is_digest_pinning_enabled: container["versionConsistency"] != "disabled"
            && !image.contains('@'),
        ports: port_mappings
            .filter_map(|port_mapping| port_mapping["containerPort"].as_u64()?.try_into().ok())
            .collect(),
    }
}

/// Parses the `cpu` of a task definition: `"256"` and `"0.25 vCPU"` both give 256.
pub fn parse_cpu_units(cpu_text: &str) -> Option<u32> {
    let cpu_text = cpu_text.trim().to_ascii_lowercase();
    match cpu_text.strip_suffix("vcpu") {
        Some(vcpus) => Some((vcpus.trim().parse::<f64>().ok()? * 1024.0).round() as u32),
        None => cpu_text.parse().ok(),
    }
}

impl TaskDefinitionSummary {
    pub fn find_container(&self, name: &str) -> Option<&ContainerSummary> {
        self.containers.iter().find(|container| container.name.as_str() == name)
    }

    /// The first essential container, which is the default container for a command.
    pub fn find_main_container(&self) -> Option<&ContainerSummary> {
        self.containers.iter().find(|container| container.is_essential)
    }

    /// The digests that the oldest running task in `tasks` pulled, for the containers with
    /// `is_digest_pinning_enabled`. Empty if no task is running.
    pub fn get_pulled_digests<'a>(&self, tasks: impl IntoIterator<Item = &'a Task>) -> Digests {
        let running_tasks = tasks.into_iter().filter(|task| task.is_running());
        let oldest_task = running_tasks.min_by_key(|task| (task.started_at, &task.id));
        let pinned_containers =
            self.containers.iter().filter(|container| container.is_digest_pinning_enabled);
        pinned_containers
            .filter_map(|container| {
                Some((
                    container.name.clone(),
                    oldest_task?.find_container(&container.name)?.digest.clone()?,
                ))
            })
            .collect()
    }

    /// The image of each container, as `IMAGE@DIGEST` for those in `digests`.
    pub fn get_images(&self, digests: &Digests) -> BTreeMap<ContainerName, String> {
        let images = self.containers.iter().map(|container| {
            let digest_suffix = digests.get(&container.name).map(|digest| format!("@{digest}"));
            (
                container.name.clone(),
                format!("{}{}", container.image, digest_suffix.unwrap_or_default()),
            )
        });
        images.collect()
    }
}
