//! Configures `tracing` from `-v` and `RUST_LOG`.

use tracing_subscriber::filter::{Directive, LevelFilter, Targets};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use super::app::App;
use super::usage::is_safe_to_print;
use crate::model::Diagnostic;
use crate::report::OutputFormat;

/// Rejects an invalid `RUST_LOG` directive that needs escaping, because tracing-subscriber would
/// print it to stderr unescaped.
pub fn check_log_filter() -> Result<(), Diagnostic> {
    let directives = std::env::var("RUST_LOG").unwrap_or_default();
    for directive in directives.split(',') {
        if let Err(error) = directive.parse::<Directive>()
            && !is_safe_to_print(&format!("`{directive}`: {error}"))
        {
            let message = format!("RUST_LOG has the invalid directive {directive:?}");
            return Err(Diagnostic::from_invalid_input(message)
                .with_hint("use LEVEL or TARGET=LEVEL, such as ecs_roll=debug"));
        }
    }
    Ok(())
}

/// The default level is `warn`, or `info` if `is_controller`, because the log is its only output.
pub fn init_logging(app: &App, is_controller: bool) {
    let default_directives = match app.global_flags.verbose {
        0 if is_controller => "warn,ecs_roll=info",
        0 => "warn",
        1 => "warn,ecs_roll=debug",
        2 => "warn,ecs_roll=trace",
        _ => "trace",
    };
    let env_directives = std::env::var("RUST_LOG").unwrap_or_default();
    let filter = EnvFilter::builder().parse_lossy(format!("{default_directives},{env_directives}"));
    let layer = fmt::layer().with_writer(app.console.clone()).with_ansi(false);
    let layer = layer.with_target(app.global_flags.verbose > 0);
    let layer = match app.console.format {
        OutputFormat::Text => layer.boxed(),
        OutputFormat::Json => layer.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry().with(filter).with(build_sdk_log_filter()).with(layer).init();
}

/// Caps the SDK and its HTTP stack at `ERROR`, regardless of `RUST_LOG`. At more verbose levels
/// they log whole requests and responses, which may contain secrets.
fn build_sdk_log_filter() -> Targets {
    let target_prefixes = ["aws_", "hyper", "h2", "rustls"];
    Targets::new()
        .with_default(LevelFilter::TRACE)
        .with_targets(target_prefixes.map(|prefix| (prefix, LevelFilter::ERROR)))
}
