//! The table of every AWS action that nodegate uses. The calls, the rate limiter and `iam-policy`
//! all take their actions from it.

use crate::model::Direction;

/// A token bucket: `size` is the largest burst of calls, and `refill` the sustained calls per
/// second.
#[derive(Clone, Copy, Debug)]
pub(super) struct Bucket {
    pub size: f64,
    pub refill: f64,
}

const fn bucket(size: f64, refill: f64) -> Bucket {
    Bucket { size, refill }
}

// These are EC2's published limits. Each action has its own bucket in each account and region.
const EC2_READ: Bucket = bucket(100.0, 20.0);
const EC2_WRITE: Bucket = bucket(50.0, 5.0);
const EC2_INTERFACE: Bucket = bucket(100.0, 5.0);
const EC2_TAG: Bucket = bucket(100.0, 10.0);
/// EKS, SQS and STS publish no bucket. This one is enough to describe 1,000 node groups in two
/// seconds. If the service allows less, it throttles the calls and they back off.
const UNPUBLISHED: Bucket = bucket(200.0, 400.0);
// These are the published limits of AWS Organizations, for each calling account.
const ORG_ROOTS: Bucket = bucket(2.0, 1.0);
const ORG_CHILDREN: Bucket = bucket(8.0, 5.0);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Effect {
    Read,
    Write,
}

macro_rules! table {
    ($($service:ident $name:ident $effect:ident $bucket:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Api { $($name,)* }

        impl Api {
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            /// Its name in IAM, such as `ec2:DescribeSecurityGroups`.
            pub fn action(self) -> &'static str {
                match self {
                    $(Self::$name => concat!(stringify!($service), ":", stringify!($name)),)*
                }
            }

            pub fn is_write(self) -> bool {
                match self { $(Self::$name => Effect::$effect == Effect::Write,)* }
            }

            pub(super) fn bucket(self) -> Bucket {
                match self { $(Self::$name => $bucket,)* }
            }
        }
    };
}

table! {
    eks ListClusters Read UNPUBLISHED,
    eks DescribeCluster Read UNPUBLISHED,
    eks ListNodegroups Read UNPUBLISHED,
    eks DescribeNodegroup Read UNPUBLISHED,

    ec2 DescribeLaunchTemplateVersions Read EC2_READ,
    ec2 DescribeSecurityGroups Read EC2_READ,
    ec2 DescribeSecurityGroupRules Read EC2_READ,
    ec2 DescribeManagedPrefixLists Read EC2_READ,
    ec2 GetManagedPrefixListEntries Read EC2_READ,
    ec2 DescribeNetworkInterfaces Read EC2_READ,
    ec2 DescribeInstances Read EC2_READ,

    ec2 AuthorizeSecurityGroupIngress Write EC2_WRITE,
    ec2 AuthorizeSecurityGroupEgress Write EC2_WRITE,
    ec2 RevokeSecurityGroupIngress Write EC2_WRITE,
    ec2 RevokeSecurityGroupEgress Write EC2_WRITE,
    ec2 UpdateSecurityGroupRuleDescriptionsIngress Write EC2_WRITE,
    ec2 UpdateSecurityGroupRuleDescriptionsEgress Write EC2_WRITE,
    ec2 CreateTags Write EC2_TAG,
    ec2 DeleteTags Write EC2_TAG,
    ec2 CreateSecurityGroup Write EC2_WRITE,
    ec2 DeleteSecurityGroup Write EC2_WRITE,
    ec2 ModifyNetworkInterfaceAttribute Write EC2_INTERFACE,

    sqs ReceiveMessage Read UNPUBLISHED,
    sqs DeleteMessage Write UNPUBLISHED,

    sts GetCallerIdentity Read UNPUBLISHED,
    sts AssumeRole Read UNPUBLISHED,

    organizations ListRoots Read ORG_ROOTS,
    organizations ListOrganizationalUnitsForParent Read ORG_CHILDREN,
    organizations ListAccountsForParent Read ORG_CHILDREN,
}

impl Api {
    pub fn authorize(direction: Direction) -> Self {
        match direction {
            Direction::Ingress => Self::AuthorizeSecurityGroupIngress,
            Direction::Egress => Self::AuthorizeSecurityGroupEgress,
        }
    }

    pub fn revoke(direction: Direction) -> Self {
        match direction {
            Direction::Ingress => Self::RevokeSecurityGroupIngress,
            Direction::Egress => Self::RevokeSecurityGroupEgress,
        }
    }

    pub fn set_descriptions(direction: Direction) -> Self {
        match direction {
            Direction::Ingress => Self::UpdateSecurityGroupRuleDescriptionsIngress,
            Direction::Egress => Self::UpdateSecurityGroupRuleDescriptionsEgress,
        }
    }
}
