use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::path::PathBuf;

use clap::Args;
use futures::channel::mpsc::unbounded;

use super::app::App;
use super::error::ExitResult;
use super::flags::parse_cluster_name;
use super::manifest_flags::ValuesFlags;
use crate::commands;
use crate::executor::Context;
use crate::manifest::{self, Env, Errors, LoadOptions, Manifests};
use crate::model::{ClusterName, Diagnostic};
use crate::report::{ControllerLog, RenderedDiagnostic};
use crate::runtime::{HttpServer, spawn_file_watcher};

/// Continuously reconcile the applied services of one or more clusters, and replace failed tasks
#[derive(Args)]
#[command(after_help = "\
Examples:
  ecs-roll controller --cluster prod
  ecs-roll controller --cluster prod --cluster jobs --listen 0.0.0.0:8080 -o json
  ecs-roll controller --cluster prod /git/current/manifests

For failover, run two or more: each cluster elects one leader. With -o json, the log is JSON.")]
pub struct ControllerArgs {
    /// A cluster to reconcile
    #[arg(long = "cluster", required = true, value_name = "NAME", value_delimiter = ',', value_parser = parse_cluster_name)]
    clusters: Vec<ClusterName>,
    /// Manifests to watch. A service is applied only when its manifest changes
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    values: ValuesFlags,
    /// Serve /healthz, /readyz and /metrics on ADDR, such as 127.0.0.1:8080
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
}

impl ControllerArgs {
    pub fn run_command(self, app: &App) -> ExitResult {
        let Self { clusters, paths, values, listen } = self;
        if paths.iter().chain(&values.files).any(|path| path.as_os_str() == "-") {
            let message = "PATH and --values cannot be `-`: the controller watches files, and \
                           cannot read stdin";
            return Err(Diagnostic::from_invalid_input(message).into());
        }
        let options = LoadOptions {
            paths,
            values_paths: values.files,
            env: Env::Disabled,
            allows_no_services: true,
            needs_sources: true,
            ..LoadOptions::default()
        };
        let initial_load_result = manifest::load_manifests(&options);
        let mut runner = app.create_runner_for_manifests(
            initial_load_result.as_ref().unwrap_or(&Manifests::default()),
        )?;
        runner.use_real_time();
        runner.provision_clusters(&clusters);
        let mut server = listen.map(|address| start_http_server(address, &clusters)).transpose()?;

        let (manifest_sender, manifest_receiver) = unbounded();
        let provisioning_sender = runner.create_provisioning_channel();
        let send_manifests = move |manifests: &Manifests| {
            let _ = provisioning_sender.send(manifests.clone());
            let _ = manifest_sender.unbounded_send(manifests.clone());
        };
        if !options.paths.is_empty() {
            handle_load_result(&initial_load_result, &send_manifests);
            spawn_file_watcher(
                initial_load_result,
                move || manifest::load_manifests(&options),
                move |result| handle_load_result(result, &send_manifests),
            );
        }
        let mut log = ControllerLog::default();
        let run_controller = async move |cx: &Context| {
            commands::run_controller(cx.clone(), clusters, manifest_receiver).await
        };
        runner.run_command(run_controller, |now, events| {
            log.handle_events(now, events);
            if let Some(server) = &mut server {
                server.handle_events(now, events);
            }
            ControlFlow::Continue(())
        })??;
        tracing::info!("controller stopped");
        Ok(0)
    }
}

fn start_http_server(
    address: SocketAddr,
    clusters: &[ClusterName],
) -> Result<HttpServer, Diagnostic> {
    let server = HttpServer::start_listening(address, clusters)
        .map_err(|error| Diagnostic::new(format!("cannot listen on {address}: {error}")))?;
    tracing::info!("listening on {}", server.address);
    Ok(server)
}

/// Passes valid manifests to `send_manifests`. Errors are only logged, even at startup, because the
/// controller must keep replacing failed tasks.
fn handle_load_result(
    load_result: &Result<Manifests, Errors>,
    send_manifests: impl Fn(&Manifests),
) {
    match load_result {
        Ok(manifests) => {
            tracing::info!(services = manifests.services.len(), "loaded the manifests");
            send_manifests(manifests);
        }
        Err(errors) => {
            for diagnostic in errors.0.iter().cloned().map(RenderedDiagnostic::from) {
                tracing::error!(hint = diagnostic.hint, "{}", diagnostic.format_with_location());
            }
            tracing::error!("no manifest is applied until all manifests are valid");
        }
    }
}
