//! Failure detection for the other processes in a cluster.
//!
//! A process is live while its heartbeat item exists. A peer that observes the same version for
//! `LEASE_DURATION` deletes the item, conditional on that version. The next renewal then fails.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use itertools::Itertools;

use super::lease::Lease;
use crate::executor::Context;
use crate::model::api::{Item, VersionToken};
use crate::model::{ClusterName, Diagnostic, ProcessId, ServiceName, ServiceStatus, Time, timing};
use crate::store::{COORDINATION_ITEMS, CoordinationItem, Heartbeat, Versioned, decode_item};

/// The coordination items of a cluster, as of the last `refresh_peers`.
pub struct PeerDirectory {
    cx: Context,
    cluster: ClusterName,
    lease: Rc<Lease>,
    snapshot: RefCell<PeerSnapshot>,
}

#[derive(Default)]
struct PeerSnapshot {
    is_loaded: bool,
    peers: BTreeMap<ProcessId, Peer>,
    leader: Option<Versioned<ProcessId>>,
    /// The statuses in the heartbeats of live peers.
    reported_statuses: BTreeMap<ServiceName, ServiceStatus>,
}

struct Peer {
    is_controller: bool,
    /// Whether two different versions of its heartbeat have been observed.
    has_renewed: bool,
    max_format: u32,
    /// The time in the heartbeat, by the peer's clock.
    written_at: Time,
    version: VersionToken,
    /// When `version` was first observed, by the local clock.
    observed_at: Time,
}

impl Peer {
    fn is_live(&self, now: Time) -> bool {
        self.has_renewed || now - self.written_at < timing::MAX_HEARTBEAT_AGE
    }

    fn is_expired(&self, requested_at: Time) -> bool {
        requested_at - self.observed_at >= timing::LEASE_DURATION
            || requested_at - self.written_at > timing::MAX_CLOCK_SKEW
    }
}

impl PeerDirectory {
    pub fn new(cx: &Context, cluster: &ClusterName, lease: &Rc<Lease>) -> PeerDirectory {
        PeerDirectory {
            cx: cx.clone(),
            cluster: cluster.clone(),
            lease: lease.clone(),
            snapshot: RefCell::default(),
        }
    }

    /// Reads the coordination items, and returns the change notifications among them.
    pub async fn refresh_peers(&self) -> Result<Vec<Versioned<ServiceName>>, Diagnostic> {
        let stored_items = COORDINATION_ITEMS.list_items(&self.cx, &self.cluster).await?;
        let (now, mut previous_peers) = (self.cx.now(), self.snapshot.take().peers);
        let mut snapshot = PeerSnapshot { is_loaded: true, ..PeerSnapshot::default() };
        let mut notifications = Vec::new();
        for Versioned { value: coordination_item, version } in
            stored_items.iter().filter_map(|item| self.decode_item(item))
        {
            match coordination_item {
                CoordinationItem::Heartbeat(own_heartbeat)
                    if self.lease.is_held_by(&own_heartbeat.process) => {}
                CoordinationItem::Heartbeat(heartbeat) => {
                    let Heartbeat { is_controller, max_format, written_at, .. } = heartbeat;
                    let peer = match previous_peers.remove(&heartbeat.process) {
                        Some(peer) if peer.version == version => peer,
                        previous_peer => Peer {
                            is_controller,
                            has_renewed: previous_peer.is_some(),
                            max_format,
                            written_at,
                            version,
                            observed_at: now,
                        },
                    };
                    if peer.is_live(now) {
                        let statuses = heartbeat.active_services.into_iter();
                        let statuses_by_name =
                            statuses.map(|status| (status.key.name.clone(), status));
                        snapshot.reported_statuses.extend(statuses_by_name);
                    }
                    snapshot.peers.insert(heartbeat.process, peer);
                }
                CoordinationItem::Leader(leader_id) => {
                    snapshot.leader = Some(Versioned { value: leader_id, version })
                }
                CoordinationItem::RecordChanged(name) => {
                    notifications.push(Versioned { value: name.into(), version })
                }
            }
        }
        self.snapshot.replace(snapshot);
        Ok(notifications)
    }

    /// A corrupt `item` must not block the cluster, so its value is derived from its ID.
    fn decode_item(&self, item: &Item) -> Option<Versioned<CoordinationItem>> {
        decode_item(item).map(Some).unwrap_or_else(|error| {
            let name = COORDINATION_ITEMS.get_item_name(item);
            let coordination_item = CoordinationItem::from_name(name, self.cx.now());
            if coordination_item.is_none() {
                let hint = format!("coordination item {name} is ignored, and can be deleted");
                let warning = error.with_hint(hint);
                self.cx.emit_warning_once(None, warning);
            }
            Some(Versioned { value: coordination_item?, version: item.version })
        })
    }

    /// Deletes the heartbeats that had expired at `requested_at`, the start of the last refresh.
    pub async fn delete_expired_leases(&self, requested_at: Time) {
        let expired_leases = (self.snapshot.borrow().peers.iter())
            .filter(|(_, peer)| peer.is_expired(requested_at))
            .map(|(process_id, peer)| (process_id.clone(), peer.version))
            .collect_vec();
        for (process_id, version) in expired_leases {
            let name = CoordinationItem::format_heartbeat_name(&process_id);
            let delete_future =
                COORDINATION_ITEMS.delete_item(&self.cx, &self.cluster, &name, version);
            if delete_future.await == Ok(true) {
                self.snapshot.borrow_mut().peers.remove(&process_id);
            }
        }
    }

    /// Whether a controller, or the process `owner`, is confirmed live. Polls until such a peer
    /// renews its lease, for at most `LEASE_WRITE_WINDOW`.
    pub async fn has_confirmed_owner(&self, owner: Option<&ProcessId>) -> Result<bool, Diagnostic> {
        let deadline = self.cx.now() + timing::LEASE_WRITE_WINDOW;
        loop {
            self.refresh_peers().await?;
            let has_renewed = (self.snapshot.borrow().peers.iter())
                .filter(|(process_id, peer)| peer.is_controller || Some(*process_id) == owner)
                .map(|(_, peer)| peer.has_renewed)
                .max();
            if has_renewed != Some(false) || self.cx.now() >= deadline {
                return Ok(has_renewed == Some(true));
            }
            self.cx.sleep(timing::MIN_POLL_INTERVAL).await;
        }
    }

    /// Whether `refresh_peers` has succeeded at least once.
    pub fn is_loaded(&self) -> bool {
        self.snapshot.borrow().is_loaded
    }

    pub fn has_peers(&self) -> bool {
        !self.snapshot.borrow().peers.is_empty()
    }

    /// A controller whose heartbeat item exists, whatever its age.
    pub fn find_controller(&self) -> Option<ProcessId> {
        self.find_peer(|peer| peer.is_controller)
    }

    /// Whether a controller's heartbeat is recent. This is advisory: the controller may have
    /// exited.
    pub fn has_recent_controller_heartbeat(&self) -> bool {
        self.find_peer(|peer| peer.is_controller && peer.is_live(self.cx.now())).is_some()
    }

    /// A live controller that cannot read items of `format`.
    pub fn find_outdated_controller(&self, format: u32) -> Option<ProcessId> {
        let now = self.cx.now();
        self.find_peer(|peer| peer.is_controller && peer.is_live(now) && peer.max_format < format)
    }

    fn find_peer(&self, predicate: impl Fn(&Peer) -> bool) -> Option<ProcessId> {
        let peers = &self.snapshot.borrow().peers;
        peers.iter().find(|(_, peer)| predicate(peer)).map(|(process_id, _)| process_id.clone())
    }

    pub fn get_leader(&self) -> Option<Versioned<ProcessId>> {
        self.snapshot.borrow().leader.clone()
    }

    /// Caches the `leader` item that this process has just written.
    pub fn set_leader(&self, leader: Versioned<ProcessId>) {
        self.snapshot.borrow_mut().leader = Some(leader);
    }

    /// Whether the leader item names a peer whose heartbeat exists.
    pub fn is_peer_leader(&self) -> bool {
        let PeerSnapshot { leader, peers, .. } = &*self.snapshot.borrow();
        leader.as_ref().is_some_and(|leader| peers.contains_key(&leader.value))
    }

    pub fn find_reported_status(&self, name: &ServiceName) -> Option<ServiceStatus> {
        self.snapshot.borrow().reported_statuses.get(name).cloned()
    }

    pub fn has_reported_statuses(&self) -> bool {
        !self.snapshot.borrow().reported_statuses.is_empty()
    }
}
