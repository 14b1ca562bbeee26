//! A fixture for one service, `prod/web`, that a test controls with individual calls.

use std::sync::Arc;

use crate::rollout::RecordData;
use crate::store::ItemBody;
use serde_json::{Value, json};

pub use crate::model::api::*;
pub use crate::model::*;
pub use crate::rollout::*;
pub use crate::sim::*;
use crate::store::CLAIMS;

pub const ALB_GROUP_ARN: &str =
    "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/1";
pub const NLB_GROUP_ARN: &str =
    "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web-nlb/2";
pub const CLOUD_MAP_SERVICE_ARN: &str =
    "arn:aws:servicediscovery:us-east-1:123456789012:service/srv-web";

pub fn get_service_key() -> ServiceKey {
    ServiceKey::new("prod", "web")
}

pub fn build_fargate_fields() -> Value {
    let network =
        json!({"subnets": ["subnet-a", "subnet-b", "subnet-c"], "securityGroups": ["sg-1"]});
    json!({"launchType": "FARGATE", "networkConfiguration": {"awsvpcConfiguration": network}})
}

pub fn with_field(mut fields: Value, field: &str, value: Value) -> Value {
    fields[field] = value;
    fields
}

pub fn with_target_group(group: &str, fields: Value) -> Value {
    let balancer = json!({"targetGroupArn": group, "containerName": "app", "containerPort": 8080});
    with_field(fields, "loadBalancers", json!([balancer]))
}

pub fn with_cloud_map(fields: Value) -> Value {
    with_field(fields, "serviceRegistries", json!([{"registryArn": CLOUD_MAP_SERVICE_ARN}]))
}

pub fn with_capacity_provider(name: &str, mut fields: Value) -> Value {
    fields.as_object_mut().unwrap().remove("launchType");
    with_field(fields, "capacityProviderStrategy", json!([{"capacityProvider": name, "weight": 1}]))
}

pub fn get_error_kind<T: std::fmt::Debug>(result: Result<T, ApiError>) -> ApiErrorKind {
    result.unwrap_err().kind
}

pub fn get_target(task: &Task) -> Target {
    Target { id: task.ip.clone().unwrap().into(), port: 8080 }
}

pub struct TestService {
    pub account: Account,
    pub spec: ServiceSpec,
    definition: DefinitionArn,
    token_count: u32,
}

impl TestService {
    /// Uses `Timings::quick` without jitter, so a Fargate task runs after 2 s.
    pub fn new(fields: Value) -> TestService {
        TestService::from_account(
            Account::new(1).with_timings(Timings::quick().without_jitter()),
            fields,
        )
    }

    pub fn from_account(mut account: Account, fields: Value) -> TestService {
        let fields: ServiceFields = serde_json::from_value(fields).unwrap();
        let log_options = json!({"awslogs-group": "/ecs/web", "awslogs-stream-prefix": "ecs"});
        let definition = json!({
            "family": "web",
            "networkMode": if fields.get_awsvpc_configuration().is_some() { "awsvpc" } else { "bridge" },
            "cpu": "1 vCPU",
            "memory": "2 GB",
            "containerDefinitions": [{
                "name": "app",
                "image": "app:v1",
                "portMappings": [{"containerPort": 8080}],
                "logConfiguration": {"logDriver": "awslogs", "options": log_options},
            }],
        });
        let spec = ServiceSpec {
            key: get_service_key(),
            labels: Labels::new(),
            scheduler: Scheduler::Direct,
            replicas: Some(4),
            task_definition: TaskDefinition(Document::from_value(definition)),
            fields,
            policy: RolloutPolicy {
                rollback_on_alarms: vec!["web-5xx".into()],
                ..RolloutPolicy::default()
            },
        };
        account.provision_resources(std::slice::from_ref(&spec), &AccountSpec::default());
        account.add_table();
        let mut service =
            TestService { account, spec, definition: DefinitionArn::default(), token_count: 0 };
        service.register_image("app:v1");
        service
    }

    /// Sets `field` of the container to `value`, and registers the task definition.
    pub fn edit_container(&mut self, field: &str, value: Value) -> RegisteredTaskDefinition {
        self.spec.task_definition.0["containerDefinitions"][0][field] = value;
        let definition = self.spec.task_definition.clone();
        let registered_definition =
            self.account.send_request(RegisterTaskDefinition { definition }).unwrap();
        self.definition = registered_definition.arn.clone();
        registered_definition
    }

    pub fn register_image(&mut self, image: &str) {
        self.edit_container("image", image.into());
    }

    pub fn advance_seconds(&mut self, duration_seconds: u32) {
        self.account.advance_time(seconds(duration_seconds));
    }

    pub fn build_run_task(&mut self, task_count: u32) -> RunTask {
        self.token_count += 1;
        let fields = &self.spec.fields;
        let provider = fields
            .get_capacity_provider_strategy()
            .first()
            .map(|strategy_item| strategy_item.capacity_provider.clone());
        let request = RunTask {
            cluster: "prod".into(),
            definition: self.definition.clone(),
            count: task_count,
            token: format!("token-{}", self.token_count).into(),
            started_by: get_service_key().format_started_by(),
            group: get_service_key().format_task_group(&"r1".into()),
            capacity: provider.map_or_else(
                || Capacity::LaunchType(fields.launch_type.unwrap()),
                Capacity::Provider,
            ),
            network: fields.get_awsvpc_configuration().cloned(),
            command: None,
            extra_fields: fields.other_fields.clone(),
        };
        let intent = LaunchIntent {
            token: request.token.clone(),
            revision: "r1".into(),
            definition: request.definition.clone(),
            count: task_count,
            capacity: request.capacity.clone(),
            subnet: None,
            replicas: task_count,
        };
        self.store_claim(&Claim { launch_intents: vec![intent], ..Claim::default() });
        request
    }

    pub fn store_claim(&mut self, claim: &Claim) {
        self.account.add_item(CLAIMS.encode_item(
            &get_service_key().cluster,
            &get_service_key().name,
            claim,
            VersionToken(1),
        ));
    }

    pub fn build_one_off_run_task(&mut self, command: &[&str]) -> RunTask {
        let command = Some(("app".into(), command.iter().map(|word| word.to_string()).collect()));
        RunTask {
            command,
            started_by: get_service_key().format_one_off_started_by(),
            ..self.build_run_task(1)
        }
    }

    pub fn launch_tasks(&mut self, task_count: u32) -> Result<RunTaskOutput, ApiError> {
        let request = self.build_run_task(task_count);
        self.account.send_request(request)
    }

    /// Launches `task_count` tasks, and returns their state 3 s later.
    pub fn start_tasks(&mut self, task_count: u32) -> Vec<Arc<Task>> {
        let launch_result = self.launch_tasks(task_count).unwrap();
        self.advance_seconds(3);
        launch_result.tasks.iter().map(|task| self.get_current_task(task)).collect()
    }

    pub fn get_current_task(&self, task: &Task) -> Arc<Task> {
        self.account.get_task(&task.id).unwrap().clone()
    }

    pub fn get_stop_cause(&self, task: &Task) -> Option<StopCause> {
        self.get_current_task(task).stop.as_ref().map(|stop| stop.cause)
    }

    pub fn describe_task(&mut self, task: &Task) -> Option<Arc<Task>> {
        let call = DescribeTasks { cluster: "prod".into(), tasks: vec![task.id.clone()] };
        self.account.send_request(call).unwrap().pop()
    }

    pub fn stop_task(&mut self, task: &Task) {
        let call =
            StopTask { cluster: "prod".into(), task: task.id.clone(), reason: "test".into() };
        self.account.send_request(call).unwrap();
    }

    fn get_target_group(&self) -> TargetGroupArn {
        self.spec.fields.list_target_groups().next().unwrap().clone()
    }

    pub fn register_targets(&mut self, tasks: &[Arc<Task>]) -> Result<(), ApiError> {
        let targets = tasks
            .iter()
            .map(|task| (task.id.clone(), [(0, get_target(task))].into_iter().collect()));
        self.store_claim(&Claim {
            target_groups: vec![self.get_target_group()],
            targets: targets.collect(),
            ..Claim::default()
        });
        let targets = tasks.iter().map(|task| get_target(task)).collect();
        self.account.send_request(RegisterTargets { group: self.get_target_group(), targets })
    }

    pub fn deregister_target(&mut self, task: &Task) {
        self.account
            .send_request(DeregisterTargets {
                group: self.get_target_group(),
                targets: vec![get_target(task)],
            })
            .unwrap();
    }

    pub fn describe_health(&mut self, task: &Task) -> Option<TargetHealth> {
        let targets = self
            .account
            .send_request(DescribeTargetHealth { group: self.get_target_group() })
            .unwrap();
        targets
            .into_iter()
            .find(|(target, _)| *target == get_target(task))
            .map(|(_, health)| health)
    }

    /// Launches and registers `task_count` tasks, and waits 90 s so that they are healthy targets.
    pub fn start_serving_tasks(&mut self, task_count: u32) -> Vec<Arc<Task>> {
        let tasks = self.start_tasks(task_count);
        self.register_targets(&tasks).unwrap();
        self.advance_seconds(90);
        tasks
    }

    pub fn register_instance(&mut self, task: &Task) -> Result<OperationId, ApiError> {
        self.token_count += 1;
        let address = ("AWS_INSTANCE_IPV4".to_owned(), task.ip.clone().unwrap());
        let attributes = std::sync::Arc::new([address].into());
        self.account.send_request(RegisterInstance {
            service_arn: CLOUD_MAP_SERVICE_ARN.into(),
            instance: CloudMapInstance { id: task.id.to_string(), attributes },
            token: format!("token-{}", self.token_count).into(),
        })
    }

    pub fn deregister_instance(&mut self, task: &Task) -> Result<OperationId, ApiError> {
        self.account.send_request(DeregisterInstance {
            service_arn: CLOUD_MAP_SERVICE_ARN.into(),
            instance_id: task.id.to_string(),
        })
    }

    /// Builds a record that requests `replicas` tasks of revision `r1` with `spec.policy`.
    pub fn build_record(&self, replicas: u32) -> RecordData {
        let revision = Revision {
            id: "r1".into(),
            number: 1,
            restart_count: 0,
            definition: self.definition.clone(),
            definition_hash: String::new(),
            definition_summary: self.spec.task_definition.to_summary(),
            fields: self.spec.fields.clone(),
            digests: Default::default(),
            pinned_definition: None,
            replaced_definition: None,
            completed_pre_deploy_names: Vec::new(),
            unknown_fields: Default::default(),
        };
        let current_rollout = Rollout {
            previous_replicas: None,
            notes: Vec::new(),
            unknown_fields: Default::default(),
            generation: 1,
            request_token: "request".into(),
            trigger: RolloutTrigger::Apply,
            requested_by: "test".into(),
            started_at: self.account.now(),
            desired_state: DesiredState {
                revision: "r1".into(),
                replicas: Some(replicas),
                policy: self.spec.policy.clone(),
                unknown_fields: Default::default(),
            },
            state: RolloutState::Progressing,
            is_paused: false,
            pending_dependencies: Vec::new(),
            has_been_available: false,
            has_launched_tasks: false,
            canary_step_index: 0,
            timer_started_at: None,
            ignored_alarms: Vec::new(),
            deployment: None,
            topic_arns: Vec::new(),
        };
        RecordData {
            key: get_service_key(),
            scheduler: Scheduler::Direct,
            labels: Labels::new(),
            synced_fingerprint: None,
            sync_history: None,
            log_option_definitions: Default::default(),
            revisions: vec![revision],
            stable_state: None,
            current_rollout,
            history: Vec::new(),
            unknown_fields: Default::default(),
        }
    }

    pub fn write_record(&mut self, record: &RecordData) {
        let item =
            build_item("service#web", 1, &ServiceRecord::from_data(record.clone()).encode_body());
        self.account
            .send_request(PutItem { item, condition: WriteCondition::Unconditional })
            .unwrap();
    }

    pub fn request_replicas(&mut self, replicas: u32) {
        self.write_record(&self.build_record(replicas));
    }

    pub fn list_violations(&self) -> Vec<Invariant> {
        self.account.get_violations().iter().map(|violation| violation.invariant).collect()
    }

    /// Deploys `spec` as an ECS service with `replicas` tasks of `image`.
    pub fn deploy_ecs_service(&mut self, image: &str, replicas: u32) -> DeploymentId {
        self.spec.task_definition.0["containerDefinitions"][0]["image"] = image.into();
        self.spec.replicas = Some(replicas);
        self.account.deploy_service_externally(&self.spec).unwrap().deployments[0].id.clone()
    }

    pub fn get_ecs_service(&self) -> EcsService {
        self.account.get_ecs_service(&get_service_key()).unwrap()
    }

    pub fn get_stats(&self) -> ServiceStats {
        self.account.get_service_stats(&get_service_key())
    }
}

pub fn build_item(id: &str, version: u64, body: &str) -> Item {
    let key = ItemKey { cluster: "prod".into(), id: id.into() };
    Item { key, version: VersionToken(version), format: 1, body: body.into() }
}
