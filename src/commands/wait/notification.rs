//! Notifies the owner of a service that its record has a new generation.

use std::rc::Rc;

use crate::controller::Controller;
use crate::model::{ServiceKey, timing};

/// While another process may own `key`, publishes change notifications until the owner's status
/// shows `generation`. Runs until it is cancelled.
pub async fn run_notification_loop(controller: &Rc<Controller>, key: &ServiceKey, generation: u64) {
    let mut poll_interval = timing::MIN_POLL_INTERVAL;
    loop {
        controller.wait_until_released(key).await;
        let is_generation_observed = controller
            .get_service_status(key)
            .is_some_and(|status| status.generation >= generation);
        if controller.has_live_peers(key) && !is_generation_observed {
            // The next iteration retries a failed notification.
            let _ = controller.publish_change_notification(key).await;
            poll_interval = timing::RECORD_POLL_INTERVAL / 2;
        }
        controller.cx.sleep(poll_interval).await;
        poll_interval = (poll_interval * 2).min(timing::RECORD_POLL_INTERVAL / 2);
    }
}
