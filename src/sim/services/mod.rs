//! The simulated AWS services. Each request implements `HandleRequest` in the module of its
//! service.

pub mod application_autoscaling;
pub mod cloud_map;
pub mod cloudtrail;
pub mod cloudwatch;
pub mod cloudwatch_logs;
pub mod dynamodb;
pub mod ec2;
pub mod ecr;
pub mod ecs;
pub mod elb;
pub mod handler;
pub mod service_quotas;
pub mod sns;
pub mod sts;
