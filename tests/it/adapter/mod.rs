//! `ecs_roll::aws`, through the real SDK, against a stub server and against moto.

mod alarms;
mod credentials;
mod errors;
pub mod network;
mod requests;
mod required_members;
mod responses;
mod round_trips;

use ecs_roll::aws::AwsClient;
use ecs_roll::model::api::{RegisterTaskDefinition, RunTask};
use ecs_roll::model::{ApiError, Capacity, Document, LaunchType, Request, TaskDefinition};
use serde_json::Value;

use crate::stub_server::{RecordedRequest, StubResponse, StubServer};

async fn send_request<R: Request>(client: &AwsClient, request: R) -> Result<R::Output, ApiError> {
    let reply = client.send_call(request.into_call()).await?;
    Ok(R::extract_output(reply).expect("the reply should belong to the operation of the request"))
}

/// Sends `request` to a stub server that returns `reply`. Returns the adapter's result, and the
/// HTTP request that the server received.
async fn send_to_stub<R: Request>(
    request: R,
    reply: StubResponse,
) -> (Result<R::Output, ApiError>, RecordedRequest) {
    let server = StubServer::with_responses([reply]);
    let result = send_request(&server.create_client(), request).await;
    let [received_request] =
        server.list_requests().try_into().expect("one call should send one HTTP request");
    (result, received_request)
}

fn build_run_task() -> RunTask {
    RunTask {
        cluster: "prod".into(),
        definition: "web:1".into(),
        count: 2,
        token: "token-1".into(),
        started_by: "ecs-roll/web".into(),
        group: "ecs-roll:web:abc".into(),
        capacity: Capacity::LaunchType(LaunchType::Fargate),
        network: None,
        command: None,
        extra_fields: Document::default(),
    }
}

fn build_register_task_definition(definition: Value) -> RegisterTaskDefinition {
    RegisterTaskDefinition { definition: TaskDefinition(Document::from_value(definition)) }
}
