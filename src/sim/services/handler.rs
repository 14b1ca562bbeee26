//! The trait that each AWS request implements in the simulator.

use crate::model::{Limit, Request, Time};
use crate::sim::response::ServiceResult;
use crate::sim::state::AccountState;

pub trait HandleRequest: Request {
    /// The token buckets from which every call takes one token. They are stated separately from the
    /// operation table, so that a wrong row there is detected.
    const RATE_LIMITS: &[Limit];

    /// Applies the request to `account`. An eventually consistent read returns the state at
    /// `as_of`.
    fn handle_request(
        &self,
        account: &mut AccountState,
        as_of: Time,
    ) -> ServiceResult<Self::Output>;
}
