//! A CloudWatch alarm.

use serde::{Deserialize, Serialize};

use crate::model::{Alarm, ServiceKey};

#[derive(Clone, Serialize, Deserialize)]
pub struct SimAlarm {
    pub alarm: Alarm,
    /// Whether the alarm fires regardless of which tasks serve.
    pub is_forced: bool,
    /// The alarm fires while one of these services has a serving task whose image name contains
    /// `alarm`.
    #[serde(rename = "watches")]
    pub monitored_services: Vec<ServiceKey>,
}
