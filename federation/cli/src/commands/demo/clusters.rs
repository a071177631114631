//! The names and labels of the demo's clusters.

pub const HOST: &str = "host";
pub const MEMBERS: [DemoMember; 3] = [
    DemoMember { name: "member1", region: "europe", env: "staging" },
    DemoMember { name: "member2", region: "europe", env: "prod" },
    DemoMember { name: "member3", region: "asia", env: "prod" },
];
/// The member that is joined in pull mode, if the agent is installed.
pub const PULL_MEMBER: &str = MEMBERS[2].name;

/// The names of the host, and then of the members.
pub fn names() -> impl Iterator<Item = &'static str> {
    [HOST].into_iter().chain(MEMBERS.map(|member| member.name))
}

/// A member's name, and the values of its two labels.
pub struct DemoMember {
    pub name: &'static str,
    pub region: &'static str,
    pub env: &'static str,
}
