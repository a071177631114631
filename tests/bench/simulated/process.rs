//! The simulating process. It follows the commands on its standard input, and ends with that.

use std::{collections::HashMap, sync::Arc};

use federation_link::transport::Destination;
use federation_runtime::pki;
use federation_testkit::{Access, Certificate};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};

use super::{
    agent::Agent,
    protocol::{Addresses, Command, Counts, member_name},
    server::World,
};

pub async fn serve(members: usize) {
    let world = Arc::new(World {
        members: (0..members).map(|_| Default::default()).collect(),
        faults: watch::Sender::default(),
        arrivals: watch::Sender::default(),
        counts: Default::default(),
    });
    let (ca_pem, tls) = Certificate::Valid.issue();
    let mut addresses = Addresses { ca_pem, urls: Vec::new() };
    for number in 0..members {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("raise the limit of open files, with `ulimit -n`");
        addresses.urls.push(format!("https://{}", listener.local_addr().unwrap()));
        tokio::spawn(world.clone().serve(number, listener, tls.clone()));
    }
    println!("{}", json!(addresses));

    // This blocks the main thread only, on which no task runs.
    for line in std::io::stdin().lines() {
        let mut counts = None;
        match serde_json::from_str(&line.unwrap()).unwrap() {
            Command::Await { revision, copies, steady } => {
                let have_come = |arrivals: &HashMap<_, usize>| {
                    let count = |may_hang| arrivals.get(&(revision, may_hang)).copied().unwrap_or(0);
                    count(false) + if steady { 0 } else { count(true) } >= copies
                };
                world.arrivals.subscribe().wait_for(have_come).await.unwrap();
            }
            Command::SetFaults(faults) => drop(world.faults.send_replace(faults)),
            Command::Count => {
                let open_watches = world.members.iter().map(|member| member.lock().open_watches()).sum();
                counts = Some(Counts { open_watches, ..*world.counts.lock() });
            }
            Command::StartAgents { manager, authorities, system_namespace } => {
                for (number, url) in addresses.urls.iter().enumerate() {
                    let agent = Agent {
                        number,
                        manager: Destination::new(&manager, None).unwrap(),
                        authorities: pki::Certificate::all_in(authorities.as_bytes()).unwrap(),
                        system_namespace: system_namespace.clone(),
                    };
                    let (name, ca_pem) = (member_name(number), addresses.ca_pem.clone());
                    tokio::spawn(
                        agent.run(Access { token: name.clone(), name, url: url.clone(), ca_pem }, world.clone()),
                    );
                }
            }
        }
        println!("{}", json!(counts.unwrap_or_default()));
    }
}
