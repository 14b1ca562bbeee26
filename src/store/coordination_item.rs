//! The small items through which the processes of a cluster coordinate.

use super::format::MAX_FORMAT;
use crate::model::{ProcessId, ServiceStatus, Time};

#[derive(Clone, Debug, PartialEq)]
pub enum CoordinationItem {
    Heartbeat(Heartbeat),
    /// The controller that reconciles the cluster's services.
    Leader(ProcessId),
    /// The record of the named service has changed. With this item, an owner need not poll every
    /// record.
    RecordChanged(String),
}

/// The lease of one writing process in one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Heartbeat {
    pub process: ProcessId,
    pub is_controller: bool,
    /// The highest item format that the process reads.
    pub max_format: u32,
    pub written_at: Time,
    /// The status of each service that the process owns and that is not in a steady state.
    pub active_services: Vec<ServiceStatus>,
}

impl CoordinationItem {
    /// The item's ID, without the repository prefix.
    pub fn format_name(&self) -> String {
        match self {
            CoordinationItem::Heartbeat(heartbeat) => {
                CoordinationItem::format_heartbeat_name(&heartbeat.process)
            }
            CoordinationItem::Leader(_) => "leader".to_owned(),
            CoordinationItem::RecordChanged(service) => format!("changed#{service}"),
        }
    }

    /// The fallback for an item whose body cannot be decoded, derived from its `name`. A heartbeat
    /// counts as a live process until it expires, and a leader item names no process.
    pub fn from_name(name: &str, now: Time) -> Option<CoordinationItem> {
        match name.split_once('#') {
            Some(("process", process)) => Some(CoordinationItem::Heartbeat(Heartbeat {
                process: process.into(),
                is_controller: process.starts_with("controller-"),
                max_format: MAX_FORMAT,
                written_at: now,
                active_services: Vec::new(),
            })),
            Some(("changed", service)) => Some(CoordinationItem::RecordChanged(service.to_owned())),
            _ => (name == "leader").then(|| CoordinationItem::Leader(ProcessId::default())),
        }
    }

    pub fn format_heartbeat_name(process: &ProcessId) -> String {
        format!("process#{process}")
    }
}
