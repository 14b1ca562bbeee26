//! The integration tests. They form one binary, because each binary would link the whole AWS SDK.

mod action;
#[cfg(feature = "aws")]
mod adapter;
mod architecture;
mod campaign;
mod cli;
mod crashes;
mod formats;

#[cfg(feature = "aws")]
mod moto;
mod operations;
mod performance;
mod scenarios;
#[cfg(feature = "aws")]
mod stub_server;
