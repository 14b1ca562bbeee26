//! The services that the release benchmarks deploy.

use crate::common::services::{Compute, Service};

/// A service of at most this many tasks is small.
pub const MAX_SMALL_TASK_COUNT: u32 = 20;

pub struct Workload {
    pub name: &'static str,
    pub build_services: fn(seed: u64) -> Vec<Service>,
}

pub const WORKLOADS: [Workload; 7] = [
    Workload {
        name: "5,000 Fargate tasks",
        build_services: |_| vec![build_single_service(5000, Compute::Fargate)],
    },
    Workload {
        name: "5,000 tasks, 50% Spot",
        build_services: |_| vec![build_single_service(5000, Compute::HalfSpot)],
    },
    Workload {
        name: "5,000 EC2 tasks",
        build_services: |_| vec![build_single_service(5000, Compute::Instances)],
    },
    Workload {
        name: "1,000 tasks with an ALB",
        build_services: |_| vec![build_load_balanced_service()],
    },
    Workload {
        name: "4 × 1,000 Fargate tasks",
        build_services: |_| build_identical_services(4, 1000, false),
    },
    Workload {
        name: "200 native services × 2 tasks",
        build_services: |_| build_identical_services(200, 2, true),
    },
    Workload { name: "Random services", build_services: build_random_services },
];

fn build_single_service(task_count: u32, compute: Compute) -> Service {
    Service::new("web", task_count, compute)
}

pub fn build_load_balanced_service() -> Service {
    Service { has_load_balancer: true, ..build_single_service(1000, Compute::Fargate) }
}

fn build_identical_services(service_count: u32, task_count: u32, is_native: bool) -> Vec<Service> {
    let build_service = |index| Service {
        is_native,
        ..Service::new(format!("s{index}"), task_count, Compute::Fargate)
    };
    (0..service_count).map(build_service).collect()
}

/// Builds one or two large services, a few medium services and many small services.
pub fn build_random_services(seed: u64) -> Vec<Service> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let size_classes = [(1..=2, 800..=2000), (1..=4, 50..=250), (8..=24, 2..=MAX_SMALL_TASK_COUNT)];
    let mut services = Vec::new();
    for (service_counts, task_counts) in size_classes {
        for _ in 0..rng.u32(service_counts) {
            let task_count = rng.u32(task_counts.clone());
            let compute = match rng.u32(..10) {
                0..6 => Compute::Fargate,
                6..8 => Compute::HalfSpot,
                _ => Compute::Instances,
            };
            services.push(Service {
                has_load_balancer: rng.u32(..10) < 6,
                // A Cloud Map service holds 1,000 instances, old and new together.
                has_cloud_map_service: task_count <= 500 && rng.u32(..10) < 3,
                ..Service::new(format!("s{}", services.len()), task_count, compute)
            });
        }
    }
    services
}
