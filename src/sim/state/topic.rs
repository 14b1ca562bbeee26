//! An SNS topic.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::model::Time;
use crate::model::api::SnsMessage;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Topic {
    pub messages: VecDeque<(Time, SnsMessage)>,
}
