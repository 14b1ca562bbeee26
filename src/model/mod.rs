//! The words that every other module speaks: plain values, with no I/O and no rollout rules.

pub mod api;
mod definition;
mod document;
mod ecs_service;
mod event;
mod fault;
mod ids;
mod image;
mod limit;
mod log_options;
mod outcome;
mod policy;
mod resource;
mod spec;
mod status;
mod task;
mod time;
pub mod timing;

pub use api::{ApiOperation, Call, Reply, Request};
pub use definition::*;
pub use document::*;
pub use ecs_service::*;
pub use event::*;
pub use fault::*;
pub use ids::*;
pub use image::*;
pub use limit::*;
pub use log_options::*;
pub use outcome::*;
pub use policy::*;
pub use resource::*;
pub use spec::*;
pub use status::*;
pub use task::*;
pub use time::*;
