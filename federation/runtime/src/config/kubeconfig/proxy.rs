//! Chooses the proxy that the environment names for a server, by Go's rules.

use std::{env, net::IpAddr};

use anyhow::{Result, anyhow};
use http::Uri;
use ipnet::IpNet;

/// Returns the proxy of `HTTPS_PROXY` or `HTTP_PROXY`, unless the server is on loopback or in `NO_PROXY`.
pub fn proxy_from_environment(server: &Uri) -> Result<Option<Uri>> {
    choose(server, |name| env::var(name).ok())
}

fn choose(server: &Uri, lookup: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let variable = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&lookup).find(|it| !it.is_empty());
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let is_loopback = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    let exceptions = variable("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || exceptions.split(',').any(|entry| covers(entry.trim(), &host, port)) {
        return Ok(None);
    }
    let Some(proxy) = variable(name) else { return Ok(None) };
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    // The error leaves the value out, since it may hold a password.
    proxy.parse().map(Some).map_err(|_| anyhow!("the variable {name} is not a URL: correct it, or unset it"))
}

/// Whether one entry of `NO_PROXY` covers the host. An entry that makes no sense covers nothing.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, only)) if only.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    match (name, address) {
        ("", _) => false,
        ("*", _) => true,
        (_, Some(address)) => name.parse() == Ok(address),
        _ => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(domain) => host.ends_with(&format!(".{domain}")),
            None => host == name || host.ends_with(&format!(".{name}")),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let lookup =
            |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, value)| value.to_string());
        choose(&server.parse().unwrap(), lookup).unwrap().map(|proxy| proxy.to_string())
    }

    #[test]
    fn the_scheme_of_the_server_chooses_the_variable() {
        let variables = [("HTTPS_PROXY", ""), ("https_proxy", "secure:3128"), ("HTTP_PROXY", "socks5://plain")];
        assert_eq!(chosen("https://oslo.test", &variables).unwrap(), "http://secure:3128/");
        assert_eq!(chosen("http://oslo.test", &variables).unwrap(), "socks5://plain/");
        assert_eq!(chosen("https://oslo.test", &variables[2..]), None);
    }

    #[test]
    fn no_proxy_takes_names_domains_addresses_networks_and_ports() {
        for (server, exceptions, is_direct) in [
            ("localhost", "", true),
            ("[::1]", "", true),
            ("api.oslo.test", ", ,10.0.0.0/99,a:b:c,", false),
            ("api.oslo.test", "lima.test, OSLO.test,", true),
            ("api.oslo.test", "slo.test", false),
            ("api.oslo.test", "*.oslo.test", true),
            ("oslo.test", ".oslo.test", false),
            ("oslo.test", "*", true),
            ("oslo.test", "oslo.test:443", true),
            ("oslo.test:6443", "oslo.test:443", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "2.7,192.0.2.70", false),
            ("[2001:db8::7]", "2001:db8:0::7", true),
            ("[2001:db8::7]:6443", "[2001:db8::7]:6443", true),
        ] {
            let proxy = chosen(&format!("https://{server}"), &[("HTTPS_PROXY", "gate"), ("no_proxy", exceptions)]);
            assert_eq!(proxy.is_none(), is_direct, "{server} with {exceptions:?}");
        }
    }
}
