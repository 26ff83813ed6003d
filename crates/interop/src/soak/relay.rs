//! A link between a replica and its primary that breaks at any byte: in the handshake, the snapshot or a command.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use super::run::Run;
use crate::differential::pick;

/// How many of the primary's bytes a connection carries at most.
const ALLOWANCES: &[usize] = &[100, 100_000, 3_000_000, 10_000_000, 10_000_000, 30_000_000];

pub fn serve(run: &Run, listener: &TcpListener, primary_port: u16, mut rng: Rng) -> Result<()> {
    listener.set_nonblocking(true)?;
    while !run.is_stopped() {
        let Ok((replica, _)) = listener.accept() else {
            thread::sleep(Duration::from_millis(20));
            continue;
        };
        // The clients report a primary that has gone.
        let Ok(primary) = TcpStream::connect((Ipv4Addr::LOCALHOST, primary_port)) else { continue };
        let most = *pick(&mut rng, ALLOWANCES);
        thread::scope(|scope| {
            let hang_up = || [&primary, &replica].map(|end| end.shutdown(Shutdown::Both));
            let (mut from, mut to) = (&replica, &primary);
            scope.spawn(move || (io::copy(&mut from, &mut to), hang_up()));
            // Either server may end the link first.
            let _ = (carry(run, &primary, &replica, rng.usize(..most)), hang_up());
        });
    }
    Ok(())
}

/// Only bytes under load count, so that the replica can catch up for a comparison.
fn carry(run: &Run, mut primary: &TcpStream, mut replica: &TcpStream, mut allowance: usize) -> io::Result<()> {
    primary.set_read_timeout(Some(Duration::from_millis(200)))?;
    replica.set_write_timeout(Some(super::run::HANG))?;
    let mut buffer = vec![0; 64 * 1024];
    while !run.is_stopped() {
        let size = match primary.read(&mut buffer) {
            Ok(0) => break,
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => continue,
            size => size?,
        };
        if !run.is_resting() && !run.is_dismissed() {
            if size > allowance {
                run.count("cuts", 1);
                return replica.write_all(&buffer[..allowance]);
            }
            allowance -= size;
        }
        replica.write_all(&buffer[..size])?;
    }
    Ok(())
}
