//! Prints clap's errors. They quote the arguments, so those are escaped first.

use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue};

use crate::manifest::find_similar_name;
use crate::report::{Console, Line, OutputFormat};

/// Prints `error`, or the help or version text that it contains, and returns the exit code.
pub fn print_usage_error(mut error: clap::Error) -> ExitCode {
    remove_dissimilar_suggestions(&mut error);
    let is_every_argument_safe =
        std::env::args_os().all(|argument| is_safe_to_print(&argument.to_string_lossy()));
    if is_every_argument_safe || !error.use_stderr() {
        error.exit();
    }
    let escaped_context: Vec<_> = error
        .context()
        .filter(|(context_kind, _)| *context_kind != ContextKind::Usage)
        .map(|(context_kind, context_value)| (context_kind, escape_context_value(context_value)))
        .collect();
    for (context_kind, context_value) in escaped_context {
        error.insert(context_kind, context_value);
    }
    let message = error.render().to_string();
    Console::new(OutputFormat::Text).print_stderr_lines(message.lines().map(Line::from_plain));
    u8::try_from(error.exit_code()).map_or(ExitCode::FAILURE, ExitCode::from)
}

/// Whether `text` has no sequence that a terminal or a CI runner would interpret.
pub fn is_safe_to_print(text: &str) -> bool {
    escape_text(text) == text
}

fn escape_text(text: &str) -> String {
    Line::from_plain(text).to_string()
}

fn escape_context_value(value: &ContextValue) -> ContextValue {
    match value {
        ContextValue::String(text) => ContextValue::String(escape_text(text)),
        ContextValue::Strings(texts) => {
            ContextValue::Strings(texts.iter().map(|text| escape_text(text)).collect())
        }
        ContextValue::StyledStr(text) => {
            ContextValue::StyledStr(escape_text(&text.to_string()).into())
        }
        ContextValue::StyledStrs(texts) => ContextValue::StyledStrs(
            texts.iter().map(|text| escape_text(&text.to_string()).into()).collect(),
        ),
        _ => value.clone(),
    }
}

/// clap's similarity threshold accepts unrelated names, such as `history` for `destroy`.
fn remove_dissimilar_suggestions(error: &mut clap::Error) {
    for (input_kind, suggestion_kind) in [
        (ContextKind::InvalidSubcommand, ContextKind::SuggestedSubcommand),
        (ContextKind::InvalidArg, ContextKind::SuggestedArg),
        (ContextKind::InvalidValue, ContextKind::SuggestedValue),
    ] {
        let Some(input) = error.get(input_kind).map(ToString::to_string) else { continue };
        let suggested_names = match error.remove(suggestion_kind) {
            Some(ContextValue::String(name)) => vec![name],
            Some(ContextValue::Strings(names)) => names,
            _ => continue,
        };
        if let Some(name) = find_similar_name(&input, suggested_names.iter().map(String::as_str)) {
            error.insert(suggestion_kind, ContextValue::String(name.into()));
        }
    }
    // clap prints a blank line for an empty `Suggested` list.
    if matches!(error.get(ContextKind::Suggested), Some(ContextValue::StyledStrs(tips)) if tips.is_empty())
    {
        error.remove(ContextKind::Suggested);
    }
}
