//! The read-only HTTP server of `controller --listen`: health probes and metrics.

use std::collections::BTreeSet;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use itertools::Itertools;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::watch;

use super::metrics::Metrics;
use crate::model::{ClusterName, Event, ServiceKey, Time};

/// `/healthz` fails after this duration without an event loop iteration. The loop normally runs
/// several iterations per second.
const LIVENESS_TIMEOUT: Duration = Duration::from_secs(30);
const OPEN_METRICS_CONTENT_TYPE: &str =
    "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves until dropped. Runs on its own thread, so that it can report a blocked event loop.
pub struct HttpServer {
    pub address: SocketAddr,
    metrics: Metrics,
    health: watch::Sender<HealthState>,
    _runtime: Runtime,
}

struct HealthState {
    last_iteration_at: Instant,
    /// The clusters for which the state table is unreachable.
    disconnected_clusters: BTreeSet<ClusterName>,
    /// The services with running tasks that the state table has no record of.
    services_with_unrecorded_tasks: BTreeSet<ServiceKey>,
}

impl HttpServer {
    pub fn start_listening(address: SocketAddr, clusters: &[ClusterName]) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind(address))?;
        let address = listener.local_addr()?;
        let mut registry = Registry::default();
        let metrics = Metrics::new(&mut registry);
        let (health, health_receiver) = watch::channel(HealthState {
            last_iteration_at: Instant::now(),
            disconnected_clusters: clusters.iter().cloned().collect(),
            services_with_unrecorded_tasks: BTreeSet::new(),
        });
        let routes = Router::new()
            .route("/healthz", get(check_liveness))
            .route("/readyz", get(check_readiness))
            .with_state(health_receiver)
            .route("/metrics", get(encode_metrics).with_state(Arc::new(registry)));
        runtime.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, metrics, health, _runtime: runtime })
    }

    pub fn handle_events(&mut self, now: Time, events: &[Event]) {
        self.metrics.handle_events(now, events);
        self.health.send_modify(|health| {
            health.last_iteration_at = Instant::now();
            for event in events {
                match event {
                    Event::ConnectivityChanged { cluster, is_connected: true } => {
                        health.disconnected_clusters.remove(cluster)
                    }
                    Event::ConnectivityChanged { cluster, .. } => {
                        health.disconnected_clusters.insert(cluster.clone())
                    }
                    Event::UnrecordedTasks { service, task_count: 0 } => {
                        health.services_with_unrecorded_tasks.remove(service)
                    }
                    Event::UnrecordedTasks { service, .. } => {
                        health.services_with_unrecorded_tasks.insert(service.clone())
                    }
                    _ => continue,
                };
            }
        });
    }
}

type ProbeResponse = Result<&'static str, (StatusCode, String)>;

/// Succeeds during an AWS outage, because restarting the controller would not fix one.
async fn check_liveness(State(health): State<watch::Receiver<HealthState>>) -> ProbeResponse {
    if health.borrow().last_iteration_at.elapsed() < LIVENESS_TIMEOUT {
        return Ok("ok\n");
    }
    let reason = format!("the event loop has not run for {} s\n", LIVENESS_TIMEOUT.as_secs());
    Err((StatusCode::SERVICE_UNAVAILABLE, reason))
}

/// Also succeeds on a standby controller, because it is able to become the leader.
async fn check_readiness(health: State<watch::Receiver<HealthState>>) -> ProbeResponse {
    let disconnected_cluster_names = health.borrow().disconnected_clusters.iter().join(", ");
    if !disconnected_cluster_names.is_empty() {
        let reason = format!("cannot reach the state table for {disconnected_cluster_names}\n");
        return Err((StatusCode::SERVICE_UNAVAILABLE, reason));
    }
    let services = health.borrow().services_with_unrecorded_tasks.iter().join(", ");
    if !services.is_empty() {
        let reason = format!("the state table has no record of running tasks of {services}\n");
        return Err((StatusCode::SERVICE_UNAVAILABLE, reason));
    }
    check_liveness(health).await
}

async fn encode_metrics(
    State(registry): State<Arc<Registry>>,
) -> Result<impl IntoResponse, StatusCode> {
    let mut body = String::new();
    prometheus_client::encoding::text::encode(&mut body, &registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS_CONTENT_TYPE)], body))
}
