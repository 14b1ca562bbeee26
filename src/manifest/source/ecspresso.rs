//! Detects calls of ecspresso's template functions in Go template actions.

/// The ecspresso functions that other common Go template tools, such as consul-template, do not
/// define.
const FUNCTIONS: [&str; 6] =
    ["cfn_export", "cfn_output", "json_escape", "must_env", "secretsmanager_arn", "ssm"];

#[derive(Clone, Copy, PartialEq)]
enum TemplateToken<'a> {
    Identifier(&'a str),
    /// A string in backticks.
    RawString,
    /// Any other start of an argument: a quoted string, a number, a field, a variable or ` (`.
    Operand,
    Pipe,
    CloseParenthesis,
    Other,
}

/// Whether `action`, the text after a `{{`, calls a function of ecspresso before its `}}`.
pub fn has_function_call(action: &str) -> bool {
    let mut previous_tokens = [TemplateToken::Other; 2];
    let mut is_env_command = false;
    for token in split_tokens(action) {
        let is_call = match (previous_tokens, token) {
            ([TemplateToken::RawString, TemplateToken::Pipe], TemplateToken::Identifier("env")) => {
                true
            }
            ([_, TemplateToken::Pipe], TemplateToken::Identifier(name)) => is_function(name),
            (_, TemplateToken::RawString) if is_env_command => true,
            // Without an argument, the name is more likely a Jinja or Mustache variable.
            (
                [_, TemplateToken::Identifier(name)],
                TemplateToken::RawString | TemplateToken::Operand,
            ) => is_function(name),
            _ => false,
        };
        if is_call {
            return true;
        }
        is_env_command = match token {
            TemplateToken::Identifier("env") => true,
            TemplateToken::Pipe | TemplateToken::CloseParenthesis => false,
            _ => is_env_command,
        };
        previous_tokens = [previous_tokens[1], token];
    }
    false
}

/// ecspresso's `func_prefix` setting adds a prefix to the name of a plugin's function.
fn is_function(name: &str) -> bool {
    let is_prefixed =
        |function| name.strip_suffix(function).is_some_and(|prefix| prefix.ends_with('_'));
    name.ends_with("tfstate")
        || name.ends_with("tfstatef")
        || FUNCTIONS.into_iter().any(|function| name == function || is_prefixed(function))
}

fn split_tokens(mut remaining_text: &str) -> impl Iterator<Item = TemplateToken<'_>> {
    std::iter::from_fn(move || {
        let text = remaining_text.trim_start();
        let is_after_space = text.len() < remaining_text.len();
        let mut characters = text.chars();
        let first_character = characters.next().filter(|_| !text.starts_with("}}"))?;
        let tail = characters.as_str();
        let text_after_word = tail.trim_start_matches(|character: char| {
            character.is_alphanumeric() || "_.".contains(character)
        });
        let token;
        (token, remaining_text) = match first_character {
            '`' => (TemplateToken::RawString, skip_through_terminator(tail, "`")),
            '"' | '\'' => (TemplateToken::Operand, skip_quoted_string(tail, first_character)),
            '/' if tail.starts_with('*') => {
                (TemplateToken::Other, skip_through_terminator(tail, "*/"))
            }
            '|' => (TemplateToken::Pipe, tail),
            '(' if is_after_space => (TemplateToken::Operand, tail),
            ')' => (TemplateToken::CloseParenthesis, tail),
            '.' | '$' | '0'..='9' => (TemplateToken::Operand, text_after_word),
            _ if first_character.is_alphabetic() || first_character == '_' => {
                (TemplateToken::Identifier(text.strip_suffix(text_after_word)?), text_after_word)
            }
            _ => (TemplateToken::Other, tail),
        };
        Some(token)
    })
}

fn skip_through_terminator<'a>(text: &'a str, terminator: &str) -> &'a str {
    text.split_once(terminator).map_or("", |(_, remaining_text)| remaining_text)
}

fn skip_quoted_string(text: &str, quote: char) -> &str {
    let mut characters = text.chars();
    while let Some(character) = characters.next().filter(|character| *character != quote) {
        if character == '\\' {
            characters.next();
        }
    }
    characters.as_str()
}
