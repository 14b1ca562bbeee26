//! The offset from the host's clock to AWS's, measured with the `Date` header of responses.
//!
//! Processes compare stored timestamps with each other's and with AWS's, so every process uses AWS's
//! clock. The offset is stepped once, before any timer is set, and only slewed after that.

use std::time::Duration;

use crate::model::{Time, seconds};

/// The `Date` header is truncated to whole seconds.
const DATE_RESOLUTION: Duration = seconds(1);
/// A smaller error is not slewed, so that rounding never moves the clock.
const SLEW_THRESHOLD_MICROS: i64 = 2_000_000;
/// The maximum slew rate is `1 / SLEW_DIVISOR`, which is twice the maximum drift that NTP allows.
const SLEW_DIVISOR: u32 = 1000;
/// Caps the interval since the previous sample, which bounds the size of one adjustment.
const MAX_SLEW_INTERVAL: Duration = seconds(10);

/// One response's `Date` header, and the times of its round trip on the process's clock.
#[derive(Clone, Copy, Debug)]
pub struct DateSample {
    pub sent_at: Time,
    pub received_at: Time,
    pub date: Time,
}

impl DateSample {
    /// Returns the microseconds to add to the process's clock, or 0 if the sample is consistent with it.
    fn compute_error(self) -> i64 {
        if self.date <= self.received_at && self.sent_at < self.date + DATE_RESOLUTION {
            return 0;
        }
        let estimated_aws_time = self.date + DATE_RESOLUTION / 2;
        estimated_aws_time
            .as_micros()
            .checked_signed_diff(self.received_at.as_micros())
            .unwrap_or(0)
    }
}

#[derive(Default)]
pub struct ClockOffset {
    offset_micros: i64,
    is_synchronized: bool,
    last_sample: Option<DateSample>,
}

impl ClockOffset {
    pub fn to_aws_time(&self, host_time: Time) -> Time {
        host_time.add_micros(self.offset_micros)
    }

    pub fn to_host_time(&self, aws_time: Time) -> Time {
        aws_time.add_micros(self.offset_micros.saturating_neg())
    }

    /// Slews the offset towards `sample`, once the clock has been stepped.
    pub fn record_sample(&mut self, sample: DateSample) {
        let previous_sample = self.last_sample.replace(sample).filter(|_| self.is_synchronized);
        let error_micros = sample.compute_error();
        if let Some(previous_sample) =
            previous_sample.filter(|_| error_micros.abs() > SLEW_THRESHOLD_MICROS)
        {
            let interval =
                (sample.received_at - previous_sample.received_at).min(MAX_SLEW_INTERVAL);
            self.offset_micros +=
                error_micros.signum() * (interval / SLEW_DIVISOR).as_micros() as i64;
        }
    }

    /// Corrects the whole error of the last sample, and returns the correction in microseconds.
    pub fn apply_correction(&mut self) -> i64 {
        let error_micros = self.last_sample.take().map_or(0, DateSample::compute_error);
        self.offset_micros = self.offset_micros.saturating_add(error_micros);
        self.is_synchronized = true;
        error_micros
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Time = Time::from_micros(1_800_000_000_300_000);

    /// Records a response sent at `aws_time` to a host whose clock is `skew_micros` ahead.
    fn record_response(offset: &mut ClockOffset, aws_time: Time, skew_micros: i64) {
        let now = offset.to_aws_time(aws_time.add_micros(skew_micros));
        let latency = Duration::from_millis(20);
        let date = Time::from_micros(aws_time.as_micros() / 1_000_000 * 1_000_000);
        offset.record_sample(DateSample {
            sent_at: now - latency,
            received_at: now + latency,
            date,
        });
    }

    fn measure_error(offset: &ClockOffset, aws_time: Time, skew_micros: i64) -> u64 {
        offset
            .to_aws_time(aws_time.add_micros(skew_micros))
            .as_micros()
            .abs_diff(aws_time.as_micros())
    }

    #[test]
    fn leaves_correct_clock_unchanged() {
        let mut offset = ClockOffset::default();
        record_response(&mut offset, START, 0);
        assert_eq!(offset.apply_correction(), 0);
    }

    #[test]
    fn steps_skewed_clock_to_within_one_second() {
        for skew_micros in [-280_000_000, -1_500_000, 1_500_000, 280_000_000] {
            let mut offset = ClockOffset::default();
            record_response(&mut offset, START, skew_micros);
            offset.apply_correction();
            assert!(measure_error(&offset, START, skew_micros) < 1_000_000, "{skew_micros}");
        }
    }

    #[test]
    fn bounds_error_of_clock_that_drifts_for_a_day() {
        for parts_per_million in [-500, 500] {
            let mut offset = ClockOffset::default();
            offset.apply_correction();
            for elapsed_seconds in 0..86_400 {
                let (now, drift_micros) = (
                    START + seconds(elapsed_seconds),
                    i64::from(elapsed_seconds) * parts_per_million,
                );
                record_response(&mut offset, now, drift_micros);
                assert!(measure_error(&offset, now, drift_micros) < 3_000_000);
            }
        }
    }

    #[test]
    fn limits_effect_of_one_wrong_date_header() {
        let mut offset = ClockOffset::default();
        offset.apply_correction();
        record_response(&mut offset, START, 0);
        let now = START + seconds(3600);
        offset.record_sample(DateSample { sent_at: now, received_at: now, date: Time::EPOCH });
        assert_eq!(measure_error(&offset, now, 0), 10_000);
    }
}
