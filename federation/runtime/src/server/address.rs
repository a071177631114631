//! Where to listen, written as Go programs take it.

use std::{
    fmt, io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    str::FromStr,
};

use tokio::net::TcpListener;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Off,
    /// A port on every interface.
    Everywhere(u16),
    At(SocketAddr),
}

impl Address {
    pub async fn bind(self) -> io::Result<Option<TcpListener>> {
        let listener = match self {
            Self::Off => return Ok(None),
            Self::At(address) => TcpListener::bind(address).await?,
            // An IPv6 socket takes IPv4 too, but not every kernel offers one.
            Self::Everywhere(port) => match TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => {
                    TcpListener::bind((Ipv4Addr::UNSPECIFIED, port)).await?
                }
                bound => bound?,
            },
        };
        Ok(Some(listener))
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = match text.split_once(':') {
            None => matches!(text, "" | "0" | "off").then_some(Self::Off),
            Some(("", port)) => port.parse().ok().map(Self::Everywhere),
            Some(("localhost", port)) => port.parse().ok().map(|port| Self::At((Ipv4Addr::LOCALHOST, port).into())),
            Some(_) => text.parse().ok().map(Self::At),
        };
        parsed.ok_or("give :PORT for every interface, IP:PORT for one, or off")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => formatter.write_str("off"),
            Self::Everywhere(port) => write!(formatter, ":{port}"),
            Self::At(address) => address.fmt(formatter),
        }
    }
}

impl serde::Serialize for Address {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_go_writes_them() {
        let cases = [
            (":8080", Some(":8080")),
            ("127.0.0.1:0", Some("127.0.0.1:0")),
            ("localhost:80", Some("127.0.0.1:80")),
            ("[::1]:80", Some("[::1]:80")),
            ("0", Some("off")),
            ("", Some("off")),
            ("off", Some("off")),
            ("8080", None),
            (":65536", None),
            ("::1", None),
            ("example.com:80", None),
            ("http://127.0.0.1:80", None),
        ];
        for (text, expected) in cases {
            assert_eq!(text.parse::<Address>().ok().map(|address| address.to_string()).as_deref(), expected, "{text}");
        }
    }
}
