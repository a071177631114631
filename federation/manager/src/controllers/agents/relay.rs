//! A standby passes the bytes of a connection to the leader. TLS ends there, so a standby vouches for nobody.

use std::{io, net::SocketAddr};

use federation_link::IDLE_TIMEOUT;
use federation_runtime::{Meta, controller::reflector::only};
use k8s_openapi::api::coordination::v1::Lease;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use super::{AgentServer, handshakes::HandshakeSlot};

/// The byte that goes before a relayed connection, which is never relayed again. No TLS record begins with it.
const RELAYED: u8 = 0;

pub(super) fn leader_address(_: Meta, json: &[u8]) -> Option<SocketAddr> {
    serde_json::from_slice::<Lease>(json).ok()?.spec?.holder_identity?.parse().ok()
}

/// Takes the mark off a connection, if it has one.
pub(super) async fn is_relayed(socket: &mut TcpStream) -> io::Result<bool> {
    let mut first = [!RELAYED];
    socket.peek(&mut first).await?;
    if first == [RELAYED] { socket.read_u8().await.map(|_| true) } else { Ok(false) }
}

impl AgentServer {
    /// Relays a connection. That ends when another replica takes the lead, so that the agent need not wait for a
    /// timeout.
    pub(super) async fn relay_to_leader(&self, mut caller: TcpStream, slot: HandshakeSlot) {
        let mut leader = self.leader.clone();
        let Some(Some(address)) = only(&mut leader) else { return };
        let call = async {
            let mut onward = TcpStream::connect(address).await?;
            onward.set_nodelay(true)?;
            onward.write_u8(RELAYED).await?;
            io::Result::Ok(onward)
        };
        let Some(Ok(mut onward)) = slot.wait(call).await else { return };
        let ((from_caller, to_caller), (mut from_leader, to_leader)) = (caller.split(), onward.split());
        let back = async {
            // From the leader's first answer on, its own limit on handshakes bounds the caller.
            slot.wait(from_leader.peek(&mut [0])).await?.ok()?;
            drop(slot);
            copy(from_leader, to_caller).await
        };
        tokio::select! {
            _ = copy(from_caller, to_leader) => {}
            _ = back => {}
            _ = leader.changed() => {}
        }
    }
}

/// Copies bytes until the stream ends or is idle for too long. Both ends of a live stream speak well within that limit.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Option<()> {
    let mut buffer = vec![0; 8 << 10];
    loop {
        let length = timeout(IDLE_TIMEOUT * 2, from.read(&mut buffer)).await.ok()?.ok().filter(|length| *length > 0)?;
        timeout(IDLE_TIMEOUT * 2, to.write_all(&buffer[..length])).await.ok()?.ok()?;
    }
}
