//! The SDK adapter: sends a `Call` to AWS and returns a `Reply` or an `ApiError`.
//!
//! Each AWS service has one file, which implements `SendRequest` for its requests. No SDK type is
//! visible outside this module.

// One file for each AWS service.
mod autoscaling;
mod cloudmap;
mod cloudtrail;
mod cloudwatch;
mod dynamodb;
mod ec2;
mod ecr;
mod ecs;
mod elb;
mod logs;
mod quotas;
mod sns;
mod sts;

// Shared by all services.
mod client;
mod convert;
mod credentials;
mod error;
mod error_chain;
mod error_codes;
mod interceptors;
mod redaction;
mod sdk_clients;
mod send_request;
mod settings;

pub use self::client::AwsClient;
pub use self::interceptors::capture_date;
