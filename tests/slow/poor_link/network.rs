//! Links with a rate, a delay and a loss of packets, in a network namespace of the test's own.
//!
//! Each link is a TUN device, to which one loopback address is routed. Its forwarder swaps the two addresses of each
//! packet, which changes no checksum, and gives it back. So a connection to the link's address reaches the same port of
//! 127.0.0.1, and both ends are the kernel's own TCP, with no proxy between them.

use std::{
    env, fs,
    net::{Ipv4Addr, SocketAddr},
    process::Command,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use tappers::{Interface, Tun};

/// The variable that marks the second run of a test. Its value is the namespace of the first.
const OUTER_NAMESPACE: &str = "FEDERATION_TEST_OUTER_NAMESPACE";
/// A packet that would wait longer than this for the link is dropped, as by a router.
const LONGEST_QUEUE: Duration = Duration::from_secs(1);

/// What a link does in each direction.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// It counts whole IP packets.
    pub bits_per_second: f64,
    pub delay: Duration,
    pub loss: f64,
    /// The congestion control of both ends.
    pub congestion_control: &'static str,
}

/// The proof that this process has a network namespace to itself.
pub struct Network {
    links: u8,
}

impl Network {
    /// Runs the test of this name again in a new namespace, and returns `None` once that has passed. In that second run
    /// it returns the network.
    pub fn enter(test: &str) -> Option<Self> {
        let namespace = fs::read_link("/proc/self/ns/net").unwrap();
        if env::var_os(OUTER_NAMESPACE).is_some_and(|outer| outer != namespace) {
            ip("link set lo up");
            return Some(Self { links: 0 });
        }
        let mut again = Command::new("unshare");
        again.args(["--user", "--map-root-user", "--net"]).arg(env::current_exe().unwrap());
        let output = again.args(["--exact", test, "--nocapture"]).env(OUTER_NAMESPACE, namespace).output().unwrap();
        let printed = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat();
        println!("{printed}");
        assert!(output.status.success() && printed.contains(" 1 passed"), "{test} failed in its namespace");
        None
    }

    /// Makes a link to a port of 127.0.0.1, and returns the address that leads through it. It lasts as long as the process.
    pub fn link_to(&mut self, port: u16, conditions: Conditions) -> SocketAddr {
        self.links += 1;
        let (name, address) = (format!("link{}", self.links), Ipv4Addr::new(127, 0, 1, self.links));
        let device = Arc::new(Tun::new_named(Interface::new(&name).unwrap()).unwrap());
        fs::write(format!("/proc/sys/net/ipv4/conf/{name}/route_localnet"), "1").unwrap();
        ip(&format!("link set {name} up"));
        let algorithm = conditions.congestion_control;
        ip(&format!("route add {address} dev {name} src 127.0.0.1 congctl {algorithm} table local"));
        thread::spawn(move || forward(&device, port, conditions));
        (address, port).into()
    }
}

fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success(), "ip {arguments}");
}

fn forward(device: &Arc<Tun>, port: u16, conditions: Conditions) {
    let [mut back, mut forth] = [(); 2].map(|()| Direction::new(device.clone(), conditions));
    let mut buffer = [0; 2048];
    while let Ok(length) = device.recv(&mut buffer) {
        let packet = &mut buffer[..length];
        // This byte stands for IPv4 without options, so the addresses and the ports are at fixed places.
        if length >= 24 && packet[0] == 0x45 {
            packet[12..20].rotate_left(4);
            let direction = if packet[22..24] == port.to_be_bytes() { &mut forth } else { &mut back };
            direction.carry(packet);
        }
    }
}

struct Direction {
    conditions: Conditions,
    /// When the link will have sent all that it has taken.
    free_at: Instant,
    on_the_way: mpsc::Sender<(Instant, Vec<u8>)>,
}

impl Direction {
    fn new(device: Arc<Tun>, conditions: Conditions) -> Self {
        let (on_the_way, arriving) = mpsc::channel::<(Instant, Vec<u8>)>();
        thread::spawn(move || {
            for (at, packet) in arriving {
                thread::sleep(at.saturating_duration_since(Instant::now()));
                device.send(&packet).unwrap();
            }
        });
        Self { conditions, free_at: Instant::now(), on_the_way }
    }

    /// A packet that is lost has taken its time on the link all the same.
    fn carry(&mut self, packet: &[u8]) {
        let (Conditions { bits_per_second, delay, loss, .. }, now) = (self.conditions, Instant::now());
        if self.free_at > now + LONGEST_QUEUE {
            return;
        }
        self.free_at = self.free_at.max(now) + Duration::from_secs_f64(packet.len() as f64 * 8.0 / bits_per_second);
        if fastrand::f64() >= loss {
            self.on_the_way.send((self.free_at + delay, packet.into())).unwrap();
        }
    }
}
