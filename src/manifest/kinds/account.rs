//! Reads and validates the `Account` manifest.

use std::collections::BTreeMap;

use crate::manifest::error::{Error, ErrorCollector};
use crate::manifest::fields::ManifestKind;
use crate::manifest::format;
use crate::manifest::section::{Section, to_string_or_empty};
use crate::manifest::source::node::Node;
use crate::model::{AccountSpec, CountOrPercent, Limit, LimitValue};

pub fn read_account(document: &Node, errors: &mut ErrorCollector) -> AccountSpec {
    Section::from_node(document, "", &ManifestKind::Account.build_envelope_type(), errors);
    let Some(spec_node) = document.get("spec").filter(|spec| !spec.is_null()) else {
        return AccountSpec::default();
    };
    let mut spec =
        Section::from_node(spec_node, "spec", ManifestKind::Account.get_spec_type(), errors);
    // An `id` that expands to an empty string must not disable the account check.
    if spec_node.get("id").is_some() && !spec.has_value("id") {
        spec.reject_field("id", "is empty", "set the 12-digit account ID, or remove the field");
    }
    spec.reject_duplicates("notifications", |topic| to_string_or_empty(&topic["topicArn"]));
    let limits: BTreeMap<Limit, LimitValue> =
        serde_json::from_value(spec.get("limits").clone()).unwrap_or_default();
    for (limit, limit_value) in &limits {
        if let LimitValue::Rate(bucket) = limit_value
            && (bucket.burst < 1.0 || bucket.rate <= 0.0)
        {
            let location = &spec_node
                .get("limits")
                .and_then(|limits| limits.get(limit.get_name()))
                .unwrap_or(spec_node)
                .location;
            let error = Error::new(format!(
                "`spec.limits.{limit}` would block every call, with `burst` {} and `rate` {}",
                bucket.burst, bucket.rate
            ))
            .with_location(location);
            spec.errors
                .add_error(error.with_hint("`burst` must be at least 1, and `rate` above 0"));
        }
    }
    AccountSpec {
        id: spec.get("id").as_str().map(str::to_owned),
        region: spec.get("region").as_str().map(str::to_owned),
        rate_share_percent: match spec
            .get("share")
            .as_str()
            .and_then(format::parse_count_or_percent)
        {
            Some(CountOrPercent::Percent(percent)) => percent,
            _ => AccountSpec::default().rate_share_percent,
        },
        limits,
        topic_arns: spec
            .get_list("notifications")
            .iter()
            .map(|topic| to_string_or_empty(&topic["topicArn"]))
            .collect(),
    }
}
