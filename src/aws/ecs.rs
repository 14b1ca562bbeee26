//! Amazon ECS: clusters, container instances, tasks, task definitions and services.

use std::cmp::Reverse;
use std::sync::Arc;

use aws_sdk_ecs::operation::run_task::RunTaskError;
use aws_sdk_ecs::types::{
    self, ContainerInstanceStatus, DeploymentRolloutState, DesiredStatus, HealthStatus,
    ServiceField, TaskDefinitionField, TransportProtocol,
};
use itertools::Itertools;
use serde_json::{Value, json};

use super::convert::{build_page, require_member, to_count, to_port, to_strings, to_time};
use super::error::{SendError, SendResult};
use super::interceptors::{RawRequestBody, RawResponseBody};
use super::sdk_clients::SdkClients;
use super::send_request::SendRequest;
use crate::ecs_schema::READ_ONLY_IN_DEFINITION;
use crate::model::api::{
    CreateService, DeleteService, DescribeClusters, DescribeContainerInstances, DescribeServices,
    DescribeTaskDefinition, DescribeTasks, ListClusters, ListContainerInstances, ListServices,
    ListTasks, Page, RegisterTaskDefinition, RegisteredTaskDefinition, RunTask, RunTaskOutput,
    StopTask, TaskFilter, UpdateService,
};
use crate::model::{
    ApiErrorKind, Capacity, CapacityProviderStrategyItem, Cluster, Container, ContainerHealth,
    ContainerInstance, Deployment, DeploymentState, Document, EcsService, EcsServiceStatus,
    LaunchType, PortBinding, RunTaskFailure, ServiceEvent, Task, TaskDefinition, TaskStatus,
    TaskStop, get_short_name, parse_cpu_units,
};

/// The largest `maxResults` that ECS accepts.
const PAGE_SIZE: i32 = 100;
/// StopTask fails if `reason` is longer.
const MAX_STOP_REASON_CHARS: usize = 255;
/// CreateService accepts these at the top level, but DescribeServices returns them in `deployments`.
const DEPLOYMENT_FIELDS: [&str; 3] =
    ["serviceConnectConfiguration", "volumeConfigurations", "vpcLatticeConfigurations"];

/// Fails if `arns` is `None`: the SDK parses an empty body that way, and it is not an empty list.
fn build_name_page<T: for<'a> From<&'a str>>(
    arns: &Option<Vec<String>>,
    next_token: Option<&str>,
) -> SendResult<Page<T>> {
    let arns = require_member(arns.as_ref(), "list of ARNs")?;
    Ok(build_page(arns.iter().map(|arn| get_short_name(arn).into()), next_token))
}

/// Fails if any of `failures` has a reason other than MISSING. Such a resource may exist, and the
/// caller would treat its absence from the reply as a deletion.
fn check_describe_failures(failures: &[types::Failure]) -> SendResult<()> {
    let mut reasons =
        failures.iter().map(|failure| failure.reason().unwrap_or("no failure reason"));
    match reasons.find(|reason| *reason != "MISSING") {
        Some(reason) => Err(SendError::from_unknown_outcome(format!(
            "the response is incomplete: `failures` contains {reason}"
        ))),
        None => Ok(()),
    }
}

impl SendRequest for ListClusters {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_ecs().list_clusters().max_results(PAGE_SIZE);
        let response = request.set_next_token(self.page_token.clone()).send().await?;
        build_name_page(&response.cluster_arns, response.next_token())
    }
}

impl SendRequest for DescribeClusters {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        // With empty `names`, ECS would describe the cluster named `default`.
        if self.names.is_empty() {
            return Ok(Vec::new());
        }
        let request = clients.get_ecs().describe_clusters().set_clusters(to_strings(&self.names));
        let response = request.send().await?;
        check_describe_failures(response.failures())?;
        let clusters = require_member(response.clusters.as_ref(), "clusters")?.iter();
        clusters.filter(|cluster| cluster.status() == Some("ACTIVE")).map(convert_cluster).collect()
    }
}

fn convert_cluster(cluster: &types::Cluster) -> SendResult<Cluster> {
    let strategy = cluster.default_capacity_provider_strategy().iter();
    Ok(Cluster {
        name: require_member(cluster.cluster_name(), "clusterName")?.into(),
        providers: cluster.capacity_providers().iter().map(|name| name.as_str().into()).collect(),
        default_strategy: strategy
            .map(|strategy_item| CapacityProviderStrategyItem {
                capacity_provider: strategy_item.capacity_provider().into(),
                weight: to_count(Some(strategy_item.weight)),
                base: to_count(Some(strategy_item.base)),
            })
            .collect(),
        task_count: to_count(cluster.running_tasks_count.checked_add(cluster.pending_tasks_count)),
        container_instance_count: to_count(Some(cluster.registered_container_instances_count)),
    })
}

impl SendRequest for ListContainerInstances {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let response = clients
            .get_ecs()
            .list_container_instances()
            .cluster(self.cluster.as_str())
            .set_status(self.only_draining.then_some(ContainerInstanceStatus::Draining))
            .max_results(PAGE_SIZE)
            .set_next_token(self.page_token.clone())
            .send()
            .await?;
        let arns =
            require_member(response.container_instance_arns.as_ref(), "containerInstanceArns")?;
        Ok(build_page(arns.iter().map(|arn| arn.as_str().into()), response.next_token()))
    }
}

impl SendRequest for DescribeContainerInstances {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if self.container_instances.is_empty() {
            return Ok(Vec::new());
        }
        let response = clients
            .get_ecs()
            .describe_container_instances()
            .cluster(self.cluster.as_str())
            .set_container_instances(to_strings(&self.container_instances))
            .send()
            .await?;
        check_describe_failures(response.failures())?;
        let instances = require_member(response.container_instances, "containerInstances")?;
        instances.iter().map(convert_container_instance).collect()
    }
}

fn convert_container_instance(
    instance: &types::ContainerInstance,
) -> SendResult<ContainerInstance> {
    let find_attribute =
        |name| instance.attributes().iter().find(|attribute| attribute.name() == name);
    let get_attribute_value = |name| find_attribute(name)?.value();
    Ok(ContainerInstance {
        arn: require_member(instance.container_instance_arn(), "containerInstanceArn")?.into(),
        instance_id: instance.ec2_instance_id().unwrap_or_default().to_owned(),
        is_draining: instance.status() == Some("DRAINING"),
        instance_type: get_attribute_value("ecs.instance-type").map(Into::into),
        zone: get_attribute_value("ecs.availability-zone").map(Into::into),
        has_eni_trunking: find_attribute("ecs.awsvpc-trunk-id").is_some(),
        task_count: to_count(
            instance.running_tasks_count.checked_add(instance.pending_tasks_count),
        ),
    })
}

impl SendRequest for RunTask {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request =
            clients.get_ecs().run_task().customize().interceptor(build_run_task_body(self));
        let result = request.send().await;
        let response =
            result.map_err(|error| SendError::from_sdk_error(error, classify_token_conflict))?;
        let tasks = require_member(response.tasks.as_ref(), "tasks")?;
        Ok(RunTaskOutput {
            tasks: tasks.iter().map(convert_task).try_collect()?,
            failures: response.failures().iter().map(convert_run_task_failure).collect(),
        })
    }
}

fn build_run_task_body(request: &RunTask) -> RawRequestBody {
    let (launch_type, strategy) = match &request.capacity {
        Capacity::LaunchType(launch_type) => (Some(launch_type), None),
        Capacity::Provider(name) => (None, Some(json!([{"capacityProvider": name, "weight": 1}]))),
    };
    let network = request.network.as_ref().map(|awsvpc| json!({"awsvpcConfiguration": awsvpc}));
    let overrides = request.command.as_ref().map(|(container, command)| {
        json!({"containerOverrides": [{"name": container, "command": command}]})
    });
    let managed_fields = json!({
        "cluster": request.cluster,
        "taskDefinition": request.definition,
        "count": request.count,
        "clientToken": request.token,
        "startedBy": request.started_by,
        "group": request.group,
        "launchType": launch_type,
        "capacityProviderStrategy": strategy,
        "networkConfiguration": network,
        "overrides": overrides,
    });
    RawRequestBody::new(&request.extra_fields, managed_fields)
}

fn classify_token_conflict(error: &RunTaskError) -> Option<ApiErrorKind> {
    let RunTaskError::ConflictException(conflict) = error else { return None };
    let task_ids = conflict.resource_ids().iter().map(|arn| get_short_name(arn).into());
    Some(ApiErrorKind::TokenInUse(task_ids.collect()))
}

fn convert_run_task_failure(failure: &types::Failure) -> RunTaskFailure {
    let message_parts = [failure.reason(), failure.detail()].into_iter().flatten();
    RunTaskFailure::new(&message_parts.filter(|message_part| !message_part.is_empty()).join(": "))
}

impl SendRequest for StopTask {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let reason: String = self.reason.chars().take(MAX_STOP_REASON_CHARS).collect();
        let request = clients.get_ecs().stop_task().cluster(self.cluster.as_str());
        let response = request.task(self.task.as_str()).reason(reason).send().await?;
        require_member(response.task().and_then(types::Task::task_arn), "task.taskArn").map(drop)
    }
}

impl SendRequest for ListTasks {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_ecs().list_tasks().cluster(self.cluster.as_str());
        let request = match &self.filter {
            TaskFilter::DesiredRunning => request,
            TaskFilter::StartedBy(started_by) => request.started_by(started_by),
            TaskFilter::StoppedInService(name) => {
                request.service_name(name.as_str()).desired_status(DesiredStatus::Stopped)
            }
            TaskFilter::StoppedInFamily(family) => {
                request.family(family).desired_status(DesiredStatus::Stopped)
            }
        };
        let response =
            request.max_results(PAGE_SIZE).set_next_token(self.page_token.clone()).send().await?;
        build_name_page(&response.task_arns, response.next_token())
    }
}

impl SendRequest for DescribeTasks {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if self.tasks.is_empty() {
            return Ok(Vec::new());
        }
        let request = clients.get_ecs().describe_tasks().cluster(self.cluster.as_str());
        let response = request.set_tasks(to_strings(&self.tasks)).send().await?;
        check_describe_failures(response.failures())?;
        require_member(response.tasks, "tasks")?.iter().map(convert_task).collect()
    }
}

/// Only `taskArn` is required: when RunTask replays the result of an idempotency token, a task that
/// has stopped has only `taskArn`, `lastStatus` and `desiredStatus`.
fn convert_task(task: &types::Task) -> SendResult<Arc<Task>> {
    let status = parse_task_status(task.last_status().unwrap_or_default());
    let is_stopping = task.desired_status() == Some("STOPPED") || status > TaskStatus::Running;
    let stop_code = task.stop_code().map_or("", |code| code.as_str());
    let get_eni_detail = |name| find_eni_detail(task, name);
    Ok(Arc::new(Task {
        id: get_short_name(require_member(task.task_arn(), "taskArn")?).into(),
        version: task.version.try_into().unwrap_or(0),
        definition: task.task_definition_arn().unwrap_or_default().into(),
        group: task.group().unwrap_or_default().to_owned(),
        started_by: task.started_by().unwrap_or_default().to_owned(),
        status,
        stop: is_stopping
            .then(|| TaskStop::new(stop_code, task.stopped_reason().unwrap_or_default())),
        capacity: convert_capacity(task),
        cpu_units: task.cpu().and_then(parse_cpu_units).unwrap_or(0),
        zone: task.availability_zone().map(Into::into),
        subnet: get_eni_detail("subnetId").map(Into::into),
        ip: get_eni_detail("privateIPv4Address")
            .or_else(|| get_eni_detail("ipv6Address"))
            .map(Into::into),
        container_instance: task.container_instance_arn().map(Into::into),
        containers: task.containers().iter().map(convert_container).collect(),
        created_at: task.created_at().map(to_time),
        started_at: task.started_at().map(to_time),
    }))
}

fn parse_task_status(last_status: &str) -> TaskStatus {
    match last_status {
        "PROVISIONING" => TaskStatus::Provisioning,
        "RUNNING" => TaskStatus::Running,
        "DEACTIVATING" | "STOPPING" | "DEPROVISIONING" => TaskStatus::Stopping,
        "STOPPED" | "DELETED" => TaskStatus::Stopped,
        _ => TaskStatus::Pending,
    }
}

fn convert_capacity(task: &types::Task) -> Capacity {
    let parse_launch_type =
        || task.launch_type().and_then(|launch_type| launch_type.as_str().parse().ok());
    match task.capacity_provider_name() {
        Some(provider) => Capacity::Provider(provider.into()),
        None => Capacity::LaunchType(parse_launch_type().unwrap_or(LaunchType::Ec2)),
    }
}

/// Filters `attachments` by type, because volumes and Service Connect are also attachments.
fn find_eni_detail<'a>(task: &'a types::Task, name: &str) -> Option<&'a str> {
    let mut attachments = task.attachments().iter();
    let eni =
        attachments.find(|attachment| attachment.r#type() == Some("ElasticNetworkInterface"))?;
    eni.details().iter().find(|detail| detail.name() == Some(name))?.value()
}

fn convert_container(container: &types::Container) -> Container {
    Container {
        name: container.name().unwrap_or_default().into(),
        image: container.image().unwrap_or_default().to_owned(),
        digest: container.image_digest().map(Into::into),
        health: match container.health_status() {
            Some(HealthStatus::Healthy) => ContainerHealth::Healthy,
            Some(HealthStatus::Unhealthy) => ContainerHealth::Unhealthy,
            _ => ContainerHealth::Unknown,
        },
        exit_code: container.exit_code,
        reason: container.reason().map(Into::into),
        bindings: convert_port_bindings(container.network_bindings()),
    }
}

/// A container port may also have IPv6 and UDP bindings, each with a different host port. Prefers
/// the IPv4 TCP binding, which is the one to register.
fn convert_port_bindings(bindings: &[types::NetworkBinding]) -> Vec<PortBinding> {
    let sorted_bindings = bindings.iter().sorted_by_key(|binding| {
        let is_ipv6 = binding.bind_ip().is_some_and(|ip| ip.contains(':'));
        (is_ipv6, binding.protocol() == Some(&TransportProtocol::Udp))
    });
    sorted_bindings
        .filter_map(|binding| {
            Some(PortBinding {
                container_port: to_port(binding.container_port)?,
                host_port: to_port(binding.host_port)?,
            })
        })
        .unique_by(|binding| binding.container_port)
        .collect()
}

impl SendRequest for RegisterTaskDefinition {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request_body = RawRequestBody::new(&self.definition.0, json!({}));
        let response_body = RawResponseBody::default();
        let request = clients.get_ecs().register_task_definition().customize();
        request.interceptor(request_body).interceptor(response_body.clone()).send().await?;
        convert_task_definition(response_body.get_document()?, self.definition.0.get("tags"))
    }

    fn get_sensitive_fields(&self) -> Option<&Document> {
        Some(&self.definition.0)
    }
}

impl SendRequest for DescribeTaskDefinition {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let response_body = RawResponseBody::default();
        let request = clients.get_ecs().describe_task_definition().task_definition(&self.name);
        let request = request.include(TaskDefinitionField::Tags).customize();
        request.interceptor(response_body.clone()).send().await?;
        let response = response_body.get_document()?;
        convert_task_definition(response, response.get("tags"))
    }
}

fn convert_task_definition(
    response: &Document,
    tags: Option<&Value>,
) -> SendResult<RegisteredTaskDefinition> {
    let raw_definition = require_member(response.get("taskDefinition"), "taskDefinition")?;
    let arn = require_member(raw_definition["taskDefinitionArn"].as_str(), "taskDefinitionArn")?;
    let mut fields = Document::from_value(raw_definition.clone());
    fields.retain(|field, _| !READ_ONLY_IN_DEFINITION.contains(&field.as_str()));
    // ECS returns `tags` outside `taskDefinition`. It may return an empty list, but rejects one.
    let tags = tags.and_then(Value::as_array).filter(|tags| !tags.is_empty());
    fields.extend(tags.map(|tags| ("tags".to_owned(), tags.clone().into())));
    Ok(RegisteredTaskDefinition {
        arn: arn.into(),
        is_active: raw_definition["status"] == "ACTIVE",
        definition: TaskDefinition(fields),
    })
}

impl SendRequest for CreateService {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let managed_fields = json!({
            "cluster": self.key.cluster,
            "serviceName": self.key.name,
            "clientToken": self.token,
        });
        let request_body = RawRequestBody::new(&self.fields, managed_fields);
        let response_body = RawResponseBody::default();
        let request = clients.get_ecs().create_service().customize().interceptor(request_body);
        let response = request.interceptor(response_body.clone()).send().await?;
        convert_service_response(response.service(), &response_body)
    }

    fn get_sensitive_fields(&self) -> Option<&Document> {
        Some(&self.fields)
    }
}

impl SendRequest for UpdateService {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let managed_fields = json!({"cluster": self.key.cluster, "service": self.key.name});
        let request_body = RawRequestBody::new(&self.fields, managed_fields);
        let response_body = RawResponseBody::default();
        let request = clients.get_ecs().update_service().customize().interceptor(request_body);
        let response = request.interceptor(response_body.clone()).send().await?;
        convert_service_response(response.service(), &response_body)
    }

    fn get_sensitive_fields(&self) -> Option<&Document> {
        Some(&self.fields)
    }
}

impl SendRequest for DeleteService {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_ecs().delete_service().cluster(self.key.cluster.as_str());
        let response = request.service(self.key.name.as_str()).force(true).send().await?;
        let service_name = response.service().and_then(types::Service::service_name);
        require_member(service_name, "service.serviceName").map(drop)
    }
}

impl SendRequest for DescribeServices {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        if self.names.is_empty() {
            return Ok(Vec::new());
        }
        let response_body = RawResponseBody::default();
        let response = clients
            .get_ecs()
            .describe_services()
            .cluster(self.cluster.as_str())
            .set_services(to_strings(&self.names))
            .include(ServiceField::Tags)
            .customize()
            .interceptor(response_body.clone())
            .send()
            .await?;
        check_describe_failures(response.failures())?;
        let services = require_member(response.services, "services")?;
        let raw_services = response_body.get_document()?.get("services").and_then(Value::as_array);
        let service_pairs = services.iter().zip(raw_services.into_iter().flatten());
        service_pairs.map(|(service, raw_service)| convert_service(service, raw_service)).collect()
    }
}

impl SendRequest for ListServices {
    async fn send_request(&self, clients: &SdkClients) -> SendResult<Self::Output> {
        let request = clients.get_ecs().list_services().cluster(self.cluster.as_str());
        let response =
            request.max_results(PAGE_SIZE).set_next_token(self.page_token.clone()).send().await?;
        build_name_page(&response.service_arns, response.next_token())
    }
}

fn convert_service_response(
    service: Option<&types::Service>,
    response_body: &RawResponseBody,
) -> SendResult<EcsService> {
    let raw_service = response_body.get_document()?.get("service");
    let (service, raw_service) = require_member(service.zip(raw_service), "service")?;
    convert_service(service, raw_service)
}

fn convert_service(service: &types::Service, raw_service: &Value) -> SendResult<EcsService> {
    let sorted_deployments = service
        .deployments()
        .iter()
        .sorted_by_key(|deployment| deployment.status() != Some("PRIMARY"));
    let events = service.events().iter().filter_map(|event| {
        Some(ServiceEvent {
            created_at: to_time(event.created_at()?),
            message: event.message()?.to_owned(),
        })
    });
    Ok(EcsService {
        name: require_member(service.service_name(), "serviceName")?.into(),
        status: match service.status() {
            Some("DRAINING") => EcsServiceStatus::Draining,
            Some("INACTIVE") => EcsServiceStatus::Inactive,
            _ => EcsServiceStatus::Active,
        },
        // A service with an EXTERNAL deployment controller has no `taskDefinition`.
        definition: service.task_definition().unwrap_or_default().into(),
        desired_count: to_count(Some(service.desired_count)),
        deployments: sorted_deployments.map(convert_deployment).try_collect()?,
        events: events.sorted_by_key(|event| Reverse(event.created_at)).collect(),
        document: build_service_document(raw_service),
    })
}

fn convert_deployment(deployment: &types::Deployment) -> SendResult<Deployment> {
    Ok(Deployment {
        id: require_member(deployment.id(), "deployment id")?.into(),
        definition: deployment.task_definition().unwrap_or_default().into(),
        state: deployment.rollout_state().map(|state| match state {
            DeploymentRolloutState::Completed => DeploymentState::Completed,
            DeploymentRolloutState::Failed => DeploymentState::Failed,
            _ => DeploymentState::InProgress,
        }),
        state_reason: deployment.rollout_state_reason().map(Into::into),
        desired_count: to_count(Some(deployment.desired_count)),
        running_count: to_count(Some(deployment.running_count)),
        pending_count: to_count(Some(deployment.pending_count)),
        failed_task_count: to_count(Some(deployment.failed_tasks)),
        created_at: deployment.created_at().map(to_time),
    })
}

/// Returns the fields of `raw_service` without `deployments` and `events`, plus the
/// `DEPLOYMENT_FIELDS` of its PRIMARY deployment.
fn build_service_document(raw_service: &Value) -> Document {
    let mut deployments = raw_service["deployments"].as_array().into_iter().flatten();
    let primary_deployment = deployments.find(|deployment| deployment["status"] == "PRIMARY");
    let service_fields = (raw_service.as_object().into_iter().flatten())
        .filter(|(field, _)| !matches!(field.as_str(), "deployments" | "events"));
    let deployment_fields = (primary_deployment.and_then(Value::as_object).into_iter().flatten())
        .filter(|(field, _)| DEPLOYMENT_FIELDS.contains(&field.as_str()));
    let fields = service_fields.chain(deployment_fields);
    Document(fields.map(|(field, value)| (field.clone(), value.clone())).collect())
}
