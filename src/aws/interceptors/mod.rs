//! SDK interceptors, for the parts of a request or a response that the SDK's types do not expose.

mod raw_json;
mod response_date;
mod xml_envelope;

pub use raw_json::{RawRequestBody, RawResponseBody};
pub use response_date::{DateInterceptor, capture_date};
pub use xml_envelope::RequireEnvelope;
