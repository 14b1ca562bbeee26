//! Requests to Amazon EC2.

use crate::model::SubnetId;

/// Maximum number of IDs in one EC2 filter. With a filter, EC2 omits an unknown ID from the
/// response instead of failing the call.
pub const MAX_EC2_FILTER_VALUES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct DescribeSubnets {
    pub ids: Vec<SubnetId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DescribeSecurityGroups {
    pub ids: Vec<String>,
}

/// Lists the Availability Zone of each network interface in the Region.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeNetworkInterfaces {
    pub page_token: Option<String>,
}

/// Counts the Region's Elastic IPs.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeAddresses;

/// Maps EC2 instance IDs to their private IPv4 addresses.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeInstances {
    pub ids: Vec<String>,
}

/// Maps each of up to 100 instance `types` to its maximum number of network interfaces.
#[derive(Clone, Debug, PartialEq)]
pub struct DescribeInstanceTypes {
    pub types: Vec<String>,
}
