//! The read-only web page of the fleet: its server, the JSON that it is sent, and its files in `page`.

mod access;
mod files;
mod freshness;
mod grid;
mod pages;
mod routes;
mod site;
mod state;
mod suggestions;

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
};

use anyhow::{Context, Result};
use federation_runtime::{pki::random_token, server::serve_plain};
use tokio::net::TcpListener;

use self::{freshness::Freshness, site::Site, suggestions::Suggestions};
use crate::{
    args::{global::Global, names::dns_label},
    client::Client,
    fleet::{installation::Installation, live::Live, overview::Selection},
};

const USUAL_PORT: u16 = 8070;

#[derive(clap::Args, Default)]
pub struct DashboardOptions {
    /// The port on 127.0.0.1; 0 takes any free one [default: 8070, or any free one if that is taken]
    #[arg(short, long)]
    port: Option<u16>,
    /// Only this namespace [default: all]
    #[arg(short, long, value_parser = dns_label)]
    namespace: Option<String>,
}

/// A dashboard that listens, and has read the fleet once.
pub struct Dashboard {
    listener: TcpListener,
    site: Arc<Site>,
}

impl Dashboard {
    pub async fn open(host: &Client, global: &Global, options: &DashboardOptions) -> Result<Self> {
        let bind = |port| TcpListener::bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
        let port = options.port.unwrap_or(USUAL_PORT);
        let listener = match bind(port).await {
            Err(error) if error.kind() == ErrorKind::AddrInUse && options.port.is_none() => bind(0).await,
            outcome => outcome,
        };
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let installation = Installation::read(host, global.system_namespace()).await?;
        let selection = Selection {
            namespace: options.namespace.clone(),
            only: None,
            context_namespace: host.default_namespace().into(),
        };
        let site = Site {
            freshness: Freshness::start(&installation).await,
            suggestions: Suggestions::new(global),
            live: Live::start(installation, selection).await?,
            context: host.name().into(),
            port: listener.local_addr()?.port(),
            secret: random_token()?,
        };
        Ok(Self { listener, site: site.into() })
    }

    /// The address with its secret, which is for the user's terminal and never for a log.
    pub fn url(&self) -> String {
        format!("http://{}:{}/{}/", Ipv4Addr::LOCALHOST, self.site.port, self.site.secret)
    }

    /// Follows the host and answers requests. It never returns.
    pub async fn serve(self) {
        let answer = serve_plain(self.listener, routes::router(self.site.clone()));
        tokio::join!(self.site.live.run(), self.site.freshness.run(), answer);
    }
}
