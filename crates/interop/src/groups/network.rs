//! A network that can be cut, without root. Each machine has a loopback address of its own, and is known to the others
//! by the port of a proxy, which tells by a connection's source who is calling.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

use anyhow::{Context, Result};

/// The ports are the same on each machine, and below those that the system gives to outgoing connections.
#[derive(Clone, Copy)]
pub enum Port {
    Server = 7800,
    ServerProxy,
    Sentinel,
    SentinelProxy,
}

const PROXIES: [(Port, Port); 2] = [(Port::ServerProxy, Port::Server), (Port::SentinelProxy, Port::Sentinel)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    /// Nothing that the first machine sends reaches the second, whoever dialled.
    Bytes(usize, usize),
    /// The connections that the first machine makes to the second are silent both ways.
    Calls(usize, usize),
}

/// The addresses 127.a.b.x of one run.
#[derive(Clone, Copy)]
pub struct Subnet(u8, u8);

impl Subnet {
    pub fn address(self, machine: usize, port: Port) -> SocketAddr {
        (Ipv4Addr::new(127, self.0, self.1, 10 + machine as u8), port as u16).into()
    }
}

pub struct Network {
    pub subnet: Subnet,
    machines: usize,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    cuts: BTreeSet<Cut>,
    /// How often bytes have had to wait at a cut.
    delays: usize,
    /// The connections between machines.
    links: Vec<Weak<Link>>,
    is_closed: bool,
}

struct Link {
    caller: TcpStream,
    callee: TcpStream,
}

impl Network {
    pub fn start(machines: usize) -> Result<Self> {
        let listen = |subnet: Subnet| -> io::Result<Vec<_>> {
            let proxies = (0..machines).flat_map(|machine| PROXIES.map(|ports| (machine, ports)));
            proxies.map(|(at, (front, back))| Ok((TcpListener::bind(subnet.address(at, front))?, at, back))).collect()
        };
        // Another run may have drawn the same subnet.
        let mut subnets = (0..10).map(|_| Subnet(fastrand::u8(1..255), fastrand::u8(..)));
        let (subnet, proxies) = subnets
            .find_map(|subnet| Some((subnet, listen(subnet).ok()?)))
            .context("cannot listen on ports 7801 and 7803 of loopback addresses other than 127.0.0.1")?;
        let shared = Arc::<Shared>::default();
        for (listener, to, port) in proxies {
            let shared = shared.clone();
            thread::spawn(move || {
                for caller in listener.incoming().flatten().take_while(|_| !shared.lock().is_closed) {
                    let source = caller.peer_addr().ok().map(|address| address.ip());
                    let from = (0..machines).find(|&machine| Some(subnet.address(machine, port).ip()) == source);
                    let shared = shared.clone();
                    thread::spawn(move || shared.relay(caller, subnet.address(to, port), from.map(|from| (from, to))));
                }
            });
        }
        Ok(Self { subnet, machines, shared })
    }

    /// Replaces the cuts. As with TCP, what was sent into a cut arrives once it heals.
    pub fn cut(&self, cuts: impl IntoIterator<Item = Cut>) {
        self.shared.lock().cuts = cuts.into_iter().collect();
        self.shared.changed.notify_all();
    }

    /// Cuts a machine off from the others. Clients still reach it.
    pub fn isolate(&self, machine: usize) {
        self.cut((0..self.machines).flat_map(|other| [Cut::Bytes(machine, other), Cut::Bytes(other, machine)]));
    }

    pub fn heal(&self) {
        self.cut([]);
    }

    pub fn delays(&self) -> usize {
        self.shared.lock().delays
    }

    /// Breaks the connections between machines, with whatever they carry, and counts them.
    pub fn break_links(&self) -> usize {
        let links: Vec<_> = self.shared.lock().links.iter().filter_map(Weak::upgrade).collect();
        links.iter().for_each(|link| link.hang_up());
        links.len()
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.shared.lock().is_closed = true;
        self.heal();
        // A listener notices only when it is called.
        for machine in 0..self.machines {
            for (front, _) in PROXIES {
                let _ = TcpStream::connect(self.subnet.address(machine, front));
            }
        }
    }
}

impl Link {
    fn hang_up(&self) {
        let _ = [&self.caller, &self.callee].map(|end| end.shutdown(Shutdown::Both));
    }
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// `machines` are the caller and the callee, unless the caller is a client.
    fn relay(&self, caller: TcpStream, target: SocketAddr, machines: Option<(usize, usize)>) -> io::Result<()> {
        let out = machines.map(|(from, to)| [Cut::Calls(from, to), Cut::Bytes(from, to)]);
        let back = machines.map(|(from, to)| [Cut::Calls(from, to), Cut::Bytes(to, from)]);
        self.pass(out);
        let link = Arc::new(Link { caller, callee: TcpStream::connect(target)? });
        link.caller.set_nodelay(true)?;
        link.callee.set_nodelay(true)?;
        if machines.is_some() {
            let mut state = self.lock();
            state.links.retain(|link| link.strong_count() > 0);
            state.links.push(Arc::downgrade(&link));
        }
        thread::scope(|scope| {
            scope.spawn(|| self.carry(&link, &link.caller, &link.callee, out));
            self.carry(&link, &link.callee, &link.caller, back);
        });
        Ok(())
    }

    fn carry(&self, link: &Link, mut from: &TcpStream, mut to: &TcpStream, cuts: Option<[Cut; 2]>) {
        let mut buffer = vec![0; 32 * 1024];
        loop {
            let read = from.read(&mut buffer);
            // The news that the other end has gone does not cross a cut either.
            self.pass(cuts);
            match read {
                Ok(size @ 1..) if to.write_all(&buffer[..size]).is_ok() => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return link.hang_up(),
            }
        }
    }

    /// Waits until none of these cuts is in place.
    fn pass(&self, cuts: Option<[Cut; 2]>) {
        let Some([first, second]) = cuts else { return };
        let is_cut = |state: &mut State| state.cuts.contains(&first) || state.cuts.contains(&second);
        let mut state = self.lock();
        if is_cut(&mut state) {
            state.delays += 1;
            drop(self.changed.wait_while(state, is_cut));
        }
    }
}
