//! The sync fingerprint. If it changes, a controller reapplies its manifests over `undo` and `scale`.

use std::collections::BTreeMap;
use std::time::Duration;

use ecs_roll::commands;
use ecs_roll::manifest::{self, LoadOptions};
use ecs_roll::sim::{Account, Simulation};
use futures::channel::mpsc::unbounded;
use serde_json::Value;

use super::fixtures::{get_fixture_path, read_fixture};

#[test]
fn controller_stores_recorded_fingerprints() {
    let manifests = manifest::load_manifests(&LoadOptions {
        paths: vec![get_fixture_path("fingerprints/manifests")],
        values_paths: vec![get_fixture_path("fingerprints/values.yaml")],
        ..LoadOptions::default()
    })
    .unwrap();
    let mut simulation = Simulation::new(Account::new(0));
    simulation.account.provision_resources(&manifests.services, &manifests.account);
    let (sender, receiver) = unbounded();
    sender.unbounded_send(manifests).unwrap();
    let clusters = vec!["prod".into(), "jobs".into()];
    let controller =
        simulation.start_process(move |cx| commands::run_controller(cx, clusters, receiver));
    simulation.run_for(Duration::from_secs(60));

    let fingerprints = simulation.account.iter_items().filter_map(|item| {
        let name = item.key.id.strip_prefix("service#")?;
        let record: Value = serde_json::from_str(&item.body).unwrap();
        Some((format!("{}/{name}", item.key.cluster), record["syncedManifest"].clone()))
    });
    let expected_fingerprints: BTreeMap<String, Value> =
        read_fixture("fingerprints/synced-manifests.json").remove(0);
    assert_eq!(
        BTreeMap::from_iter(fingerprints),
        expected_fingerprints,
        "{:#?}",
        simulation.get_events(controller.pid)
    );
}
