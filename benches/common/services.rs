//! The services that the benchmarks deploy, and the account that they are deployed to.

use ecs_roll::manifest::{Manifests, parse_manifests};
use ecs_roll::sim::{Account, Simulation};
use itertools::Itertools;
use serde_json::{Value, json};

pub const CLUSTER: &str = "bench";
pub const ZONES: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Compute {
    Fargate,
    HalfSpot,
    /// Bridge mode, on container instances that have free capacity and the image cached.
    Instances,
}

#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub task_count: u32,
    pub compute: Compute,
    pub is_native: bool,
    pub has_load_balancer: bool,
    pub has_cloud_map_service: bool,
    /// Whether readiness and draining match ECS's scheduler instead of ecs-roll's defaults.
    pub has_ecs_timing: bool,
}

impl Service {
    pub fn new(name: impl ToString, task_count: u32, compute: Compute) -> Service {
        Service {
            name: name.to_string(),
            task_count,
            compute,
            is_native: false,
            has_load_balancer: false,
            has_cloud_map_service: false,
            has_ecs_timing: false,
        }
    }

    pub fn to_manifest(&self, tag: &str) -> String {
        let Service { name, compute, .. } = self;
        let build_arn =
            |service, resource| format!("arn:aws:{service}:us-east-1:123456789012:{resource}");
        let log_options = json!({
            "awslogs-group": "/ecs/bench", "awslogs-region": "us-east-1", "awslogs-stream-prefix": "ecs",
        });
        let mut spec = json!({
            "cluster": CLUSTER,
            "scheduler": if self.is_native { "native" } else { "direct" },
            "replicas": self.task_count,
            "taskDefinition": {
                "family": name,
                "networkMode": if *compute == Compute::Instances { "bridge" } else { "awsvpc" },
                "cpu": 256,
                "memory": 512,
                "executionRoleArn": "arn:aws:iam::123456789012:role/execution",
                "containerDefinitions": [{
                    "name": "app",
                    "image": format!("example.com/{name}:{tag}"),
                    "portMappings": [{"containerPort": 8080}],
                    "environment": [{"name": "STAGE", "value": "bench"}],
                    "logConfiguration": {"logDriver": "awslogs", "options": log_options},
                }],
            },
        });
        let build_provider = |provider| json!({"capacityProvider": provider, "weight": 1});
        match compute {
            Compute::Fargate => spec["launchType"] = "FARGATE".into(),
            Compute::Instances => spec["launchType"] = "EC2".into(),
            Compute::HalfSpot => {
                spec["capacityProviderStrategy"] =
                    json!([build_provider("FARGATE"), build_provider("FARGATE_SPOT")]);
            }
        }
        if *compute != Compute::Instances {
            let subnets: Value = (1..=ZONES).map(|zone| format!("subnet-0000000{zone}")).collect();
            let network = json!({"subnets": subnets, "securityGroups": ["sg-00000001"]});
            spec["networkConfiguration"] = json!({"awsvpcConfiguration": network});
        }
        if self.has_load_balancer {
            let target_group_arn =
                build_arn("elasticloadbalancing", format!("targetgroup/{name}/0123456789abcdef"));
            spec["loadBalancers"] = json!([{"targetGroupArn": target_group_arn, "containerName": "app", "containerPort": 8080}]);
        }
        if self.has_cloud_map_service {
            let cloud_map_arn = build_arn("servicediscovery", format!("service/srv-{name}"));
            spec["serviceRegistries"] = json!([{"registryArn": cloud_map_arn, "containerName": "app", "containerPort": 8080}]);
        }
        if self.has_ecs_timing {
            // ECS counts a task as healthy at its target's first passing check, or after 40 s
            // without a check.
            spec["minReadySeconds"] = if self.has_load_balancer { 0 } else { 40 }.into();
            if !self.is_native {
                spec["minDrainSeconds"] = 0.into();
            }
        }
        let manifest = json!({
            "apiVersion": "ecs-roll/v1", "kind": "Service", "metadata": {"name": name}, "spec": spec,
        });
        serde_yaml::to_string(&manifest).unwrap()
    }
}

/// Builds equally sized services. Every second one has a load balancer, and every fifth a Cloud Map
/// service.
pub fn build_uniform_services(
    service_count: u32,
    task_count: u32,
    compute: Compute,
) -> Vec<Service> {
    let build_service = |index| Service {
        has_load_balancer: index % 2 == 0,
        has_cloud_map_service: index % 5 == 0,
        ..Service::new(format!("service{index:04}"), task_count, compute)
    };
    (0..service_count).map(build_service).collect()
}

pub fn load_manifests(services: &[Service], tag: &str) -> Manifests {
    parse_manifests(&services.iter().map(|service| service.to_manifest(tag)).join("---\n")).unwrap()
}

/// Creates a simulation with realistic timings, AWS's default rates, high quotas and an existing
/// state table.
pub fn create_simulation(services: &[Service], seed: u64) -> Simulation {
    let (mut account, manifests) = (Account::new(seed), load_manifests(services, "v0"));
    account.provision_resources(&manifests.services, &manifests.account);
    account.add_table();
    Simulation::new(account)
}
