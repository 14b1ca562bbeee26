//! AWS calls as plain values: the operation table in `operations.rs`, and one file of request types
//! for each AWS service. The caller does the batching, and the paging of a [`PaginatedRequest`].

mod autoscaling;
mod cloudmap;
mod cloudtrail;
mod cloudwatch;
mod dynamodb;
mod ec2;
mod ecr;
mod ecs;
mod elb;
mod error;
mod iam_scope;
mod logs;
mod operation_spec;
mod operations;
mod page;
mod quotas;
mod sns;
mod sts;

pub use autoscaling::*;
pub use cloudmap::*;
pub use cloudtrail::*;
pub use cloudwatch::*;
pub use dynamodb::*;
pub use ec2::*;
pub use ecr::*;
pub use ecs::*;
pub use elb::*;
pub use error::{ApiError, ApiErrorKind, WriteOutcome};
pub use iam_scope::{IamGrant, IamResource, IamScope, ServiceFilter};
pub use logs::*;
pub use operation_spec::{AccessKind, OperationSpec};
pub(crate) use operations::dispatch_call;
pub use operations::{ApiOperation, Call, PaginatedRequest, Reply, Request};
pub use page::Page;
pub use quotas::*;
pub use sns::*;
pub use sts::*;
