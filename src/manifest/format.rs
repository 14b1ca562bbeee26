//! String formats of manifest fields, and their parsers.

use std::time::Duration;

use jiff::SignedDuration;

use crate::ecs_schema::parse_memory_mebibytes;
use crate::model::{CountOrPercent, Diagnostic, parse_cpu_units};

pub struct StringFormat {
    /// Follows "must be" in an error message.
    pub description: &'static str,
    pub is_valid: fn(&str) -> bool,
}

pub static NAME: StringFormat = StringFormat {
    description: "1 to 255 letters, digits, hyphens and underscores",
    is_valid: is_name,
};

pub static CLUSTER: StringFormat = StringFormat {
    description: "a cluster's name, not its ARN: 1 to 255 letters, digits, hyphens and underscores",
    is_valid: is_name,
};

pub static SERVICE: StringFormat = StringFormat {
    description: "a service's name, or cluster/name",
    is_valid: |text| text.splitn(2, '/').all(is_name),
};

pub static ARN: StringFormat = StringFormat {
    description: "one ARN, starting with `arn:`",
    is_valid: |text| text.starts_with("arn:") && is_single_token(text),
};

pub static ID: StringFormat =
    StringFormat { description: "one ID, with no spaces or commas", is_valid: is_single_token };

/// For fields in which `{{` is never valid, so that another tool's placeholder is detected.
pub static REFERENCE: StringFormat =
    StringFormat { description: "a name or an ARN", is_valid: |text| !text.contains("{{") };

pub static ALARM: StringFormat = StringFormat {
    description: "an alarm's name, not its ARN",
    is_valid: |text| (1..=255).contains(&text.chars().count()) && !text.starts_with("arn:"),
};

pub static CPU: StringFormat = StringFormat {
    description: "CPU units or vCPUs, such as 256 or \"0.25 vCPU\"",
    is_valid: |text| parse_cpu_units(text).is_some_and(|units| units > 0),
};

pub static MEMORY: StringFormat = StringFormat {
    description: "MiB or GB, such as 512 or \"2 GB\"",
    is_valid: |text| parse_memory_mebibytes(text).is_some_and(|mebibytes| mebibytes > 0),
};

pub static COUNT_OR_PERCENT: StringFormat = StringFormat {
    description: "a count or an integer percentage, such as 2 or 25%",
    is_valid: |text| parse_count_or_percent(text).is_some(),
};

pub static SHARE: StringFormat = StringFormat {
    description: "a percentage from 1% to 100%",
    is_valid: |text| matches!(parse_count_or_percent(text), Some(CountOrPercent::Percent(1..=100))),
};

pub static DURATION: StringFormat = StringFormat {
    description: "a duration, such as 30s, 5m or 1h30m",
    is_valid: |text| parse_duration(text).is_some(),
};

pub static ACCOUNT_ID: StringFormat = StringFormat {
    description: "a 12-digit account ID",
    is_valid: |text| text.len() == 12 && text.bytes().all(|byte| byte.is_ascii_digit()),
};

pub static REGION: StringFormat =
    StringFormat { description: "a Region's code, such as us-east-1", is_valid: is_region };

/// Whether `region` is lowercase words followed by a number. Any other Region gives a host name that
/// never resolves, which is indistinguishable from an outage.
fn is_region(region: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    region.rsplit_once('-').is_some_and(|(words, number)| {
        words.contains('-') && words.split('-').all(is_word) && number.parse::<u8>().is_ok()
    })
}

fn is_name(text: &str) -> bool {
    (1..=255).contains(&text.len())
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_".contains(character))
}

fn is_single_token(text: &str) -> bool {
    !text.is_empty()
        && !text.contains(|character: char| {
            character.is_whitespace() || character.is_control() || ",{$".contains(character)
        })
}

pub fn parse_count_or_percent(text: &str) -> Option<CountOrPercent> {
    match text.trim().strip_suffix('%') {
        Some(percent) => percent.trim().parse().ok().map(CountOrPercent::Percent),
        None => text.trim().parse().ok().map(CountOrPercent::Count),
    }
}

/// A number without a unit is in seconds, as in Argo Rollouts.
pub fn parse_duration(text: &str) -> Option<Duration> {
    match text.trim().parse::<u32>() {
        Ok(seconds) => Some(crate::model::seconds(seconds)),
        Err(_) => text.trim().parse::<SignedDuration>().ok()?.try_into().ok(),
    }
}

pub fn check_region(region: &str) -> Result<(), Diagnostic> {
    let message = match region {
        "" => "no AWS Region is set".to_owned(),
        _ if is_region(region) => return Ok(()),
        _ => format!("{region:?} is not an AWS Region"),
    };
    let hint =
        "pass --region us-east-1, set AWS_REGION, or set `spec.region` in the Account manifest";
    Err(Diagnostic::from_invalid_input(message).with_hint(hint))
}
