//! Rejects template syntax that ecs-roll would deploy unevaluated, unless `$literal` precedes it.
//!
//! The marker is removed only before syntax that is rejected without it, so other strings are
//! unchanged. Reading removes one marker and writing adds one, so every string can be represented.

use std::borrow::Cow;

use super::ecspresso::has_function_call;
use crate::manifest::error::Error;

const MARKER: &str = "$literal";

/// Placeholders are replaced in a value, but not in a key.
#[derive(Clone, Copy, PartialEq)]
pub enum TextRole {
    Key,
    Value,
}

#[derive(Clone, Copy)]
enum RejectedSyntax {
    EcspressoCall,
    PlaceholderInKey,
}

/// Removes the markers from `text`. The error omits `text`, which may be a secret.
pub fn remove_markers(text: &str, role: TextRole) -> Result<Cow<'_, str>, Error> {
    let (mut unescaped_text, mut start_index) = (String::new(), 0);
    for (offset, syntax) in find_rejected_syntax(text, role) {
        unescaped_text +=
            text[start_index..offset].strip_suffix(MARKER).ok_or_else(|| build_error(syntax))?;
        start_index = offset;
    }
    Ok(if start_index == 0 { text.into() } else { (unescaped_text + &text[start_index..]).into() })
}

/// The inverse of `remove_markers`.
pub fn add_markers(text: &str, role: TextRole) -> String {
    let (mut escaped_text, mut start_index) = (String::new(), 0);
    for (offset, _) in find_rejected_syntax(text, role) {
        escaped_text.extend([&text[start_index..offset], MARKER]);
        start_index = offset;
    }
    escaped_text + &text[start_index..]
}

/// Yields byte offsets into `text`, in ascending order.
fn find_rejected_syntax(
    text: &str,
    role: TextRole,
) -> impl Iterator<Item = (usize, RejectedSyntax)> {
    text.match_indices("{{").filter_map(move |(offset, braces)| {
        let (preceding_text, action) =
            (&text[..offset], truncate_action(&text[offset + braces.len()..]));
        let Some(preceding_text) = preceding_text.strip_suffix('$') else {
            return has_function_call(action).then_some((offset, RejectedSyntax::EcspressoCall));
        };
        // In a value, `${{` starts a placeholder or its escape, which `split_segments` validates.
        if role == TextRole::Value || preceding_text.ends_with('$') {
            return None;
        }
        if ["env.", "values."].iter().any(|prefix| action.trim_start().starts_with(prefix)) {
            return Some((preceding_text.len(), RejectedSyntax::PlaceholderInKey));
        }
        has_function_call(action).then_some((preceding_text.len(), RejectedSyntax::EcspressoCall))
    })
}

/// Truncates `text` before the next `{{` and its escape prefixes, so that escaping does not change
/// the result.
fn truncate_action(text: &str) -> &str {
    let Some((mut action, _)) = text.split_once("{{") else { return text };
    while let Some(stripped_action) = action.strip_suffix(MARKER).or(action.strip_suffix('$')) {
        action = stripped_action;
    }
    action
}

fn build_error(syntax: RejectedSyntax) -> Error {
    match syntax {
        RejectedSyntax::EcspressoCall => Error::new(
            "this string calls an ecspresso template function, which ecs-roll does not evaluate",
        )
        .with_hint(
            "write ${{ env.NAME }}, or ${{ values.NAME }} with --values FILE\n\
                     to deploy the string unchanged, prefix it with $literal: $literal{{ … }}",
        ),
        RejectedSyntax::PlaceholderInKey => Error::new("a placeholder in a key is not replaced")
            .with_hint(
                "move the map to a --values file, and make one placeholder its whole value\n\
             to deploy the string unchanged, prefix it with $literal: $literal${{ … }}",
            ),
    }
}
