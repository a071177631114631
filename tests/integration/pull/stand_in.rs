//! A caller that speaks the protocol as a test tells it to, with whatever credentials the test gives it.

use std::net::SocketAddr;

use bytes::Bytes;
use federation_link::{
    Pipe,
    transport::Destination,
    wire::{Down, Enrolment, Hello, METHOD, Refusal, ToAgent, ToManager, Up},
};
use federation_runtime::{
    client::dial,
    pki::{Certificate, Identity, NewKey, mutual},
};
use federation_testkit::{Federation, PATIENCE, Site};
use futures::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, client::conn::http2};
use hyper_util::rt::TokioExecutor;
use prost::Message;
use tokio::time::timeout;

use super::fixtures::*;
use crate::membership::system_namespace;

#[derive(Clone)]
pub struct StandIn {
    pub manager: SocketAddr,
    pub authorities: Vec<Certificate>,
    pub identity: Option<Identity>,
    pub token: String,
    pub hello: Hello,
}

impl StandIn {
    /// With all that the member's own agent has.
    pub async fn of(f: &Federation, member: &Site) -> Self {
        let joined = member.get(&secret(f, "member-agent-join")).await.unwrap();
        let held = member.get(&secret(f, "member-agent-identity")).await.unwrap_or_default();
        Self {
            manager: f.agent_address,
            authorities: Certificate::all_in(entry(&joined, "ca.crt").as_bytes()).unwrap(),
            identity: Identity::from_pem(entry(&held, "tls.crt").as_bytes(), entry(&held, "tls.key").as_bytes()).ok(),
            token: entry(&joined, "token"),
            hello: Hello::new(member.name(), &uid_in(member, &system_namespace(f)).await.unwrap(), None),
        }
    }

    pub fn saying(&self, change: impl FnOnce(&mut Hello)) -> Self {
        let mut changed = self.clone();
        change(&mut changed.hello);
        changed
    }

    /// Without a certificate, and with a new key.
    pub fn enrolling(&self, token: &str) -> Self {
        let enrolment = Enrolment { token: token.into(), public_key: NewKey::generate().unwrap().public_key() };
        Self { identity: None, ..self.saying(|hello| hello.enrolment = Some(enrolment)) }
    }

    /// Says hello, and returns the answer.
    pub async fn call(&self) -> (ToAgent, Pipe<Down, Up>) {
        let tls = mutual::client(self.identity.as_ref(), &self.authorities).unwrap();
        let mut pipe = Destination::new(&self.manager.to_string(), None).unwrap().open(tls).await.unwrap();
        assert!(pipe.outgoing.send(ToManager::Hello(self.hello.clone()).into()).await.is_ok());
        (next(&mut pipe).await.expect("the hello is answered"), pipe)
    }

    pub async fn refusal(&self) -> Refusal {
        match self.call().await.0 {
            ToAgent::Refusal(refusal) => refusal,
            _ => panic!("{} was not refused", self.hello.member),
        }
    }

    pub async fn welcomed(&self) -> Pipe<Down, Up> {
        let (answer, pipe) = self.call().await;
        assert!(matches!(answer, ToAgent::Welcome(_)));
        pipe
    }

    /// Says hello, sends these bytes and keeps its own half open. Returns all that comes back until the manager hangs up.
    pub async fn send_raw(&self, bytes: Vec<u8>) -> String {
        let (tls, server) =
            (mutual::client(self.identity.as_ref(), &self.authorities).unwrap(), format!("https://{}", self.manager));
        let socket = dial(server.parse().unwrap(), None, tls).await.unwrap();
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);
        let hello = framed(&Up::from(ToManager::Hello(self.hello.clone())).encode_to_vec());
        let frames = stream::iter([hello, bytes]).map(|bytes| Ok::<_, String>(Frame::data(Bytes::from(bytes))));
        let request =
            http::Request::post(server + METHOD).body(StreamBody::new(frames.chain(stream::pending()))).unwrap();
        let read_all = async {
            let (mut body, mut answer) = (sender.send_request(request).await.ok()?.into_body(), String::new());
            while let Some(Ok(frame)) = body.frame().await {
                answer += &String::from_utf8_lossy(&frame.into_data().unwrap_or_default());
            }
            Some(answer)
        };
        timeout(PATIENCE, read_all).await.expect("the manager hangs up").unwrap_or_default()
    }
}

/// A gRPC message.
pub fn framed(message: &[u8]) -> Vec<u8> {
    [&[0][..], &u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
}

/// `None` once the stream has ended.
pub async fn next(pipe: &mut Pipe<Down, Up>) -> Option<ToAgent> {
    timeout(PATIENCE, pipe.incoming.next()).await.expect("the manager speaks").and_then(|down| down.ok()?.message)
}
