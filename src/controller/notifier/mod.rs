//! Publishes rollout events to SNS topics in the background. A failure never delays or fails a
//! rollout.

mod message_v1;
mod publisher;

pub use publisher::Notifier;
