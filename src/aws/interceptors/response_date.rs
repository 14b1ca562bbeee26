//! Captures the `Date` header of AWS's responses.

use std::cell::Cell;

use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::BeforeDeserializationInterceptorContextRef;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use aws_smithy_types::date_time::{DateTime, Format};

use crate::aws::convert::to_time;
use crate::model::Time;

tokio::task_local! {
    static LAST_DATE: Cell<Option<Time>>;
}

/// Returns the output of `call`, and the `Date` header of the last response that it received.
pub async fn capture_date<T>(call: impl Future<Output = T>) -> (T, Option<Time>) {
    LAST_DATE.scope(Cell::new(None), async { (call.await, LAST_DATE.with(Cell::get)) }).await
}

#[derive(Debug)]
pub struct DateInterceptor;

impl Intercept for DateInterceptor {
    fn name(&self) -> &'static str {
        "DateInterceptor"
    }

    fn read_after_transmit(
        &self,
        context: &BeforeDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let header = context.response().headers().get("date");
        let date = header.and_then(|header| DateTime::from_str(header, Format::HttpDate).ok());
        // `try_with` fails only outside `capture_date`, where no caller reads the date.
        let _ = LAST_DATE.try_with(|last_date| last_date.set(date.as_ref().map(to_time)));
        Ok(())
    }
}
