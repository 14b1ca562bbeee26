//! A VPC in moto, with two subnets and a security group.

use aws_config::SdkConfig;

pub struct Network {
    pub vpc: String,
    pub subnets: Vec<String>,
    pub group: String,
}

pub async fn create_network(config: &SdkConfig) -> Network {
    let ec2 = aws_sdk_ec2::Client::new(config);
    let vpc = ec2.create_vpc().cidr_block("10.0.0.0/16").send().await.unwrap();
    let vpc = vpc.vpc.unwrap().vpc_id.unwrap();
    // moto cannot attach a network interface to a task unless the VPC has DNS hostnames enabled.
    let enabled_attribute =
        aws_sdk_ec2::types::AttributeBooleanValue::builder().value(true).build();
    ec2.modify_vpc_attribute()
        .vpc_id(&vpc)
        .enable_dns_hostnames(enabled_attribute)
        .send()
        .await
        .unwrap();
    let mut subnets = Vec::new();
    for (cidr_block, zone) in [("10.0.1.0/24", "us-east-1a"), ("10.0.2.0/24", "us-east-1b")] {
        let subnet =
            ec2.create_subnet().vpc_id(&vpc).cidr_block(cidr_block).availability_zone(zone);
        subnets.push(subnet.send().await.unwrap().subnet.unwrap().subnet_id.unwrap());
    }
    let group = ec2.create_security_group().vpc_id(&vpc).group_name("web").description("web");
    Network { group: group.send().await.unwrap().group_id.unwrap(), vpc, subnets }
}
