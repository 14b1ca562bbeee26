//! The stored result of a RunTask call.

use serde::{Deserialize, Serialize};

use crate::model::{RunTaskFailure, TaskId, Time};

/// The parameters and the result of the call that first used a `clientToken`.
#[derive(Clone, Serialize, Deserialize)]
pub struct IdempotencyRecord {
    #[serde(rename = "parameters")]
    pub parameters_hash: String,
    pub tasks: Vec<TaskId>,
    #[serde(rename = "refusals")]
    pub failures: Vec<RunTaskFailure>,
    pub expires_at: Time,
}
