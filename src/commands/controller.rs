//! `controller`: reconciles clusters continuously, and applies manifests when they change.

use futures::channel::mpsc::UnboundedReceiver;
use futures::future::{join_all, try_join_all};

use super::apply::check_cluster_exists;
use super::identity::verify_identity;
use super::sync::run_sync_loop;
use crate::controller::{Controller, Role};
use crate::executor::Context;
use crate::manifest::Manifests;
use crate::model::{ClusterName, Diagnostic, Event};

/// Runs until the process is interrupted, then releases its leases so that a standby takes over.
pub async fn run_controller(
    cx: Context,
    clusters: Vec<ClusterName>,
    manifests: UnboundedReceiver<Manifests>,
) -> Result<(), Diagnostic> {
    let Some(identity) = cx.run_until_interrupted(verify_identity(&cx)).await else {
        return Ok(());
    };
    let controller = &Controller::new(&cx, identity?, Role::Controller);
    cx.emit_event(Event::TargetResolved {
        account: controller.identity.account.clone(),
        region: cx.get_region().to_owned(),
        clusters: clusters.clone(),
    });
    let run_clusters = async {
        try_join_all(clusters.iter().map(|cluster| async {
            controller.load_resources(cluster, &[]).await?;
            check_cluster_exists(controller, cluster)
        }))
        .await?;
        futures::join!(
            join_all(clusters.iter().map(|cluster| controller.run_leader_election(cluster))),
            run_sync_loop(controller, &clusters, manifests)
        );
        Ok(())
    };
    let result = cx.run_until_interrupted(run_clusters).await.unwrap_or(Ok(()));
    controller.shut_down().await;
    result
}
