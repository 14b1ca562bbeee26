//! Sends and reads ECS's JSON unmodified. The SDK's types drop fields that are newer than the SDK.

use std::sync::{Arc, OnceLock};

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    AfterDeserializationInterceptorContextRef, BeforeTransmitInterceptorContextMut,
};
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::config_bag::ConfigBag;
use serde_json::Value;

use crate::aws::error::{SendError, SendResult};
use crate::model::Document;

/// Replaces the request body that the SDK serialized.
#[derive(Debug)]
pub struct RawRequestBody(Document);

impl RawRequestBody {
    /// Merges the non-null fields of the object `overrides` into a copy of `document`.
    pub fn new(document: &Document, overrides: Value) -> RawRequestBody {
        let mut body = document.clone();
        body.extend(
            Document::from_value(overrides).0.into_iter().filter(|(_, value)| !value.is_null()),
        );
        RawRequestBody(body)
    }
}

impl Intercept for RawRequestBody {
    fn name(&self) -> &'static str {
        "RawRequestBody"
    }

    /// The request is signed after this hook, so the signature covers the new body and its length.
    fn modify_before_retry_loop(
        &self,
        context: &mut BeforeTransmitInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = serde_json::to_vec(&self.0)?;
        let request = context.request_mut();
        request.headers_mut().insert("content-length", body.len().to_string());
        *request.body_mut() = SdkBody::from(body);
        Ok(())
    }
}

/// Captures the response body that the SDK deserialized.
#[derive(Clone, Debug, Default)]
pub struct RawResponseBody(Arc<OnceLock<Document>>);

impl RawResponseBody {
    pub fn get_document(&self) -> SendResult<&Document> {
        self.0.get().ok_or_else(|| SendError::from_missing_member("JSON object"))
    }
}

impl Intercept for RawResponseBody {
    fn name(&self) -> &'static str {
        "RawResponseBody"
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = context.response().body().bytes().unwrap_or_default();
        if let Ok(document) = serde_json::from_slice(body) {
            self.0.get_or_init(|| document);
        }
        Ok(())
    }
}
