//! Generates the account and the services of a seed.

use ecs_roll::manifest::Manifests;
use ecs_roll::model::{Limit, ServiceKey, ServiceSpec};
use ecs_roll::sim::{Account, DurationRange, InsufficientTokensBehavior, Timings};
use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::scenarios::manifest::{
    Manifest, build_registry_arn, build_service, load_manifests, load_specs,
};

pub const MAX_REPLICAS: u32 = 4;
pub const ALARM: &str = "errors";
/// The label of every service, which `--prune` selects.
pub const LABEL: (&str, &str) = ("team", "shop");

pub fn draw_choice<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

pub fn draw_bool(rng: &mut Rng, percent: u32) -> bool {
    rng.u32(..100) < percent
}

/// The state from which the service's next manifest is built.
#[derive(Clone)]
pub struct Service {
    /// The placement settings, which no release changes.
    base_manifest: Manifest,
    pub placement: &'static str,
    pub key: ServiceKey,
    pub is_native: bool,
    pub image: String,
    pub replicas: u32,
    pub groups: Vec<String>,
    pub cloud_map_name: Option<String>,
    /// The rollout policy: fields of `spec`, by dotted path.
    pub policy: Vec<(&'static str, Value)>,
}

pub struct ServiceSet {
    pub services: Vec<Service>,
    /// An external ECS service with the family, subnets, target groups and Cloud Map service of
    /// `services[0]`.
    pub external_service: Option<ServiceSpec>,
    /// Whether a quota has no headroom for an additional service.
    pub has_tight_quota: bool,
}

impl Service {
    fn draw_service(rng: &mut Rng, name: &str, subnets: &[&str]) -> Service {
        let is_native = draw_bool(rng, 15);
        let mut base_manifest = build_service(name, 1)
            .with_field("taskDefinition.cpu", "1024")
            .with_field("taskDefinition.memory", "2048");
        base_manifest =
            base_manifest.with_field("networkConfiguration.awsvpcConfiguration.subnets", subnets);
        let build_provider =
            |name: &str, weight: u32| json!({"capacityProvider": name, "weight": weight});
        let placement = draw_choice(
            rng,
            &[
                "bridge", "awsvpc", "asg", "Spot", "Spot", "Fargate", "Fargate", "Fargate",
                "Fargate",
            ],
        );
        let is_bridged = placement == "bridge";
        base_manifest = match placement {
            "bridge" | "awsvpc" => base_manifest.with_ec2_launch_type(placement),
            "asg" => base_manifest.with_capacity_providers(json!([build_provider(placement, 1)])),
            "Spot" => base_manifest
                .with_capacity_providers(json!([
                    build_provider("FARGATE", 1),
                    build_provider("FARGATE_SPOT", 2)
                ]))
                .with_field("spotFallback", (!is_native && rng.bool()).then_some(true)),
            _ => base_manifest,
        };
        let groups = match rng.u32(..40) {
            _ if is_bridged => vec![format!("{name}-hosts")],
            0 => vec![format!("{name}-nlb")],
            1..=3 => vec![name.to_owned(), format!("{name}-inner")],
            4..=12 => vec!["shared".to_owned()],
            13..=26 => vec![name.to_owned()],
            _ => Vec::new(),
        };
        // Without a health check, ECS takes 40 s to count a task as healthy.
        if draw_bool(rng, 30) || is_native && groups.is_empty() {
            let health_check = json!({"command": ["CMD", "healthy"], "interval": 5, "retries": 1});
            base_manifest = base_manifest.with_container_field("healthCheck", health_check);
        }
        let cloud_map_name = (!is_bridged && draw_bool(rng, 30)).then(|| name.to_owned());
        let base_manifest =
            if is_native { base_manifest.with_native_scheduler() } else { base_manifest };
        let (image, replicas) = ("app:1".to_owned(), rng.u32(1..=MAX_REPLICAS));
        Service {
            key: base_manifest.get_key(),
            base_manifest,
            placement,
            is_native,
            image,
            replicas,
            groups,
            cloud_map_name,
            policy: Service::build_minimal_policy(),
        }
    }

    /// Returns a policy that cannot delay or fail a healthy release.
    pub fn build_minimal_policy() -> Vec<(&'static str, Value)> {
        vec![("minReadySeconds", 0.into())]
    }

    pub fn draw_policy(&mut self, rng: &mut Rng, dependency: Option<&str>) {
        let mut policy = vec![
            ("minReadySeconds", draw_choice(rng, &[0, 0, 2, 6]).into()),
            ("progressDeadlineSeconds", draw_choice(rng, &[30, 90, 600]).into()),
        ];
        if !self.is_native && draw_bool(rng, 70) {
            policy.push(("minDrainSeconds", draw_choice(rng, &[0, 2, 7]).into()));
        }
        if !self.is_native && draw_bool(rng, 20) {
            let pause = draw_choice(rng, &[json!({}), json!({"duration": "8s"})]);
            let steps = json!([{"setWeight": draw_choice(rng, &[25, 50])}, {"pause": pause}]);
            policy.push(("strategy.canary.steps", steps));
        } else if rng.bool() {
            let (max_surge, max_unavailable) = draw_choice(
                rng,
                &[
                    (json!("25%"), json!(0)),
                    (json!("50%"), json!("50%")),
                    (json!(0), json!(1)),
                    (json!(2), json!(0)),
                ],
            );
            policy.push((
                "strategy.rollingUpdate",
                json!({"maxSurge": max_surge, "maxUnavailable": max_unavailable}),
            ));
        }
        if draw_bool(rng, 20) {
            let command = draw_choice(rng, &["migrate", "migrate", "sleep 8", "false"]);
            policy.push((
                "preDeploy",
                json!([{"name": "migrate", "command": ["sh", "-c", command]}]),
            ));
        }
        if draw_bool(rng, 15) || self.image.contains("alarm") {
            policy.extend([("rollbackOnAlarms", json!([ALARM])), ("bakeSeconds", 6.into())]);
        }
        policy.extend(
            dependency.filter(|_| draw_bool(rng, 40)).map(|name| ("dependsOn", json!([name]))),
        );
        self.policy = policy;
    }

    pub fn set_name(&mut self, name: &str) {
        self.base_manifest = self.base_manifest.with_name(name);
        self.key = self.base_manifest.get_key();
    }

    pub fn get_name(&self) -> &str {
        self.base_manifest.get_name()
    }

    pub fn format_description(&self) -> String {
        let scheduler = if self.is_native { "native" } else { "direct" };
        let policy = self.policy.iter().map(|(path, value)| format!("{path}={value}")).join(" ");
        let Service { placement, groups, cloud_map_name, .. } = self;
        format!(
            "{} {scheduler} on {placement}, groups {groups:?}, Cloud Map service {cloud_map_name:?}, {policy}",
            self.get_name()
        )
    }

    pub fn build_manifest(&self) -> Manifest {
        let mut manifest = self
            .base_manifest
            .with_image(&self.image)
            .with_replicas(self.replicas)
            .with_label(LABEL.0, LABEL.1);
        if !self.groups.is_empty() {
            manifest = manifest
                .with_target_groups(&self.groups.iter().map(String::as_str).collect::<Vec<_>>());
        }
        if let Some(name) = &self.cloud_map_name {
            manifest = manifest.with_field(
                "serviceRegistries",
                json!([{"registryArn": build_registry_arn(name)}]),
            );
        }
        self.policy
            .iter()
            .fold(manifest, |manifest, (path, value)| manifest.with_field(path, value.clone()))
    }
}

impl ServiceSet {
    pub fn draw_services(rng: &mut Rng) -> ServiceSet {
        let subnets = &["subnet-a", "subnet-b", "subnet-c"][..rng.usize(1..=3)];
        let names = &["api", "web"][..draw_choice(rng, &[1, 1, 1, 2])];
        let services: Vec<_> =
            names.iter().map(|name| Service::draw_service(rng, name, subnets)).collect();
        let external_service = draw_bool(rng, 20).then(|| {
            let external_copy = Service { policy: Vec::new(), replicas: 1, ..services[0].clone() };
            let mut spec = load_specs(&[&external_copy
                .build_manifest()
                .with_native_scheduler()
                .with_field("spotFallback", Value::Null)])
            .remove(0);
            spec.key.name = "not-managed".into();
            spec
        });
        ServiceSet { services, external_service, has_tight_quota: false }
    }

    pub fn load_specs(&self) -> Vec<ServiceSpec> {
        self.load_manifests().services
    }

    pub fn load_manifests(&self) -> Manifests {
        let manifests: Vec<_> = self.services.iter().map(Service::build_manifest).collect();
        load_manifests(&manifests.iter().collect::<Vec<_>>())
    }

    pub fn draw_account(&mut self, rng: &mut Rng) -> Account {
        let build_fixed_range = |seconds| DurationRange::from_secs(seconds, seconds);
        let realistic_timings = Timings::default();
        let mut timings = Timings {
            deregistration_delay: build_fixed_range(draw_choice(rng, &[0, 3, 3, 10, 25])),
            dns_ttl: build_fixed_range(draw_choice(rng, &[3, 10, 25])),
            visibility_delay: draw_choice(
                rng,
                &[
                    DurationRange::from_millis(0, 300),
                    DurationRange::from_millis(0, 300),
                    DurationRange::from_secs(0, 8),
                ],
            ),
            check_interval: build_fixed_range(draw_choice(rng, &[5, 5, 10])),
            // `fargate_deprovision` and `interface_detach` keep their defaults: no client can be
            // safe if an address is reused before a late request arrives.
            fargate_deprovision: realistic_timings.fargate_deprovision,
            interface_detach: realistic_timings.interface_detach,
            ..Timings::quick()
        };
        if draw_bool(rng, 1) {
            timings = Timings { deregistration_delay: build_fixed_range(30), ..realistic_timings };
        }
        let mut account = Account::new(rng.u64(..)).with_timings(timings);
        if draw_bool(rng, 15) {
            let limit = draw_choice(
                rng,
                &[
                    Limit::FargateLaunch,
                    Limit::TaskWrite,
                    Limit::ElbRegistration,
                    Limit::CloudMapRegister,
                ],
            );
            account.set_rate(limit, 2.0, 0.5);
            account.set_insufficient_tokens_behavior(draw_choice(
                rng,
                &[
                    InsufficientTokensBehavior::RejectAll,
                    InsufficientTokensBehavior::LaunchPartially,
                ],
            ));
        }
        self.has_tight_quota = draw_bool(rng, 10);
        if self.has_tight_quota {
            let quota_limit = draw_choice(
                rng,
                &[Limit::FargateVcpus, Limit::TargetsPerGroup, Limit::InstancesPerNamespace],
            );
            // The external service needs two units during a deployment, and any rollout needs one
            // more.
            let external_usage = if self.external_service.is_some() { 2 } else { 0 };
            account.set_quota(
                quota_limit,
                self.services.len() as u32 * MAX_REPLICAS + external_usage + rng.u32(1..=2),
            );
        }
        account
    }
}
