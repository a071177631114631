//! Parsers for Kubernetes names. The error of each tells the user what to type instead.

use federation_crds::core::Scope;

pub fn scope_name(text: &str) -> Result<Scope, &'static str> {
    let known = [Scope::Cluster, Scope::Namespaced];
    known.into_iter().find(|scope| scope.to_string().eq_ignore_ascii_case(text)).ok_or("use Cluster or Namespaced")
}

/// Parses an API group that a CRD may have, which must contain a dot.
pub fn dotted_group(text: &str) -> Result<String, &'static str> {
    dns_subdomain(text).ok().filter(|group| group.contains('.')).ok_or("use a domain name such as types.example.com")
}

pub fn dns_label(text: &str) -> Result<String, &'static str> {
    (text.len() <= 63 && is_label(text))
        .then(|| text.to_owned())
        .ok_or("use at most 63 lower-case letters, digits and '-', with a letter or digit at each end")
}

pub fn dns_subdomain(text: &str) -> Result<String, &'static str> {
    (text.len() <= 253 && text.split('.').all(is_label))
        .then(|| text.to_owned())
        .ok_or("use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end")
}

fn is_label(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !text.is_empty() && !text.starts_with('-') && !text.ends_with('-') && text.bytes().all(allowed)
}
