//! Validates the XML envelope of a response that has no members.

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::AfterDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;

/// Fails a 2xx response whose body is not a `root_element` document. The SDK does not parse the
/// body of an operation without output members, so it accepts any 2xx response as a success.
#[derive(Debug)]
pub struct RequireEnvelope {
    pub root_element: &'static str,
}

impl Intercept for RequireEnvelope {
    fn name(&self) -> &'static str {
        "RequireEnvelope"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let response = context.response();
        let body = String::from_utf8_lossy(response.body().bytes().unwrap_or_default());
        if response.status().is_success() && !has_root_element(&body, self.root_element) {
            return Err(format!("the response has no {} element", self.root_element).into());
        }
        Ok(())
    }
}

/// Returns whether `body`, after an optional XML declaration, starts and ends with the tags of `name`.
fn has_root_element(body: &str, name: &str) -> bool {
    let document = match body.split_once("?>") {
        Some((declaration, document)) if declaration.starts_with("<?xml") => document.trim(),
        _ => body.trim(),
    };
    let start_tag_name = document
        .split(|character: char| character == '>' || character.is_ascii_whitespace())
        .next();
    start_tag_name.and_then(|tag| tag.strip_prefix('<')) == Some(name)
        && document.ends_with(&format!("</{name}>"))
}
