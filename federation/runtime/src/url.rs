//! The login that a URL may have before its host.

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::percent_decode_str;

/// A user and a password. It has no `Debug`, so that it cannot reach a log.
pub struct Login {
    pub user: String,
    pub password: String,
}

impl Login {
    /// The value of a header for HTTP's basic authentication.
    pub fn basic(&self) -> String {
        format!("Basic {}", STANDARD.encode(format!("{}:{}", self.user, self.password)))
    }
}

/// Returns the URL without its login, and the login with its escapes decoded.
pub fn split_login(url: &str) -> (String, Option<Login>) {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let Some((login, host)) = authority.rsplit_once('@') else { return (url.into(), None) };
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let [user, password] = [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
    (format!("{scheme}{host}{path}"), Some(Login { user, password }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_ends_at_the_last_at_sign_before_the_path() {
        for (url, bare, login) in [
            ("http://gate:3128", "http://gate:3128", None),
            ("http://me:p@s%2Fs:@gate:3128/", "http://gate:3128/", Some(("me", "p@s/s:"))),
            ("socks5://me@[::1]", "socks5://[::1]", Some(("me", ""))),
            ("me:secret@gate", "gate", Some(("me", "secret"))),
            ("https://gate/clusters/me@oslo", "https://gate/clusters/me@oslo", None),
        ] {
            let (found_bare, found) = split_login(url);
            let found = found.as_ref().map(|login| (login.user.as_str(), login.password.as_str()));
            assert_eq!((found_bare.as_str(), found), (bare, login));
        }
    }
}
