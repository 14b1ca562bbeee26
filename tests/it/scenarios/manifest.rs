//! Builds manifests for tests, and parses them with the production parser.

use ecs_roll::manifest::{Manifests, parse_manifests};
use ecs_roll::model::{RegistryArn, ServiceKey, ServiceSpec, TargetGroupArn};
use serde_json::{Value, json};

pub const CLUSTER: &str = "prod";

#[derive(Clone, Debug)]
pub struct Manifest(Value);

/// Builds a `direct` Fargate service in three zones that runs `app:1`. Every other setting has its
/// default.
pub fn build_service(name: &str, replicas: u32) -> Manifest {
    Manifest(json!({
        "apiVersion": "ecs-roll/v1",
        "kind": "Service",
        "metadata": {"name": name},
        "spec": {
            "scheduler": "direct",
            "cluster": CLUSTER,
            "replicas": replicas,
            "launchType": "FARGATE",
            "networkConfiguration": {"awsvpcConfiguration": {"subnets": ["subnet-a", "subnet-b", "subnet-c"]}},
            "taskDefinition": {
                "family": name,
                "networkMode": "awsvpc",
                "cpu": "256",
                "memory": "512",
                "containerDefinitions": [{"name": "app", "image": "app:1", "portMappings": [{"containerPort": 8080}]}],
            },
        },
    }))
}

pub fn build_target_group_arn(name: &str) -> TargetGroupArn {
    format!(
        "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/{name}/0123456789abcdef"
    )
    .into()
}

pub fn build_registry_arn(name: &str) -> RegistryArn {
    format!("arn:aws:servicediscovery:us-east-1:123456789012:service/srv-{name}").into()
}

impl Manifest {
    pub fn get_name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap()
    }

    pub fn get_key(&self) -> ServiceKey {
        ServiceKey::new(self.0["spec"]["cluster"].as_str().unwrap(), self.get_name())
    }

    /// Returns a copy with the field at the dotted `path` under `spec` set to `value`. A null
    /// `value` removes the field.
    pub fn with_field(&self, path: &str, value: impl Into<Value>) -> Manifest {
        let mut manifest = self.clone();
        let (parent_path, field) = path.rsplit_once('.').unwrap_or(("", path));
        let segments = parent_path.split('.').filter(|segment| !segment.is_empty());
        let parent = segments.fold(&mut manifest.0["spec"], |node, segment| {
            match segment.parse::<usize>() {
                Ok(index) => &mut node[index],
                Err(_) => &mut node[segment],
            }
        });
        parent[field] = value.into();
        parent.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        manifest
    }

    pub fn with_container_field(&self, field: &str, value: impl Into<Value>) -> Manifest {
        self.with_field(&format!("taskDefinition.containerDefinitions.0.{field}"), value)
    }

    pub fn with_image(&self, image: &str) -> Manifest {
        self.with_container_field("image", image)
    }

    pub fn with_replicas(&self, replicas: u32) -> Manifest {
        self.with_field("replicas", replicas)
    }

    pub fn with_label(&self, name: &str, value: &str) -> Manifest {
        let mut manifest = self.clone();
        manifest.0["metadata"]["labels"][name] = value.into();
        manifest
    }

    /// Returns a copy with service name `name`, and the same spec and task definition family.
    pub fn with_name(&self, name: &str) -> Manifest {
        let mut manifest = self.clone();
        manifest.0["metadata"]["name"] = name.into();
        manifest
    }

    pub fn with_native_scheduler(&self) -> Manifest {
        self.with_field("scheduler", "native").with_field("minDrainSeconds", Value::Null)
    }

    /// Registers the tasks in a target group that is named after the service.
    pub fn with_load_balancer(&self) -> Manifest {
        self.with_target_groups(&[self.get_name()])
    }

    /// Registers the tasks in `groups`. A group whose name contains `nlb` belongs to a Network Load
    /// Balancer.
    pub fn with_target_groups(&self, groups: &[&str]) -> Manifest {
        let build_entry = |name: &&str| json!({"targetGroupArn": build_target_group_arn(name), "containerName": "app", "containerPort": 8080});
        self.with_field("loadBalancers", groups.iter().map(build_entry).collect::<Vec<_>>())
    }

    /// Registers the tasks in a Cloud Map service that is named after the service.
    pub fn with_cloud_map(&self) -> Manifest {
        let mut service_registry = json!({"registryArn": build_registry_arn(self.get_name())});
        if self.0["spec"]["taskDefinition"]["networkMode"] != "awsvpc" {
            (service_registry["containerName"], service_registry["containerPort"]) =
                ("app".into(), 8080.into());
        }
        self.with_field("serviceRegistries", vec![service_registry])
    }

    pub fn with_health_check(&self) -> Manifest {
        self.with_container_field("healthCheck", json!({"command": ["CMD", "healthy"]}))
    }

    pub fn with_rolling_update(
        &self,
        max_surge: impl Into<Value>,
        max_unavailable: impl Into<Value>,
    ) -> Manifest {
        self.with_field(
            "strategy.rollingUpdate",
            json!({"maxSurge": max_surge.into(), "maxUnavailable": max_unavailable.into()}),
        )
    }

    pub fn with_capacity_providers(&self, strategy: Value) -> Manifest {
        self.with_field("launchType", Value::Null).with_field("capacityProviderStrategy", strategy)
    }

    /// Runs the tasks on container instances, in `network_mode`.
    pub fn with_ec2_launch_type(&self, network_mode: &str) -> Manifest {
        let manifest = self
            .with_field("launchType", "EC2")
            .with_field("taskDefinition.networkMode", network_mode);
        if network_mode == "awsvpc" {
            manifest
        } else {
            manifest.with_field("networkConfiguration", Value::Null)
        }
    }

    /// Gives each task 1 vCPU and 2 GB of memory.
    pub fn with_one_vcpu(&self) -> Manifest {
        self.with_field("taskDefinition.cpu", "1024").with_field("taskDefinition.memory", "2048")
    }

    pub fn with_fargate_spot(&self) -> Manifest {
        self.with_capacity_providers(json!([{"capacityProvider": "FARGATE_SPOT", "weight": 1}]))
    }

    /// Sets `minReadySeconds` to 0.
    pub fn without_min_ready(&self) -> Manifest {
        self.with_field("minReadySeconds", 0)
    }
}

/// Builds `service_count` services named `s0`, `s1` and so on.
pub fn build_numbered_services(
    service_count: u32,
    build_manifest: impl Fn(&str) -> Manifest,
) -> Vec<Manifest> {
    (0..service_count).map(|index| build_manifest(&format!("s{index}"))).collect()
}

pub fn to_refs(manifests: &[Manifest]) -> Vec<&Manifest> {
    manifests.iter().collect()
}

pub fn load_specs(manifests: &[&Manifest]) -> Vec<ServiceSpec> {
    load_manifests(manifests).services
}

pub fn load_manifests(manifests: &[&Manifest]) -> Manifests {
    let manifest_yaml: String =
        manifests.iter().map(|manifest| format!("---\n{}\n", manifest.0)).collect();
    parse_manifests(&manifest_yaml).unwrap_or_else(|errors| panic!("{errors:?}"))
}

/// Builds a `Defaults` document with an empty `spec`.
pub fn build_defaults() -> Manifest {
    Manifest(json!({"apiVersion": "ecs-roll/v1", "kind": "Defaults", "spec": {}}))
}
