//! The names and labels of the demo's clusters.

pub const HOST: &str = "host";
/// Each member's name, and its labels `region` and `env`.
pub const MEMBERS: [(&str, &str, &str); 3] =
    [("member1", "europe", "staging"), ("member2", "europe", "prod"), ("member3", "asia", "prod")];
pub const PULL_MEMBER: &str = MEMBERS[2].0;
