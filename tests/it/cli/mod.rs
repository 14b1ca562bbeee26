//! End-to-end tests of the compiled binary.

#[cfg(unix)]
mod controller;
#[cfg(unix)]
mod docs;
mod examples;
mod html_report;
mod offline;
mod operate;
mod prune;
mod release;
#[cfg(feature = "aws")]
mod sdk;
mod secrets;
mod shell;
mod usage;
#[cfg(not(feature = "aws"))]
mod without_sdk;
