//! The resources, ports, health checks and log settings that a task definition requires.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{NetworkMode, PortBinding, TaskDefinition, TaskDefinitionSummary};

/// The parts of a task definition that determine how its tasks run.
#[derive(Default, Serialize, Deserialize)]
pub struct LaunchSpec {
    #[serde(rename = "shape")]
    pub summary: TaskDefinitionSummary,
    #[serde(rename = "cpu")]
    pub cpu_units: u32,
    #[serde(rename = "memory")]
    pub memory_mib: u32,
    pub containers: Vec<ContainerSpec>,
}

impl LaunchSpec {
    pub fn from_definition(definition: &TaskDefinition) -> LaunchSpec {
        let summary = definition.to_summary();
        let sum_containers = |get_size: &dyn Fn(&Value) -> Option<u32>| {
            definition.list_containers().filter_map(get_size).fold(0, u32::saturating_add)
        };
        let get_reserved_memory = |container: &Value| {
            parse_u32(&container["memoryReservation"]).or(parse_u32(&container["memory"]))
        };
        LaunchSpec {
            cpu_units: if summary.cpu_units > 0 {
                summary.cpu_units
            } else {
                sum_containers(&|container| parse_u32(&container["cpu"]))
            },
            memory_mib: definition
                .0
                .get_string("memory")
                .and_then(parse_mebibytes)
                .unwrap_or(sum_containers(&get_reserved_memory)),
            containers: definition
                .list_containers()
                .map(|container| parse_container_spec(container, summary.network_mode))
                .collect(),
            summary,
        }
    }

    pub fn is_awsvpc(&self) -> bool {
        self.summary.network_mode == NetworkMode::Awsvpc
    }

    /// Returns the host ports that a task reserves on its container instance. 0 means any free
    /// port.
    pub fn iter_host_ports(&self) -> impl Iterator<Item = u16> {
        let containers = self.containers.iter().filter(|_| !self.is_awsvpc());
        containers.flat_map(|container| &container.ports).map(|port| port.host_port)
    }
}

#[derive(Serialize, Deserialize)]
pub struct ContainerSpec {
    /// A host port of 0 is assigned at launch.
    pub ports: Vec<PortBinding>,
    #[serde(rename = "check")]
    pub health_check: Option<HealthCheck>,
    #[serde(rename = "log")]
    pub log_config: Option<LogConfig>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct HealthCheck {
    pub interval: Duration,
    pub retries: u32,
    pub start_period: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct LogConfig {
    pub group: String,
    #[serde(rename = "prefix")]
    pub stream_prefix: Option<String>,
    #[serde(rename = "creates_group")]
    pub can_create_group: bool,
}

fn parse_u32(value: &Value) -> Option<u32> {
    value.as_u64()?.try_into().ok()
}

pub fn parse_mebibytes(memory_size: &str) -> Option<u32> {
    let memory_size = memory_size.trim().to_ascii_lowercase();
    match memory_size.strip_suffix("gb") {
        Some(gigabytes) => Some((gigabytes.trim().parse::<f64>().ok()? * 1024.0) as u32),
        None => memory_size.parse().ok(),
    }
}

fn parse_container_spec(container: &Value, network_mode: NetworkMode) -> ContainerSpec {
    let parse_port = |value: &Value| u16::try_from(parse_u32(value)?).ok();
    let parse_binding = |mapping: &Value| {
        let container_port = parse_port(&mapping["containerPort"])?;
        let is_mapped = network_mode == NetworkMode::Bridge;
        let host_port =
            if is_mapped { parse_port(&mapping["hostPort"]).unwrap_or(0) } else { container_port };
        Some(PortBinding { container_port, host_port })
    };
    let (health_check, log_configuration) =
        (&container["healthCheck"], &container["logConfiguration"]);
    let get_duration = |field: &str, default_seconds| {
        Duration::from_secs(parse_u32(&health_check[field]).unwrap_or(default_seconds).into())
    };
    let get_log_option =
        |name: &str| log_configuration["options"][name].as_str().map(str::to_owned);
    ContainerSpec {
        ports: container["portMappings"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(parse_binding)
            .collect(),
        health_check: (health_check.is_object() && health_check["command"][0] != "NONE").then(
            || HealthCheck {
                interval: get_duration("interval", 30),
                retries: parse_u32(&health_check["retries"]).unwrap_or(3),
                start_period: get_duration("startPeriod", 0),
            },
        ),
        log_config: get_log_option("awslogs-group")
            .filter(|_| log_configuration["logDriver"] == "awslogs")
            .map(|group| LogConfig {
                group,
                stream_prefix: get_log_option("awslogs-stream-prefix"),
                can_create_group: get_log_option("awslogs-create-group")
                    .is_some_and(|value| value == "true"),
            }),
    }
}
